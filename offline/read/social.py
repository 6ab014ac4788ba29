"""Reads who is whose friend."""

from dataclasses import dataclass

from ...common.errors import InputError
from .formats import open_tables
from .loading import KEPT, load_ids
from .parsed import Column
from .roles import SOCIAL
from .wording import listed
from .workspace import Workspace


@dataclass(frozen=True)
class Friendships:
    """Distinct pairs of different users, in the direction that the file gives."""

    user: Column
    friend: Column


def gather_friendships(space: Workspace, social: str, users: list[str]) -> Friendships:
    """`users` are those of the interactions."""
    kind = SOCIAL.with_choices(space.options)
    for table in open_tables(space, [social], kind):
        load_ids(space, table, kind, "friendships")
    named = space.run(f"SELECT user FROM friendships WHERE {KEPT} LIMIT 3")
    if not space.scalar(f"""
        SELECT count(*) FROM friendships WHERE {KEPT}
        AND (user IN (SELECT text FROM user_codes) OR friend IN (SELECT text FROM user_codes))
    """):
        raise InputError(
            f"{social} names none of the users in the interactions: it has "
            f"{listed(user for (user,) in named)} and they have {listed(users[:3])}; "
            "spell the ids alike"
        )
    # A friendship has no time, so an erasure removes it as it does any row without one.
    query = f"""
        SELECT user, friend FROM friendships WHERE {KEPT} AND user != friend
        AND user NOT IN (SELECT who FROM erasures) AND friend NOT IN (SELECT who FROM erasures)
    """
    return Friendships(*space.fetch_distinct(query, ["user", "friend"]))
