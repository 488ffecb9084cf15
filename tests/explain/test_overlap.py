import numpy as np
import pytest
from sklearn import metrics

from chestxai_jax.explain.overlap import mean_scores, overlap_scores


def test_scores_match_scikit_learn():
    mask, truth = np.random.default_rng(0).random((2, 200)) < [[0.3], [0.6]]
    assert overlap_scores(mask, truth) == pytest.approx(
        {
            "dice": metrics.f1_score(truth, mask),
            "jaccard": metrics.jaccard_score(truth, mask),
            "sensitivity": metrics.recall_score(truth, mask),
            "specificity": metrics.recall_score(~truth, ~mask),
        }
    )


def test_means_leave_out_what_is_undefined():
    empty, half = np.zeros(4, bool), np.array([True, True, False, False])
    rows = [overlap_scores(empty, empty), overlap_scores(empty, half)]
    assert mean_scores(rows[:1]) == {"dice": 1, "jaccard": 1, "sensitivity": None, "specificity": 1}
    assert mean_scores(rows) == {"dice": 0.5, "jaccard": 0.5, "sensitivity": 0, "specificity": 1}
