"""Reads who is whose friend."""

from ....common.errors import InputError
from ..file_kinds import SOCIAL
from ..messages import listed
from ..parsed import Friendships
from ..workspace import Workspace
from .rules import KEPT, load_ids


def load_friendships(space: Workspace, social: str, users: list[str]) -> Friendships:
    """Reads the friendships at `social`. `users` are the ids in the interactions."""
    load_ids(space, social, SOCIAL, "friendships")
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
