import numpy as np
import pytest
from scipy import stats

from kni.common.intervals import Rate, critical_t, mean_interval, ratio_interval


@pytest.mark.parametrize("alpha", [0.05, 0.01 / 16])
@pytest.mark.parametrize("degrees", [19, 127, 5000])
def test_critical_values_are_scipy_s(degrees, alpha):
    assert critical_t(degrees, alpha) == pytest.approx(stats.t.isf(alpha / 2, degrees), rel=1e-4)


def test_the_interval_of_a_mean_is_scipy_s():
    values = np.random.default_rng(0).normal(size=30)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values) == pytest.approx(tuple(expected), rel=1e-4)


def test_independent_trials_get_wilson_s_interval():
    rate = Rate.of((np.arange(5000) < 40).astype(int), np.ones(5000, int))
    expected = stats.binomtest(40, 5000).proportion_ci(method="wilson")
    assert rate.interval() == pytest.approx(tuple(expected), rel=1e-3)


def test_intervals_cover_the_true_ratio_although_users_differ():
    rng = np.random.default_rng(0)

    def rate(users, factor):
        lists = rng.pareto(1.5, users).astype(int) + 1
        return Rate.of(rng.binomial(lists, factor * rng.beta(1, 9, users) / 2), lists)

    intervals = [ratio_interval(rate(500, 1.5), rate(4000, 1)) for _ in range(1000)]
    assert 0.93 < np.mean([low < 1.5 < high for low, high in intervals]) < 0.975
