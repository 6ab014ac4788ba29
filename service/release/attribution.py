"""Credits likes to the lists that led to them, each list at most once for each outcome.

A list's `request_id` says all that is needed about it, so serving a list stores nothing. Whether a
like is a list's first is read from the user's stored events, which every worker sees in one order.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...common.event_types import model_type
from ...store.live.event import Event, LikeRule
from ...store.releases.experiment import CLICK, GROUPS
from ...store.store import Store

_REQUEST_ID = re.compile(r"([\w-]+)\.[^.]+(?:\.(\d{1,12})(?:\.([\w-]+)\.(\d{1,3}))?)?", re.ASCII)


class Origin(NamedTuple):
    """Where a list came from."""

    release: str
    canary: str | None = None
    """The canary whose experiment the list was part of, if any."""
    group: int = 0

    def request_id(self, token: str, not_before: int) -> str:
        """`not_before` is a time on the store's clock at which the list did not exist yet."""
        experiment = f".{self.canary}.{self.group}" if self.canary else ""
        return f"{self.release}.{token}.{not_before}{experiment}"


def parse_request_id(request_id: str | None) -> tuple[Origin, int] | None:
    """The origin and the time in an id, or None. Clients write the ids, so it may be anything."""
    if not (parts := _REQUEST_ID.fullmatch(request_id or "")):
        return None
    release, not_before, canary, group = parts.groups()
    return Origin(release, canary, int(group or 0) % GROUPS), int(not_before or 0)


def first_outcomes(
    store: Store, likes: Sequence[Event], rule: LikeRule
) -> Iterator[tuple[Origin, str]]:
    """The outcomes that these stored likes were the first to give to their lists."""
    origins, since = dict[str | None, Origin](), dict[str, float]()
    # Clients write the request ids, so only those of real releases are followed up.
    real = {None, *store.releases.pointer().releases}
    for like in likes:
        parsed = parse_request_id(like.request_id)
        if parsed and {parsed[0].release, parsed[0].canary} <= real:
            origins[like.request_id], served = parsed
            since[like.user] = min(served, since.get(like.user, served))
    earlier = (e for e in store.recent.since(since) if e.request_id in origins and rule.is_like(e))
    new = [like for like in likes if like.request_id in origins]

    # No two events of a user have the same time of arrival, so that identifies them.
    firsts: dict[tuple[str | None, str], tuple[float, str]] = {}
    for event in (*earlier, *new):
        arrival = event.received, event.user
        for outcome in (CLICK, _outcome(event.event)) if event.event else (CLICK,):
            key = event.request_id, outcome
            firsts[key] = min(arrival, firsts.get(key, arrival))
    arrivals = {(like.received, like.user) for like in new}
    for (request_id, outcome), arrival in firsts.items():
        if arrival in arrivals:
            yield origins[request_id], outcome


def _outcome(event_type: str) -> str:
    """Clients name the types, and terminals show them, so control characters are replaced."""
    return "".join(char if char.isprintable() else "?" for char in model_type(event_type))
