"""Turns an experiment's counts into rates, intervals and a verdict.

The command, the API, the console and the metrics all show this one result.
"""

import math
from datetime import UTC, datetime
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from ...common.intervals import ALPHA, Interval, Rate, ratio_interval
from .experiment import CLICK, Arm, Experiment
from .registry import Releases
from .release import Release

Verdict = Literal["canary_better", "canary_worse", "mixed", "no_clear_difference", "too_early"]

MIN_GROUPS = 20
"""A verdict needs lists from this many groups, and so at least this many users, on each side."""
MIN_CLICKS = 20

# All the event types share this chance of naming a false winner, beside the click rate's ALPHA.
_ALPHA_OF_TYPES = 0.01


class Clicks(BaseModel):
    release: str
    lists: int
    clicks: Annotated[int, Field(description="The lists that led to at least one like.")]

    @property
    def rate(self) -> float | None:
        return min(self.clicks / self.lists, 1.0) if self.lists else None


class RateComparison(BaseModel):
    """The share of lists that had an outcome. Intervals are 95% ones, and null is unknown."""

    live: float | None = None
    canary: float | None = None
    live_interval: Interval | None = None
    canary_interval: Interval | None = None
    lift: Annotated[float | None, Field(description="canary / live - 1")] = None
    lift_interval: tuple[float | None, float | None] = (None, None)


class Comparison(BaseModel):
    live: Clicks
    canary: Clicks
    since: Annotated[datetime | None, Field(description="When the first list was counted.")]
    until: Annotated[datetime | None, Field(description="When the latest list was counted.")]
    click_rate: RateComparison
    conversion: Annotated[dict[str, RateComparison], Field(description="For each event type.")]
    verdict: Verdict
    summary: Annotated[str, Field(description="The verdict as a sentence.")]


def comparison_of(releases: Releases, canary: str | None) -> Comparison | None:
    experiment = releases.experiments.of(canary) if canary else None
    return experiment and compare(experiment)


def clicks_of(release: Release, running: Comparison | None) -> Clicks:
    """A release's part in the running experiment or, if it has none, its lifetime's counts."""
    for side in (running.live, running.canary) if running else ():
        if side.release == release.id:
            return side
    usage = release.usage()
    return Clicks(release=release.id, lists=usage.replies, clicks=usage.clicks)


def compare(experiment: Experiment) -> Comparison:
    arms = experiment.live, experiment.canary
    rates = {
        outcome: (_rate(arms[0], outcome), _rate(arms[1], outcome))
        for outcome in (CLICK, *experiment.event_types)
    }
    live, canary = (
        Clicks(release=arm.release, lists=sum(arm.lists), clicks=sum(_successes(arm, CLICK)))
        for arm in arms
    )
    since, until = (
        datetime.fromtimestamp(int(at), UTC) if at else None
        for at in (experiment.first_list_at, experiment.last_list_at)
    )
    verdict, summary = _verdict(rates, live.clicks + canary.clicks)
    figures = {outcome: _compared(*pair) for outcome, pair in rates.items()}
    return Comparison(
        live=live,
        canary=canary,
        since=since,
        until=until,
        click_rate=figures.pop(CLICK),
        conversion=figures,
        verdict=verdict,
        summary=summary,
    )


def _successes(arm: Arm, outcome: str) -> list[int]:
    # One worker may report a click before another reports its list.
    return list(map(min, arm.outcomes.get(outcome, [0] * len(arm.lists)), arm.lists))


def _rate(arm: Arm, outcome: str) -> Rate | None:
    if not any(arm.lists):
        return None
    return Rate.of(np.array(_successes(arm, outcome)), np.array(arm.lists))


def _compared(live: Rate | None, canary: Rate | None) -> RateComparison:
    figures = RateComparison(live=live and live.value, canary=canary and canary.value)
    if live and canary and live.value:
        figures.lift = canary.value / live.value - 1
    if live and canary and min(live.clusters, canary.clusters) > 1:
        figures.live_interval = live.interval(like=canary)
        figures.canary_interval = canary.interval(like=live)
        low, high = ratio_interval(canary, live)
        figures.lift_interval = low - 1, high - 1 if math.isfinite(high) else None
    return figures


def _verdict(rates: dict[str, tuple[Rate | None, Rate | None]], clicks: int) -> tuple[Verdict, str]:
    higher, lower, borderline = list[str](), list[str](), list[str]()
    for outcome, (live, canary) in rates.items():
        if not (live and canary) or min(live.clusters, canary.clusters) < MIN_GROUPS:
            return "too_early", "It is too early to tell: too few users have had each release."
        name = "click rate" if outcome == CLICK else f"{outcome} conversion"
        alpha = ALPHA if outcome == CLICK else _ALPHA_OF_TYPES / (len(rates) - 1)
        if _differ(canary, live, alpha):
            (higher if canary.value > live.value else lower).append(name)
        elif _differ(canary, live, ALPHA):
            borderline.append(name)
    if clicks < MIN_CLICKS:
        return "too_early", (
            "It is too early to tell: too few events have carried the request_id of a list."
        )
    ahead, behind = _listed(higher), _listed(lower)
    if higher and lower:
        return "mixed", f"The canary is ahead in {ahead}, but behind in {behind}."
    if higher:
        return "canary_better", f"The canary is better: it is ahead in {ahead}."
    if lower:
        return "canary_worse", f"The canary is worse: it is behind in {behind}."
    gaps = f"gaps, even in {_listed(borderline)}, among so many figures" if borderline else "gaps"
    return "no_clear_difference", f"There is no clear difference: chance could explain the {gaps}."


def _differ(canary: Rate, live: Rate, alpha: float) -> bool:
    low, high = ratio_interval(canary, live, alpha)
    return low > 1 or high < 1


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
