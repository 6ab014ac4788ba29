"""The Python API: a bundle, answered by the same engine as the service."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..common.context import Context
from ..common.errors import InputError
from ..store.bundle.folder import Bundle
from .bundle_engine import BundleEngine
from .engine import Reply
from .requests import Recommend, Request, Score
from .runtime import Device

Id = str | int
"""As in JSON, the number 7 means the id "7"."""
ContextValues = Mapping[str, str | float | bool | None]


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
        context: ContextValues | None = None,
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
            context=_context(context),
        )
        reply = self._ask(request)
        return [Recommendation(**entry) for entry in reply["items"]]

    def score(
        self, user: Id, items: Sequence[Id], *, context: ContextValues | None = None
    ) -> list[float]:
        """The score of each item for the user. Unknown ids get a prior."""
        request = Score(_texts([user], "user"), _texts(items, "items"), [_context(context)])
        return self._ask(request)["scores"].tolist()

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
    if isinstance(values, str) or not isinstance(values, Iterable):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise InputError(f"must be a list, not {type(values).__name__}", field=name)
    texts = [str(value) for value in values]
    try:
        "".join(texts).encode()
    except UnicodeEncodeError as error:
        raise InputError("is not valid text: it holds half a surrogate pair", field=name) from error
    return texts


def _context(values: Any) -> Context:
    """Every field reads text, which also covers NumPy's numbers and booleans."""
    if values is None:
        return {}
    if not isinstance(values, Mapping) or any(map(np.ndim, values.values())):
        raise InputError("must be a dictionary of text, numbers and booleans", field="context")
    return {name: str(value) for name, value in values.items() if value is not None}


def _whole(number: int, name: str) -> int:
    try:
        return operator.index(number)
    except TypeError as error:
        raise InputError(f"must be a whole number, not {number!r}", field=name) from error
