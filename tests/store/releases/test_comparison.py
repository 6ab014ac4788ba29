"""The verdict on an experiment's counts."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kni.store.releases.comparison import compare
from kni.store.releases.experiment import CLICK, GROUPS, Arm, Experiment


def arm(lists, **outcomes):
    def spread(counts):
        return np.broadcast_to(counts, GROUPS).tolist()

    counts = {CLICK if name == "click" else name: spread(c) for name, c in outcomes.items()}
    return Arm(release="r", lists=spread(lists), outcomes=counts)


def compared(live, canary):
    return compare(Experiment(live=live, canary=canary))


@pytest.mark.parametrize(
    ("canary", "verdict", "named"),
    [
        ({"click": 100, "purchase": 10}, "no_clear_difference", ""),
        ({"click": 100, "purchase": 11}, "no_clear_difference", "even in purchase conversion"),
        ({"click": 110, "purchase": 10}, "canary_better", "ahead in click rate."),
        ({"click": 100, "purchase": 14}, "canary_better", "ahead in purchase conversion."),
        ({"click": 110, "purchase": 6}, "mixed", "rate, but behind in purchase conversion."),
        ({}, "canary_worse", "behind in click rate and purchase conversion."),
    ],
)
def test_verdicts(canary, verdict, named):
    comparison = compared(arm(1000, click=100, purchase=10), arm(1000, **canary))
    assert comparison.verdict == verdict
    assert named in comparison.summary


def test_one_eager_user_makes_no_winner():
    eager = np.eye(GROUPS, dtype=int)[0] * 2000
    comparison = compared(arm(20, click=2), arm(20 + eager, click=2 + eager))
    assert comparison.click_rate.lift > 3
    assert comparison.verdict == "no_clear_difference"


def test_it_is_too_early_with_few_users_or_no_clicks():
    few = np.arange(GROUPS) < 10
    assert "few users" in compared(arm(100, click=1), arm(100 * few, click=90 * few)).summary
    assert "request_id" in compared(arm(100), arm(100)).summary
    assert compared(arm(0), arm(0)).click_rate.live is None


_counts = st.lists(st.sampled_from([0, 0, 1, 2, 50, 10**7]), min_size=4, max_size=4).map(
    lambda pattern: np.resize(pattern, GROUPS)
)


@given(_counts, _counts, _counts, _counts)
def test_any_counts_give_finite_figures_that_agree_with_the_verdict(a, b, c, d):
    comparison = compared(arm(a, click=b), arm(c, click=d))
    json.dumps(comparison.click_rate.model_dump(), allow_nan=False)
    rates, (low, high) = comparison.click_rate, comparison.click_rate.lift_interval
    if rates.lift is not None:
        assert low - 1e-9 <= rates.lift <= (np.inf if high is None else high + 1e-9)
    if comparison.verdict != "too_early":
        assert (comparison.verdict == "canary_better") == (low > 0)
        assert (comparison.verdict == "canary_worse") == (high is not None and high < 0)
