"""Decides whose rows are those that name no user."""

from collections.abc import Collection

from ....common.errors import InputError
from ..columns.ids import NULL_WORDS, ZEROS, guest_ids, is_among
from ..messages import counted, joined, quoted
from ..parsed import GUEST
from ..workspace import Workspace, literal
from .rules import KEPT, Loaded

_LOGGED = f"{KEPT} AND exported IS NULL"
# An id such as 0 is a placeholder if it has this many times the rows of the busiest other user.
_MIN_EXCESS = 3
_MIN_ROWS = 5


def resolve_guests(space: Workspace, logs: Collection[Loaded]) -> bool:
    """Gives a user to each row that can have one. Returns false if there was nothing to do.

    The table `user_codes` tells that cheaply, and is then still up to date.
    """
    space.index(f"FROM interactions WHERE {KEPT}", "user")
    is_guest = is_among("text", guest_ids(space.options))
    suspects = [name for (name,) in space.run(f"SELECT text FROM user_codes WHERE {is_guest}")]
    replaced = bool(suspects) and _resolve_placeholders(space, ", ".join(map(literal, suspects)))
    for log in logs if "basket" in space.columns_of("interactions") else ():
        _complete_baskets(space, log)
    return replaced or bool(space.run("FROM user_codes WHERE text IS NULL"))


def _complete_baskets(space: Workspace, log: Loaded) -> None:
    """Some exports give the customer and the time only on the first line of an order."""
    lines = f"{log.condition} AND basket IS NOT NULL"
    for name in ("user", "time"):
        gaps = f"{lines} AND {name} IS NULL"
        counts = f"SELECT count({name}) BETWEEN 1 AND count(*) - 1 FROM interactions WHERE {lines}"
        if space.scalar(counts):
            space.run(f"""
                UPDATE interactions SET {name} = value FROM (
                    SELECT basket AS id, min({name}) AS value FROM interactions
                    WHERE {lines} AND basket IN (SELECT basket FROM interactions WHERE {gaps})
                    GROUP BY id HAVING min({name}) = max({name}) AND count(DISTINCT user) <= 1
                ) WHERE basket = id AND {gaps}
            """)


def _resolve_placeholders(space: Workspace, suspects: str) -> bool:
    """Gives the rows of users such as 0 or NULL their `fallback`, which may be no user."""
    stored = space.columns_of("interactions")
    fallback = "fallback" if "fallback" in stored else "NULL"
    found = space.run(f"""
        SELECT user, count(*), count(DISTINCT {fallback}) FROM interactions
        WHERE {_LOGGED} AND user IN ({suspects}) GROUP BY user ORDER BY user
    """)
    is_shop = bool(stored & {"fallback", "basket"})
    guests: dict[str, int] = {}
    for name, rows, people in found:
        if (
            space.options.guests
            or not _is_one_person(space, name, people, suspects, is_shop=is_shop)
            or _is_outlier(space, rows, sum(count for _, count, _ in found), suspects)
        ):
            guests[name] = rows
        elif name not in ZEROS:
            space.warnings.add(
                f"{quoted(name)} ({counted(rows, 'row')}) is read as one user; "
                f"if it means no user, add --guests {name}"
            )
    if guests:
        names = ", ".join(map(literal, guests))
        space.run(
            f"UPDATE interactions SET user = {fallback} WHERE {_LOGGED} AND user IN ({names})"
        )
        ids = joined(f"{quoted(name)} ({counted(rows, 'row')})" for name, rows in guests.items())
        space.notes.add(f"These ids stand for guests: {ids}; --guests changes that")
    return bool(guests)


def name_guests(space: Workspace) -> None:
    """Makes a user of each guest's basket, or of the row if it has none."""
    [(rows, named)] = space.run(f"SELECT count(*), count(user) FROM interactions WHERE {KEPT}")
    if not named:
        raise InputError(
            "no row of the interactions names its user; choose a column that does, "
            "or that of the sessions or orders, with --user-column"
        )
    if named < rows:
        basket = "'basket ' || basket" if "basket" in space.columns_of("interactions") else "NULL"
        space.run(f"""
            UPDATE interactions SET user = {literal(GUEST)} || coalesce({basket}, rowid::VARCHAR)
            WHERE user IS NULL AND {KEPT}
        """)


def _is_one_person(
    space: Workspace, name: str, people: int, suspects: str, *, is_shop: bool
) -> bool:
    """Research data numbers its users from 0, and somebody may be called `null`."""

    def has_user(condition: str) -> bool:
        others = f"user_codes WHERE text NOT IN ({suspects})"
        return bool(space.run(f"FROM {others} AND {condition} LIMIT 1"))

    if name in ZEROS:
        return people <= 1 and (not is_shop or has_user("text IN ('1', '1.0')"))
    is_name = name.lower() in NULL_WORDS and not is_shop
    return is_name and has_user("TRY_CAST(text AS DOUBLE) IS NULL")


def _is_outlier(space: Workspace, rows: int, suspect_rows: int, suspects: str) -> bool:
    others = space.scalar(f"SELECT count(*) FROM user_codes WHERE text NOT IN ({suspects})")
    other_rows = (
        space.scalar(f"SELECT count(user) FROM interactions WHERE {_LOGGED}") - suspect_rows
    )
    # Counting every user's rows is slow, and the mean is enough to clear most real users.
    if rows < _MIN_ROWS or not other_rows or rows * others <= _MIN_EXCESS * other_rows:
        return False
    return rows > _MIN_EXCESS * space.scalar(f"""
        SELECT count(*) AS n FROM interactions WHERE {_LOGGED} AND user NOT IN ({suspects})
        GROUP BY user ORDER BY n DESC LIMIT 1
    """)
