"""The one value that says which releases a store has, and which of them serve."""

from typing import Self

import orjson
from pydantic import BaseModel

from ..formats import require_format

_FORMAT = 1


class Pointer(BaseModel):
    format: int = _FORMAT
    live: str | None = None
    canary: str | None = None
    canary_percent: float = 0.0
    releases: list[str] = []
    """Every whole release, oldest first."""
    were_live: list[str] = []
    """The releases that were live before, oldest first. A rollback returns to the last."""
    rolled_back: list[str] = []
    """The kept releases that a rollback took out of service."""
    drafts: dict[str, float] = {}
    """The releases being written, with their publishers' latest heartbeats."""
    doomed: list[str] = []
    """The releases being deleted, so that the next prune can finish what a killed one began."""

    @classmethod
    def parse(cls, value: bytes | None) -> Self:
        if value is None:
            return cls()
        require_format(orjson.loads(value)["format"], _FORMAT, "releases")
        return cls.model_validate_json(value)

    def go_live(self, release_id: str) -> None:
        former = (*self.were_live, self.live)
        self.were_live = [name for name in former if name and name != release_id]
        self.rolled_back = [name for name in self.rolled_back if name != release_id]
        self.live = release_id
        self.end_canary()

    def end_canary(self) -> None:
        self.canary, self.canary_percent = None, 0.0
