"""Splits a batch so that the engine's memory stays bounded, however many users it names.

One user's records can take a megabyte, and six times that while they are worked on. Their size is
known only after the read, so a piece that proves too large is read again in smaller pieces.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..common.errors import KniError
from ..common.iterables import paged
from .replies import Scores
from .requests import Request, Score

MAX_USERS = 128
MAX_RECORD_BYTES = 10 << 20
_SHRINK_FACTOR = 16

Attempt = Callable[[Sequence[Request], float], list[Any] | None]
"""Answers requests with one read, or returns None to have them split.

It does so if their records exceed the given bytes, or if some of their data is lost.
"""


def answer_in_pieces(
    attempt: Attempt, requests: Sequence[Request], max_users: int = MAX_USERS
) -> list[Any]:
    """A reply or an error for each request. A batch of up to `max_users` is tried whole."""
    users = sum(map(_user_count, requests))
    if users <= max_users:
        replies = attempt(requests, MAX_RECORD_BYTES if users > 1 else np.inf)
        if replies is not None:
            return replies
        max_users = max(users // _SHRINK_FACTOR, 1)
    replies = []
    for piece in _pieces(requests, max_users):
        if isinstance(piece[0], Score) and _user_count(piece[0]) > max_users:
            replies.append(_score_in_pieces(attempt, piece[0], max_users))
        else:
            replies += answer_in_pieces(attempt, piece, max_users)
    return replies


def _user_count(request: Request) -> int:
    """Only a `Score` is ever split, so any other request counts as one."""
    return max(len(set(request.users)), 1) if isinstance(request, Score) else 1


def _pieces(requests: Sequence[Request], max_users: int) -> Iterator[list[Request]]:
    """Runs of requests with up to `max_users` in all. A request with more comes alone."""
    piece: list[Request] = []
    users = 0
    for request in requests:
        count = _user_count(request)
        if piece and users + count > max_users:
            yield piece
            piece, users = [], 0
        piece.append(request)
        users += count
    yield piece


def _score_in_pieces(attempt: Attempt, request: Score, max_users: int) -> Scores | KniError:
    places_of: dict[str, list[int]] = defaultdict(list)
    for place, user in enumerate(request.users):
        places_of[user].append(place)
    scores = np.empty(len(request.items))
    parts: list[Scores] = []
    for users in paged(places_of, max_users):
        places = [place for user in users for place in places_of[user]]
        contexts = request.contexts
        contexts = [contexts[n] for n in places] if len(contexts) > 1 else contexts
        items = [request.items[n] for n in places]
        pairs = Score([request.users[n] for n in places], items, contexts)
        [part] = answer_in_pieces(attempt, [pairs], max_users)
        if isinstance(part, KniError):
            return part
        scores[places] = part["scores"]
        parts.append(part)
    unknown = {item for part in parts for item in part["unknown_items"]}
    return {
        "scores": scores,
        "unknown_users": [user for part in parts for user in part["unknown_users"]],
        "unknown_items": [item for item in dict.fromkeys(request.items) if item in unknown],
        "release": parts[0]["release"],
    }
