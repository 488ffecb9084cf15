import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from chestxai_jax.evaluation.significance import bootstrap_p, delong_p, holm, mcnemar_p
from tests.evaluation.simulated import clustered


@given(st.lists(st.integers(0, 60), min_size=4, max_size=4))
def test_mcnemar_agrees_with_statsmodels(cells):
    first, second = (
        np.repeat(side, cells) for side in ([True, True, False, False], [True, False, True, False])
    )
    assert mcnemar_p(first, second) == pytest.approx(mcnemar(np.reshape(cells, (2, 2)), exact=True).pvalue)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=10))
def test_holm_agrees_with_statsmodels(p_values):
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


def two_columns(scores):
    return np.column_stack([-scores, scores])


def test_delong_gives_the_known_standard_error_of_hanley_and_mcneils_ratings():
    # Their 109 rated CT images have an AUC of 0.8932 and, by DeLong's method, a standard error of 0.0307.
    ratings = np.r_[np.repeat(np.arange(5), [33, 6, 6, 11, 2]), np.repeat(np.arange(5), [3, 2, 2, 11, 33])]
    labels = np.repeat([0, 1], [58, 51])
    p = delong_p(labels, two_columns(ratings), two_columns(np.zeros(109)))
    assert (0.8932 - 0.5) / stats.norm.isf(p / 2) == pytest.approx(0.0307, abs=5e-5)


@given(st.integers(0, 10**6))
def test_delong_agrees_with_the_papers_equations(seed):
    rng = np.random.default_rng(seed)
    labels = np.repeat([0, 1], [17, 12])
    scores = (labels + rng.normal(size=29) + rng.normal(size=(2, 29))).round(1)
    kernel = (np.sign(scores[:, labels == 1, None] - scores[:, None, labels == 0]) + 1) / 2
    covariance = np.cov(kernel.mean(axis=2)) / 12 + np.cov(kernel.mean(axis=1)) / 17
    contrast = np.array([1, -1])
    z = contrast @ kernel.mean(axis=(1, 2)) / np.sqrt(contrast @ covariance @ contrast)
    assert delong_p(labels, *map(two_columns, scores)) == pytest.approx(2 * stats.norm.sf(abs(z)))


def test_delong_on_three_classes_rejects_equal_models_one_time_in_twenty():
    rng = np.random.default_rng(0)
    shared = clustered(0, 150, most_images=1)

    def model():
        noisy = shared.probabilities * rng.lognormal(size=shared.probabilities.shape)
        return noisy / noisy.sum(axis=1, keepdims=True)

    rejected = np.mean([delong_p(shared.labels, model(), model()) < 0.05 for _ in range(600)])
    assert 0.03 <= rejected <= 0.07


def test_degenerate_cases():
    labels, scores = np.array([0, 0, 1, 1]), two_columns(np.array([0.1, 0.6, 0.4, 0.9]))
    assert delong_p(labels, scores, scores) == 1
    assert delong_p(np.array([0, 0, 0, 1]), scores, -scores) is None
    assert bootstrap_p(np.ones(1999)) == 0.001
    assert bootstrap_p(np.zeros(10)) == 1
