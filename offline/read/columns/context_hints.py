"""Suggests unused fields for `--context`, judging by their values in a file's first rows."""

import shlex
from collections.abc import Mapping
from itertools import islice

from ..workspace import Workspace, literal
from .context import SAMPLE_ROWS
from .times import TIME_LIKE

_MAX_FIELDS = 50
_MIN_ROWS_PER_VALUE = 10
# The id of a session or of an impression recurs too, but only for one user.
_MIN_USERS_PER_VALUE = 2
_MAX_MEAN_LENGTH = 50
# An item's price changes now and then, but far less than prices differ between items.
_MIN_VARIATION_WITHIN_ITEM = 0.25


def suggest_context(
    space: Workspace,
    rows: str,
    ids: tuple[str, str],
    fields: Mapping[str, str],
    not_clicked: str | None = None,
) -> None:
    """Records which of `fields`, given as SQL over `rows` by name, look like context.

    `ids` is SQL for the user and the item. If `not_clicked` is given, a field must vary among the
    rows that meet it. One that does not, such as the time spent reading, results from the click.
    """
    names = list(islice((name for name in fields if name.isprintable()), _MAX_FIELDS))
    if not names:
        return
    space.run(f"""
        CREATE OR REPLACE TABLE hint_sample AS
        SELECT {ids[0]} AS who, {ids[1]} AS item, {not_clicked or "true"} AS not_clicked,
            {", ".join(f"{fields[name]} AS field_{at}" for at, name in enumerate(names))}
        FROM {rows} LIMIT {SAMPLE_ROWS}
    """)
    for at, name in enumerate(names):
        # The flag has no way to write a comma within a name.
        if "," not in name and _looks_like_context(space, f"field_{at}"):
            space.context_hints.append(name)


def note_context_hints(space: Workspace) -> None:
    if names := list(dict.fromkeys(space.context_hints)):
        given = space.options.context
        space.notes.add(
            f"Unused columns that look like context: {', '.join(names)}. To learn from them, "
            f"{'use' if given else 'add'} --context {shlex.quote(','.join([*given, *names]))}"
        )


def _looks_like_context(space: Workspace, cell: str) -> bool:
    is_shared_category = space.scalar(f"""
        SELECT count(DISTINCT coalesce({cell}, '')) FILTER (not_clicked) > 1
            AND count({cell}) >= {_MIN_ROWS_PER_VALUE} * count(DISTINCT {cell})
            AND count(DISTINCT ({cell}, who)) FILTER ({cell} IS NOT NULL)
                >= {_MIN_USERS_PER_VALUE} * count(DISTINCT {cell})
            AND avg(length({cell})) <= {_MAX_MEAN_LENGTH}
            AND avg(regexp_full_match({cell}, {literal(TIME_LIKE.pattern)})::INTEGER) < 0.5
        FROM hint_sample
    """)
    if not is_shared_category:
        return False
    by_item, chance = (space.agreement("hint_sample", group, cell) for group in ("item", "0"))
    return by_item is None or 1 - by_item >= _MIN_VARIATION_WITHIN_ITEM * (1 - (chance or 0))
