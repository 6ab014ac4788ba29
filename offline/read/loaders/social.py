"""Reads who is whose friend."""

from ..file_kinds import SOCIAL
from ..parsed import Friendships
from ..workspace import Workspace
from .keys import check_overlap
from .rules import KEPT, load_ids


def load_friendships(space: Workspace, social: str) -> Friendships:
    load_ids(space, social, SOCIAL, "friendships")
    people = f"SELECT unnest([user, friend]) FROM friendships WHERE {KEPT}"
    check_overlap(space, social, "user", people)
    # A friendship has no time, so an erasure removes it as it does any row without one.
    query = f"""
        SELECT user, friend FROM friendships WHERE {KEPT} AND user != friend
        AND user NOT IN (SELECT who FROM erasures) AND friend NOT IN (SELECT who FROM erasures)
    """
    return Friendships(*space.fetch_distinct(query, ["user", "friend"]))
