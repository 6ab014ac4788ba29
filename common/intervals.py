"""Confidence intervals for comparing two releases. They use no SciPy, which servers lack."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np
from numpy.typing import NDArray

Interval = tuple[float, float]

ALPHA = 0.05
"""The share of intervals that miss the true value."""

_MIN_DEGREES = 3


def critical_t(degrees: float, alpha: float = ALPHA) -> float:
    """The two-sided critical value of Student's t, by Abramowitz and Stegun's series 26.7.5."""
    z, degrees = NormalDist().inv_cdf(1 - alpha / 2), max(degrees, _MIN_DEGREES)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / degrees**power for power, term in enumerate(terms))


def mean_interval(values: NDArray[np.floating]) -> Interval:
    """Student's interval for the mean of at least two independent values."""
    margin = critical_t(len(values) - 1) * values.std(ddof=1) / math.sqrt(len(values))
    return float(values.mean() - margin), float(values.mean() + margin)


@dataclass(frozen=True)
class Rate:
    """A share of trials that come in clusters, such as the lists that one user was shown."""

    value: float
    trials: int
    clusters: int
    degrees: float
    """The degrees of freedom of the variance, which are few if a few clusters are huge."""
    design_effect: float | None
    """How many times the variance exceeds that of independent trials. None at a rate of 0 or 1."""

    @classmethod
    def of(cls, successes: NDArray[np.integer], trials: NDArray[np.integer]) -> Self:
        """Both arguments are [clusters]. At least one cluster must have a trial."""
        successes, trials = successes[trials > 0], trials[trials > 0]
        total, clusters = int(trials.sum()), len(trials)
        value = float(successes.sum() / total)
        degrees = total**2 / float((trials.astype(float) ** 2).sum()) - 1
        if clusters < 2 or value in (0, 1):
            return cls(value, total, clusters, degrees, None)
        # Unlike the delta method, the jackknife stays honest when a few clusters are huge.
        left_out = (successes.sum() - successes) / (total - trials)
        variance = float(((left_out - value) ** 2).sum()) * (clusters - 1) / clusters
        effect = max(variance * total / (value * (1 - value)), 1.0)
        return cls(value, total, clusters, degrees, effect)

    def interval(self, alpha: float = ALPHA, *, like: "Rate | None" = None) -> Interval:
        """Wilson's interval for the effective number of trials, as Korn and Graubard define it.

        A rate that shows no variance takes the design effect of the rate that it is `like`.
        """
        effect = self.design_effect or (like and like.design_effect) or self.trials / self.clusters
        spread, p = critical_t(self.degrees, alpha) ** 2 * effect / self.trials, self.value
        margin = math.sqrt(spread * p * (1 - p) + spread**2 / 4)
        low, high = ((p + spread / 2 + sign * margin) / (1 + spread) for sign in (-1, 1))
        return max(low, 0.0) if p > 0 else 0.0, min(high, 1.0) if p < 1 else 1.0


def ratio_interval(top: Rate, bottom: Rate, alpha: float = ALPHA) -> Interval:
    """Donner and Zou's interval for the ratio of two independent rates. Its end may be infinite."""
    inverse = _lowest_ratio(bottom, top, alpha)
    return _lowest_ratio(top, bottom, alpha), 1 / inverse if inverse else math.inf


def _lowest_ratio(top: Rate, bottom: Rate, alpha: float) -> float:
    """The r at which the interval for `top - r * bottom` starts at zero."""
    low, high = top.interval(alpha, like=bottom)[0], bottom.interval(alpha, like=top)[1]
    if not low:
        return 0.0
    product = top.value * bottom.value
    of_top, of_bottom = low * (2 * top.value - low), high * (2 * bottom.value - high)
    return of_top / (product + math.sqrt(max(product**2 - of_top * of_bottom, 0.0)))
