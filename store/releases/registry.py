"""The releases of a store. One pointer names the live one, and moves only when that is whole."""

import contextlib
import secrets
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Literal

from ...common.errors import InputError, UnavailableError, UnreadableError
from ..backends.base import EVICTION_WARNING, Backend, Writes, update
from ..bundle.folder import Bundle
from ..defaults import DEFAULT_KEEP
from .checks import require_loadable, require_no_regression
from .experiment import Experiments
from .pointer import Pointer
from .release import Release, estimated_bytes, release_entries

HEARTBEAT_SECONDS = 1.0
"""How often publishers and replicas say that they still need a release."""

_POINTER = "releases"
_UNUSED_AFTER_SECONDS = 5.0
_ABANDONED_AFTER_SECONDS = 60.0


class Releases:
    def __init__(self, backend: Backend, on_publish: Callable[[Bundle], None]) -> None:
        """`on_publish` is given each bundle that has passed the checks, before it can serve."""
        self._backend, self._on_publish = backend, on_publish
        self.experiments = Experiments(backend, self.pointer)

    def __getitem__(self, release_id: str) -> Release:
        return Release(self._backend, release_id)

    def pointer(self) -> Pointer:
        return Pointer.parse(self._backend.get([_POINTER])[0])

    def readable(self) -> list[Release]:
        """The releases that are kept, oldest first, without any whose manifest is lost."""
        releases: list[Release] = []
        for release in map(self.__getitem__, self.pointer().releases):
            with contextlib.suppress(UnreadableError, InputError):
                if release.manifest:
                    releases.append(release)
        return releases

    def cutoffs(self) -> list[float]:
        return [release.manifest.cutoff for release in self.readable()]

    def publish(
        self,
        bundle: Bundle,
        *,
        canary_percent: float | None = None,
        force: bool = False,
        keep: int = DEFAULT_KEEP,
        judge: Callable[[Release, Release], None] | None = None,
    ) -> Release:
        """Make the bundle the live release, or a canary beside it, and prune old releases.

        `judge` is given the new release, once it is whole, and the live one. It may refuse the new
        one by raising.
        """
        live = self.pointer().live
        if canary_percent is not None and not live:
            raise InputError("a canary needs a live release beside it; publish without --canary")
        require_loadable(bundle)
        if live and not force:
            require_no_regression(bundle, self[live])
        self.prune(keep)
        self._check_capacity(bundle)
        release = self[f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"]

        def finish(pointer: Pointer) -> None:
            _require_draft(pointer, release)
            del pointer.drafts[release.id]
            pointer.releases.append(release.id)
            if canary_percent is None:
                pointer.go_live(release.id)
            else:
                pointer.canary, pointer.canary_percent = release.id, canary_percent

        try:
            self._update(lambda pointer: pointer.drafts.update({release.id: time.time()}))
            self._write(release, bundle)
            if judge and live:
                judge(release, self[live])
            self._on_publish(bundle)
            self._update(finish)
        except BaseException:
            self._abandon(release)
            raise
        self.prune(keep)
        return release

    def ensure_live(
        self, bundle: Bundle
    ) -> tuple[Release, Literal["published", "already live", "rolled back"]]:
        """The live release, and why. Restarts must neither add releases nor undo a rollback."""
        pointer = self.pointer()
        if pointer.live and self[pointer.live].is_present():
            copies = [
                release.id
                for release in map(self.__getitem__, pointer.releases)
                if release.is_present() and release.manifest == bundle.manifest
            ]
            if pointer.live in copies:
                return self[pointer.live], "already live"
            if copies and copies[-1] in pointer.rolled_back:
                return self[pointer.live], "rolled back"
        return self.publish(bundle), "published"

    def promote(self, release_id: str | None = None) -> Pointer:
        """Make the canary, or any release that is kept, the live one."""

        def edit(pointer: Pointer) -> None:
            target = release_id or pointer.canary
            if target is None:
                raise InputError("there is no canary to promote; name a release")
            if target not in pointer.releases:
                raise InputError(f"there is no release {target!r}; see `kni releases list`")
            self._require_present(target)
            pointer.go_live(target)

        return self._update(edit)

    def rollback(self) -> Pointer:
        """End the canary if there is one, or else return to the release that was live before."""

        def edit(pointer: Pointer) -> None:
            if pointer.canary:
                pointer.rolled_back.append(pointer.canary)
                pointer.end_canary()
            elif pointer.live and pointer.were_live:
                pointer.rolled_back.append(pointer.live)
                pointer.live = pointer.were_live.pop()
                self._require_present(pointer.live)
            else:
                raise InputError("there is no earlier release to roll back to")

        return self._update(edit)

    def prune(self, keep: int) -> list[str]:
        """Delete old releases and what dead publishers left, and name what went.

        Besides the latest `keep`, those that serve or that a replica still holds stay, and so
        does the one to roll back to unless `keep` is 1.
        """

        def mark(pointer: Pointer) -> None:
            now = time.time()
            fallback = pointer.were_live[-1:] if keep > 1 else []
            kept = {pointer.live, pointer.canary, *fallback, *pointer.releases[-keep:]}
            old = [
                name
                for name in pointer.releases
                if name not in kept and now - self[name].usage().used_at > _UNUSED_AFTER_SECONDS
            ]
            dead = [
                name for name, at in pointer.drafts.items() if now - at > _ABANDONED_AFTER_SECONDS
            ]
            pointer.doomed += old + dead
            pointer.releases = [name for name in pointer.releases if name not in old]
            pointer.were_live = [name for name in pointer.were_live if name not in old]
            pointer.rolled_back = [name for name in pointer.rolled_back if name not in old]
            pointer.drafts = {name: at for name, at in pointer.drafts.items() if name not in dead}

        return self._delete_marked(self._update(mark))

    def _delete_marked(self, pointer: Pointer) -> list[str]:
        deleted = pointer.doomed
        for name in deleted:
            self[name].delete()

        def forget(pointer: Pointer) -> None:
            pointer.doomed = [name for name in pointer.doomed if name not in deleted]

        self._update(forget)
        return deleted

    def _abandon(self, release: Release) -> None:
        def mark(pointer: Pointer) -> None:
            # The last write may have been applied although its reply was lost.
            if release.id not in pointer.releases:
                pointer.drafts.pop(release.id, None)
                pointer.doomed.append(release.id)

        # If the store is what failed, a later prune finds the draft.
        with contextlib.suppress(UnavailableError):
            self._delete_marked(self._update(mark))

    def _write(self, release: Release, bundle: Bundle) -> None:
        due = time.monotonic() + HEARTBEAT_SECONDS
        missing = 0

        def renew(pointer: Pointer) -> None:
            _require_draft(pointer, release)
            pointer.drafts[release.id] = time.time()

        def beat() -> None:
            nonlocal due
            if time.monotonic() > due:
                self._update(renew)
                due = time.monotonic() + HEARTBEAT_SECONDS

        def entries() -> Iterator[tuple[str, bytes]]:
            nonlocal missing
            for name, value in release_entries(bundle):
                beat()
                missing += 1
                yield release.prefix + name, value

        self._backend.put(entries())
        # A failover between two batches drops acknowledged keys without any error.
        for page in self._backend.keys(release.prefix):
            beat()
            missing -= len(page)
        if missing > 0:
            raise release.damaged()

    def _require_present(self, release_id: str) -> None:
        if not self[release_id].is_present():
            raise self[release_id].damaged()

    def _check_capacity(self, bundle: Bundle) -> None:
        capacity = self._backend.capacity()
        if capacity.evicts:
            raise InputError(EVICTION_WARNING)
        needed = estimated_bytes(bundle)
        if capacity.free_bytes is not None and needed > capacity.free_bytes:
            raise InputError(
                f"the release needs about {needed / 1e6:,.1f} MB and the store has "
                f"{max(capacity.free_bytes, 0) / 1e6:,.1f} MB free; give it more, or run "
                "`kni releases prune --keep 1`"
            )

    def _update(self, edit: Callable[[Pointer], None]) -> Pointer:
        edited = Pointer()

        def rewrite(value: bytes | None) -> Writes:
            nonlocal edited
            edited = Pointer.parse(value)
            before = edited.model_dump_json()
            edit(edited)
            after = edited.model_dump_json()
            return {} if after == before else {_POINTER: after.encode()}

        update(self._backend, _POINTER, rewrite, even_if_full=True)
        return edited


def _require_draft(pointer: Pointer, release: Release) -> None:
    if release.id not in pointer.drafts:
        raise UnavailableError("publishing stalled, or the store was emptied meanwhile; try again")
