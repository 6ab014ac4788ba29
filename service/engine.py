"""The engine behind HTTP, batch jobs, evaluation and the Python API.

A batch of requests costs one read of its users and one run of the head. Each handler then answers
all the requests of its kind.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..common.errors import InputError, KniError
from ..store.live.records import Feedback, LiveRecord
from ..store.store import UserRecords
from .handlers.attribute_values import find_values
from .handlers.audience import score_users
from .handlers.browse import describe, find_items
from .handlers.explain import explain
from .handlers.history import history
from .handlers.recommend import recommend, recommend_in_columns
from .handlers.score import score
from .handlers.similar import similar
from .release.loaded import LoadedRelease
from .requests import (
    BatchRecommend,
    Describe,
    Explain,
    FindItems,
    FindValues,
    History,
    Lookup,
    Recommend,
    Request,
    Score,
    ScoreUsers,
    Similar,
)
from .scoring.histories import CART, StoredHistories
from .scoring.scorer import Scorer

USERS_PER_PAGE = 4000

Reply = Any
"""The dictionary from `replies` that answers a kind of request."""


class Engine(ABC):
    """Answers requests from a store (`StoreEngine`) or from a bundle (`BundleEngine`)."""

    @property
    @abstractmethod
    def loaded(self) -> LoadedRelease:
        """The live release."""

    @abstractmethod
    def answer(self, requests: Sequence[Request]) -> list[Reply | KniError]:
        """A reply or an error for each request, in order. One error does not fail the others."""

    @abstractmethod
    def user_pages(self, users: Iterable[str] | None = None) -> Iterator[list[str]]:
        """These users, or else every known one. One release serves all the users of a page."""

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        """Like `answer`, but raises the first error."""
        replies = self.answer(requests)
        for reply in replies:
            if isinstance(reply, KniError):
                raise reply
        return replies


class RequestBatch:
    """Requests to one release. Each distinct user, inline history and cart is a row of a Scorer."""

    def __init__(self, requests: Sequence[Request]) -> None:
        self._row_of: dict[tuple[str | None, tuple[str, ...], tuple[str, ...]], int] = {}
        self._requests = [(request, self._rows(request)) for request in requests]
        self.users = [user for user, _, _ in self._row_of if user is not None]
        """The users whose records `answer` needs."""

    def answer(
        self,
        loaded: LoadedRelease,
        found: Sequence[UserRecords],
        seen_days: float | None,
        fields: frozenset[str],
    ) -> list[Reply | KniError]:
        """`found` holds the records of `users`, in order. A context may have any of `fields`."""
        stored = iter(found)
        records = [
            _with_history(UserRecords() if user is None else next(stored), liked, cart)
            for user, liked, cart in self._row_of
        ]
        scorer = Scorer(loaded, StoredHistories(records, loaded))
        kinds: dict[type[Request], list[tuple[Any, list[int]]]] = {}
        for entry in self._requests:
            kinds.setdefault(type(entry[0]), []).append(entry)
        replies = {kind: iter(_handle(scorer, batch, seen_days)) for kind, batch in kinds.items()}
        answers = [next(replies[type(request)]) for request, _ in self._requests]
        for number, (request, _) in enumerate(self._requests):
            if unknown := next(filter(None, (c.keys() - fields for c in request.contexts)), None):
                answers[number] = _unknown_field(min(unknown), loaded)
        return answers

    def _rows(self, request: Request) -> list[int]:
        row_of = self._row_of
        if isinstance(request, (Recommend, Explain)):
            key = request.user, tuple(request.history), tuple(request.cart)
            return [row_of.setdefault(key, len(row_of))]
        return [row_of.setdefault((user, (), ()), len(row_of)) for user in request.users]


def _unknown_field(name: str, loaded: LoadedRelease) -> InputError:
    known = ", ".join(sorted(loaded.manifest.context_fields))
    fix = f"the known ones are: {known}" if known else "train with --context to use any"
    return InputError(f"the release knows no field {name!r}; {fix}", field="context")


def _handle(
    scorer: Scorer, batch: Sequence[tuple[Any, list[int]]], seen_days: float | None
) -> Sequence[Reply | KniError]:
    """Answer requests of one kind, each with its rows of the scorer."""
    match batch[0][0]:
        case Recommend():
            return recommend(scorer, [(request, rows[0]) for request, rows in batch], seen_days)
        case BatchRecommend():
            return [recommend_in_columns(scorer, *entry, seen_days) for entry in batch]
        case Score():
            return score(scorer, batch)
        case Similar():
            return similar(scorer.loaded, [request for request, _ in batch])
        case _:
            return [_handle_one(scorer, request, rows, seen_days) for request, rows in batch]


def _handle_one(
    scorer: Scorer, request: ScoreUsers | Explain | Lookup, rows: list[int], seen_days: float | None
) -> Reply | KniError:
    try:
        match request:
            case ScoreUsers():
                return score_users(scorer, request, rows, seen_days)
            case Explain():
                return explain(scorer, request, rows[0])
            case History():
                return history(scorer, request, rows[0])
            case Describe():
                return describe(scorer.loaded, request)
            case FindItems():
                return find_items(scorer.loaded, request)
            case FindValues():
                return find_values(scorer.loaded, request)
    except InputError as error:
        return error


def _with_history(records: UserRecords, liked: Sequence[str], cart: Sequence[str]) -> UserRecords:
    """A request's history and then its cart count as clicks made just now, and are not stored."""
    if liked or cart:
        records.live = records.live or LiveRecord("")
        now = max(time.time(), records.live.changed_at)
        inline = [Feedback(item, now) for item in liked]
        records.live.prepend(inline + [Feedback(item, now, basket=CART) for item in cart])
    return records
