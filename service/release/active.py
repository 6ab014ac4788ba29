"""The live release and the canary, and which of them serves a user."""

import zlib
from dataclasses import dataclass
from functools import cached_property

from ...common.ids import plain_id
from ...store.releases.experiment import GROUPS
from ..requests import BatchRecommend, Request, ScoreUsers
from .attribution import Origin
from .sync import ReleaseSync

_SLOTS = 10_000


@dataclass(frozen=True)
class ActiveReleases:
    """It is replaced as a whole, so that no reply mixes two releases."""

    live: ReleaseSync
    canary: ReleaseSync | None
    canary_percent: float
    live_is_fallback: bool = False
    """Whether `live` stands in for a release that could not be loaded."""

    @property
    def syncs(self) -> list[ReleaseSync]:
        return [self.live, self.canary] if self.canary else [self.live]

    def serving(self, request: Request) -> ReleaseSync:
        users = set(request.users[:1] if isinstance(request, BatchRecommend) else request.users)
        # Users are ranked against each other, so they must all be scored by one release.
        if self.canary and len(users) == 1 and not isinstance(request, ScoreUsers):
            return self._assigned(self.canary, users.pop())[0]
        return self.live

    def origin(self, release: str, user: str | None) -> Origin:
        """A list is part of the experiment only if chance alone decided which release made it."""
        if self.canary and user is not None and not self.live_is_fallback:
            assigned, group = self._assigned(self.canary, user)
            if assigned.release.id == release:
                return Origin(release, self.canary.release.id, group)
        return Origin(release)

    def _assigned(self, canary: ReleaseSync, user: str) -> tuple[ReleaseSync, int]:
        """A user's release, and their group in the experiment."""
        rest, slot = divmod(zlib.crc32(plain_id(user).encode(), self._salt), _SLOTS)
        return canary if slot < self.canary_percent * (_SLOTS / 100) else self.live, rest % GROUPS

    @cached_property
    def _salt(self) -> int:
        """The time at which the canary was trained, so that each bundle gets different users."""
        return zlib.crc32(str(self.canary and self.canary.release.manifest.created).encode())
