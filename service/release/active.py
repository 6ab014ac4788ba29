"""The live release and the canary, and which of them serves a user."""

import zlib
from dataclasses import dataclass

from ..requests import BatchRecommend, Request
from .sync import ReleaseSync


@dataclass(frozen=True)
class ActiveReleases:
    """It is replaced as a whole, so that no reply mixes two releases."""

    live: ReleaseSync
    canary: ReleaseSync | None
    canary_percent: float

    @property
    def syncs(self) -> list[ReleaseSync]:
        return [self.live, self.canary] if self.canary else [self.live]

    def serving(self, request: Request) -> ReleaseSync:
        users = set(request.users[:1] if isinstance(request, BatchRecommend) else request.users)
        if self.canary and len(users) == 1:
            # The bundle's creation time salts the hash, so each canary gets different users.
            salted = f"{self.canary.release.manifest.created}{users.pop()}"
            if zlib.crc32(salted.encode()) % 10_000 < self.canary_percent * 100:
                return self.canary
        return self.live
