import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

from kni.model.calibration import Calibration


def calibrated(calibration, scores, degrees):
    scale, offset = calibration(torch.as_tensor(degrees))
    return expit(scale.numpy() * scores + offset.numpy())


def test_it_recovers_the_probabilities_behind_the_clicks():
    rng = np.random.default_rng(0)
    scores, degrees = rng.normal(size=50_000), rng.integers(1, 200, 50_000)
    truth = expit(1.7 * scores - 3 + 0.2 * np.log(degrees))
    calibration = Calibration()
    calibration.fit(scores, degrees, rng.random(50_000) < truth)
    assert calibrated(calibration, scores, degrees) == pytest.approx(truth, abs=0.03)


def test_matching_undoes_a_drift_in_the_raw_scores():
    rng = np.random.default_rng(0)
    scores, degrees = rng.normal(size=2000), np.full(2000, 30)
    calibration = Calibration()
    calibration.fit(scores, degrees, rng.random(2000) < expit(2 * scores - 1))
    before, drifted = calibrated(calibration, scores, degrees), 1.5 * scores + 0.7
    calibration.match(logit(calibrated(calibration, drifted, degrees)), logit(before))
    assert calibrated(calibration, drifted, degrees) == pytest.approx(before, abs=1e-4)


@given(st.lists(st.tuples(st.floats(-20, 20), st.integers(1, 5000), st.booleans()), max_size=30))
def test_no_rows_can_make_it_reverse_or_flatten_an_order(rows):
    scores, degrees, clicked = np.array(rows).reshape(-1, 3).T
    calibration = Calibration()
    calibration.fit(scores, degrees.astype(int), clicked.astype(bool))
    scale, offset = calibration(torch.tensor([1, 10, 5000]))
    assert (scale > 1e-5).all()
    assert offset.isfinite().all()
