"""A bundle, answered in this process by the same engine as the service."""

from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

from ...common.errors import InputError
from ...common.iterables import paged
from ...store.bundle.folder import Bundle
from ..batch_splitting import MAX_USERS
from ..bundle_engine import BundleEngine
from ..runtime import Device
from . import reads
from .calls import Call, method

_T = TypeVar("_T")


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

    recommend = method(reads.recommend)
    recommend_many = method(reads.recommend_many)
    score = method(reads.score)
    similar = method(reads.similar)
    explain = method(reads.explain)

    def close(self) -> None:
        self._engine = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, call: Call[_T]) -> _T:
        if self._engine is None:
            raise InputError("this Recommender is closed; open the bundle again")
        requests: Any = call.requests
        pages = map(self._engine.ask, paged(requests, MAX_USERS))
        return call.result([reply for page in pages for reply in page])
