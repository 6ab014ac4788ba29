"""The Python API: a bundle, answered by the same engine as the service."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

from ..common.errors import InputError
from ..store.bundle.folder import Bundle
from .bundle_engine import BundleEngine
from .engine import Reply
from .requests import Recommend, Request, Score
from .runtime import Device

Id = str | int
"""As in JSON, the number 7 means the id "7"."""


@dataclass(frozen=True)
class Recommendation:
    item: str
    score: float
    title: str | None


class Recommender:
    """Recommends from a bundle, with no server.

    >>> with Recommender.open("bundle") as recommender:
    ...     recommender.recommend("u1", k=3)
    """

    def __init__(self, engine: BundleEngine) -> None:
        self._engine: BundleEngine | None = engine

    @classmethod
    def open(cls, bundle: str | PathLike[str], *, device: Device = "auto") -> Self:
        return cls(BundleEngine(Bundle.open(Path(bundle)), device))

    def recommend(
        self,
        user: Id | None = None,
        k: int = 10,
        *,
        offset: int = 0,
        history: Sequence[Id] = (),
        cart: Sequence[Id] = (),
        candidates: Sequence[Id] | None = None,
        exclude: Sequence[Id] = (),
        filters: Sequence[str] = (),
        include_seen: bool | None = None,
        only_seen: bool = False,
        diversity: float = 0.0,
    ) -> list[Recommendation]:
        """The best `k` items, best first. An unknown user with no history gets popular ones."""
        k, offset = _whole(k, "k"), _whole(offset, "offset")
        if k < 1 or offset < 0 or not 0 <= diversity <= 1:
            raise InputError("k must be at least 1, offset at least 0, and diversity from 0 to 1")
        request = Recommend(
            user=None if user is None else _texts([user], "user")[0],
            k=k,
            offset=offset,
            history=_texts(history, "history"),
            cart=_texts(cart, "cart"),
            candidates=None if candidates is None else _texts(candidates, "candidates"),
            exclude=_texts(exclude, "exclude"),
            filter=_texts(filters, "filters"),
            include_seen=include_seen,
            only_seen=only_seen,
            diversity=diversity,
        )
        reply = self._ask(request)
        return [Recommendation(**entry) for entry in reply["items"]]

    def score(self, user: Id, items: Sequence[Id]) -> list[float]:
        """The probability that the user clicks each item. Unknown ids get a prior."""
        reply = self._ask(Score(_texts([user], "user"), _texts(items, "items")))
        return reply["scores"].tolist()

    def close(self) -> None:
        self._engine = None

    def _ask(self, request: Request) -> Reply:
        if self._engine is None:
            raise InputError("this Recommender is closed; open the bundle again")
        return self._engine.ask([request])[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _texts(values: Sequence[Id], name: str) -> list[str]:
    if isinstance(values, str):
        raise InputError("must be a list, not one string", field=name)
    texts = [str(value) for value in values]
    try:
        "".join(texts).encode()
    except UnicodeEncodeError as error:
        raise InputError("is not valid text: it holds half a surrogate pair", field=name) from error
    return texts


def _whole(number: int, name: str) -> int:
    try:
        return operator.index(number)
    except TypeError as error:
        raise InputError(f"must be a whole number, not {number!r}", field=name) from error
