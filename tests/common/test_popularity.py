"""The clock by which popularity decays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kni.common.popularity import traffic_ages


def ages_of(times):
    return traffic_ages(times, np.arange(len(times))[::-1], seconds_per_like=10)


def test_a_silence_is_left_out_and_the_log_before_it_keeps_its_real_ages():
    log = 10.0 * np.arange(1000)
    ages = ages_of(np.r_[log, 1e9 + np.zeros(5)])
    assert ages[:1000] == pytest.approx(log[-1] - log + 5 * 40)


@given(st.lists(st.integers(0, 10_000), min_size=1, max_size=50))
def test_ages_keep_their_order_and_never_exceed_the_real_ones(gaps):
    times = np.cumsum(gaps, dtype=float)
    ages = ages_of(times)
    assert ages[-1] == 0
    assert (np.diff(ages) <= 0).all()
    assert (ages <= times[-1] - times).all()
    if max(gaps) <= 40:
        assert ages.tolist() == (times[-1] - times).tolist()
