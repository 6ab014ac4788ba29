"""One batch of requests to one release: read the users, run the head, answer each."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from ..common.errors import InputError, KniError
from ..store.live.records import CLICK, LiveRecord
from ..store.store import UserRecords
from .handlers.browse import describe, find_items, history
from .handlers.explain import explain
from .handlers.recommend import lists, recommend
from .handlers.score import score
from .handlers.similar import similar
from .release.loaded import LoadedRelease
from .requests import (
    BatchRecommend,
    Describe,
    Explain,
    FindItems,
    History,
    Recommend,
    Request,
    Score,
    Similar,
)
from .scoring.histories import StoredHistories
from .scoring.scorer import Scorer

Reply = Any
"""The dictionary from `replies` that answers a kind of request."""

_Visitor = tuple[str | None, tuple[str, ...]]
"""A user, or nobody, with the history that came in the request."""


class Engine(ABC):
    """An engine, on a store or on a bundle."""

    @property
    @abstractmethod
    def loaded(self) -> LoadedRelease:
        """The live release."""

    @abstractmethod
    def answer(self, requests: Sequence[Request]) -> list[Reply | KniError]:
        """A refused request does not fail the others."""

    @abstractmethod
    def user_pages(self) -> Iterator[list[str]]:
        """Every user who is known, once each. One release serves all those of a page."""

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        """As `answer`, but raises the first refusal."""
        replies: list[Reply] = []
        for reply in self.answer(requests):
            if isinstance(reply, KniError):
                raise reply
            replies.append(reply)
        return replies


class RequestBatch:
    def __init__(self, requests: Sequence[Request]) -> None:
        self._row_of: dict[_Visitor, int] = {}
        self._asked = [(request, self._rows(request)) for request in requests]
        self.users = [user for user, _ in self._row_of if user is not None]
        """The users whose records `answer` needs."""

    def answer(
        self, loaded: LoadedRelease, found: Sequence[UserRecords], seen_days: float | None
    ) -> list[Reply | KniError]:
        stored = iter(found)
        records = [
            _with_history(UserRecords() if user is None else next(stored), liked)
            for user, liked in self._row_of
        ]
        scorer = Scorer(loaded, StoredHistories(records, loaded))
        kinds: dict[type[Request], list[tuple[Any, list[int]]]] = {}
        for asked in self._asked:
            kinds.setdefault(type(asked[0]), []).append(asked)
        replies = {kind: iter(_answers(scorer, asked, seen_days)) for kind, asked in kinds.items()}
        return [next(replies[type(request)]) for request, _ in self._asked]

    def _rows(self, request: Request) -> list[int]:
        row_of = self._row_of
        if isinstance(request, (Recommend, Explain)):
            return [row_of.setdefault((request.user, tuple(request.history)), len(row_of))]
        return [row_of.setdefault((user, ()), len(row_of)) for user in request.users]


def _answers(
    scorer: Scorer, asked: Sequence[tuple[Any, list[int]]], seen_days: float | None
) -> Sequence[Reply | KniError]:
    """For requests of one kind."""
    match asked[0][0]:
        case Recommend():
            return recommend(scorer, [(request, rows[0]) for request, rows in asked], seen_days)
        case BatchRecommend():
            return [lists(scorer, request, rows, seen_days) for request, rows in asked]
        case Score():
            return score(scorer, asked)
        case Similar():
            return similar(scorer.loaded, [request for request, _ in asked])
        case _:
            return [_answer(scorer, request, rows) for request, rows in asked]


def _answer(
    scorer: Scorer, request: Explain | History | Describe | FindItems, rows: list[int]
) -> Reply | KniError:
    try:
        match request:
            case Explain():
                return explain(scorer, request, rows[0])
            case History():
                return history(scorer, request, rows[0])
            case Describe():
                return describe(scorer.loaded, request)
            case FindItems():
                return find_items(scorer.loaded, request)
    except InputError as error:
        return error


def _with_history(records: UserRecords, liked: Sequence[str]) -> UserRecords:
    """A request's history counts as clicks made just now, and is not stored."""
    if liked:
        now = time.time()
        records.live = records.live or LiveRecord("")
        records.live.note([(item, now, CLICK) for item in liked])
    return records
