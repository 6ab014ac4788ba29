"""Finds the column of an items file or a users file that holds the log's ids."""

from collections.abc import Sequence

from ....common.errors import InputError
from ..column_names import CODE_NAME
from ..columns.ids import plain_id
from ..formats.table import Field
from ..messages import listed
from ..workspace import Workspace
from .rules import KEPT

# A column without an id's usual name must have at least this share of distinct values.
_MIN_DISTINCT_SHARE = 0.5
# It must also match this many times more ids than any column that has such a name.
_MIN_ADVANTAGE = 2


def find_key(
    space: Workspace, rows: str, known: str, named: Sequence[Field], others: Sequence[Field]
) -> Field | None:
    """The column of the table `rows` with the most of the ids in the table `known`.

    `named` have an id's usual name, the likeliest first. The first stands if nothing matches.
    """

    def matches(field: Field, condition: str = "true") -> int:
        logged, own = (f"ltrim({plain_id(id_)}, '''')" for id_ in ("text", field.cell))
        return space.scalar(f"""
            SELECT count(*) FROM {known}
            WHERE {condition} AND {logged} IN (SELECT {own} FROM {rows} WHERE {KEPT})
        """)

    scores = {field: _MIN_ADVANTAGE * matches(field) for field in named}
    if max(scores.values(), default=0) < space.scalar(f"SELECT count(*) FROM {known}"):
        for field in sorted(set(others) - set(named), key=lambda f: (not f.name, f.position)):
            if space.scalar(f"""
                SELECT count(DISTINCT {field.cell}) >= {_MIN_DISTINCT_SHARE} * count({field.cell})
                FROM {rows} WHERE {KEPT}
            """):
                # An age or a price may equal some id, so numbers count only under a code's name.
                is_code = not named or CODE_NAME.search(field.name)
                scores[field] = matches(
                    field, "true" if is_code else "TRY_CAST(text AS DOUBLE) IS NULL"
                )
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and (scores[best] or named) else None


def check_overlap(space: Workspace, place: str, noun: str, ids: str, fix: str = "") -> None:
    """Refuses a side file whose users or items, which the query `ids` gives, are not in the log."""
    logged = f"SELECT text FROM {noun}_codes"
    if not space.run(f"{logged} WHERE text IN ({ids}) LIMIT 1"):
        here, there = (listed(n for (n,) in space.run(f"{q} LIMIT 3")) for q in (ids, logged))
        raise InputError(
            f"{place} lists none of the {noun}s in the interactions: it has {here or 'no ids'} "
            f"and they have {there}; spell the ids alike{fix}"
        )
