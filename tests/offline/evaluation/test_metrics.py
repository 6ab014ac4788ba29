import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from kni.offline.evaluation.metrics import (
    auc,
    click_metrics,
    grouped_auc,
    has_both_labels,
    ranking_metrics,
)


@given(st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=2, max_size=50))
def test_click_metrics_equal_their_definitions_ties_included(rows):
    tenths, clicked = np.array(rows).T
    assume(0 < clicked.sum() < len(rows))
    clicked = clicked.astype(bool)
    found = click_metrics(tenths / 10, clicked)
    wins = np.sign(tenths[clicked, None] - tenths[~clicked])
    assert found["auc"] == pytest.approx((wins.mean() + 1) / 2)
    likelihoods = np.where(clicked, tenths, 10 - tenths) / 10
    assert found["log_loss"] == pytest.approx(-np.log(likelihoods).mean())
    assert found["accuracy"] == pytest.approx(np.mean(clicked == (tenths >= 5)))


def test_calibration_error_is_the_mean_gap_over_bins():
    probabilities = np.array([0.25] * 4 + [0.95] * 4)
    clicked = np.array([1, 0, 0, 0, 1, 1, 0, 0], bool)
    assert click_metrics(probabilities, clicked)["ece"] == pytest.approx(0.45 / 2)


def test_ranking_metrics_of_a_worked_example():
    lists = np.array([[4, 5, 6], [4, 7, -1]])
    hits = np.array([[False, True, False], [True, False, False]])
    gain = 1 / np.log2(3)
    assert ranking_metrics(lists, hits, np.array([2, 1]), 10, [3]) == pytest.approx(
        {
            "precision@3": 1 / 3,
            "recall@3": 0.75,
            "f1@3": 6 / 13,
            "ndcg@3": (gain / (1 + gain) + 1) / 2,
            "coverage@3": 0.4,
        }
    )


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4), st.booleans()), min_size=1))
def test_the_auc_within_groups_is_the_mean_of_each_groups_own(rows):
    groups, scores, clicked = map(np.array, zip(*rows, strict=True))
    parts = [groups == group for group in set(groups)]
    aucs = [auc(scores[part], clicked[part]) for part in parts if has_both_labels(clicked[part])]
    assert grouped_auc(groups, scores, clicked) == (pytest.approx(np.mean(aucs)) if aucs else None)
