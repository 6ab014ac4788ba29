"""The lists and clicks of a canary and of the live release, from the time in which both served.

Users are hashed into a fixed number of groups, and only each group's totals are stored. Groups are
independent as users are, so they give the same intervals. Their size is bounded, and they name
nobody, so an erasure has nothing to delete here.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from pydantic import BaseModel

from ..backends.base import Backend, Writes, update
from .pointer import Pointer
from .release import Release

GROUPS = 128
MAX_EVENT_TYPES = 16

CLICK = ""
"""The outcome that any like is. The other outcomes are the names of event types."""


class CountKey(NamedTuple):
    """What is counted: the lists of one group of users, or those of them that had an outcome."""

    release: str
    group: int
    outcome: str | None = None


class Arm(BaseModel):
    """One release's counts. Each list of numbers has an entry for every group."""

    release: str
    lists: list[int] = [0] * GROUPS
    outcomes: dict[str, list[int]] = {}
    """How many of the lists had each outcome."""


class Experiment(BaseModel):
    live: Arm
    canary: Arm
    first_list_at: float | None = None
    last_list_at: float | None = None

    @property
    def event_types(self) -> list[str]:
        return sorted((self.live.outcomes.keys() | self.canary.outcomes.keys()) - {CLICK})

    def add(self, counts: Mapping[CountKey, int], now: float) -> None:
        arms = {arm.release: arm for arm in (self.live, self.canary)}
        types = set(self.event_types)
        for (release, group, outcome), count in counts.items():
            if not (arm := arms.get(release)):
                continue
            if outcome is None:
                arm.lists[group] += count
                self.first_list_at, self.last_list_at = self.first_list_at or now, now
            elif outcome in (CLICK, *types) or len(types) < MAX_EVENT_TYPES:
                arm.outcomes.setdefault(outcome, [0] * GROUPS)[group] += count
                types |= {outcome} - {CLICK}


class Experiments:
    """Each canary has one experiment, which is kept and pruned with that release."""

    def __init__(self, backend: Backend, pointer: Callable[[], Pointer]) -> None:
        self._backend, self._pointer = backend, pointer

    def of(self, canary: str) -> Experiment | None:
        """None if the release is not the canary now, and never served a list as one."""
        return self._parse(canary, self._backend.get([self._key(canary)])[0])

    def add(self, canary: str, counts: Mapping[CountKey, int]) -> None:
        def rewrite(value: bytes | None) -> Writes:
            if not (experiment := self._parse(canary, value)):
                return {}
            experiment.add(counts, self._backend.now())
            return {self._key(canary): experiment.model_dump_json().encode()}

        update(self._backend, self._key(canary), rewrite, even_if_full=True)

    def _parse(self, canary: str, value: bytes | None) -> Experiment | None:
        if value:
            return Experiment.model_validate_json(value)
        # Any change of the live release ends a canary, so it only ever has this one beside it.
        pointer = self._pointer()
        if pointer.live and pointer.canary == canary:
            return Experiment(live=Arm(release=pointer.live), canary=Arm(release=canary))
        return None

    def _key(self, canary: str) -> str:
        return Release(self._backend, canary).prefix + "experiment"
