import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from chestxai_jax.evaluation.calibration import (
    calibration,
    fit_temperature,
    fit_thresholds,
    fitted_on_validation,
    with_temperature,
)
from tests.evaluation.simulated import clustered, from_calls, table_of


def test_calibration_agrees_with_scikit_learn():
    predictions = clustered(0, 200)
    ours = calibration(predictions)
    right, confidence = predictions.predicted == predictions.labels, predictions.probabilities.max(axis=1)
    observed, stated = calibration_curve(right, confidence, n_bins=15, strategy="uniform")
    counts = np.histogram(confidence, 15, (0, 1))[0]
    assert [bin_["accuracy"] for bin_ in ours["reliability"]] == pytest.approx(observed)
    assert ours["ece"] == pytest.approx(np.average(abs(observed - stated), weights=counts[counts > 0]))
    assert ours["log_loss"] == pytest.approx(sk.log_loss(predictions.labels, predictions.probabilities))
    assert ours["brier"] == pytest.approx(sk.brier_score_loss(predictions.labels, predictions.probabilities))


def test_the_temperature_undoes_a_known_overconfidence():
    rng = np.random.default_rng(0)
    honest = rng.dirichlet([1, 1, 1], 20_000)
    overconfident = with_temperature(table_of(rng.multinomial(1, honest).argmax(axis=1), honest), 1 / 2.5)
    assert fit_temperature(overconfident) == pytest.approx(2.5, rel=0.04)


def test_no_temperature_is_fitted_without_a_mistake():
    assert fit_temperature(from_calls([0, 1], [0, 1])) is None


@given(st.integers(0, 1000), st.sampled_from([0.07, 0.5, 0.9, 0.95, 1.0]))
def test_a_threshold_is_the_first_on_the_roc_curve_to_reach_the_sensitivity(seed, wanted):
    validation = clustered(seed, 40)
    for number, threshold in enumerate(fit_thresholds(validation, wanted)):
        truth, scores = validation.labels == number, validation.probabilities[:, number]
        _, sensitivities, thresholds = sk.roc_curve(truth, scores, drop_intermediate=False)
        assert threshold == thresholds[np.argmax(sensitivities >= wanted)]


def test_what_is_fitted_depends_on_validation_alone():
    validation, tests = clustered(0, 100), [clustered(1, 100), clustered(2, 100, skill=0.5)]
    fits = [fitted_on_validation(test, validation, 0.9, 10) for test in tests]
    assert fits[0]["temperature"] == fits[1]["temperature"] == fit_temperature(validation)
    threshold = fit_thresholds(validation, 0.9)[0]
    for test, fit in zip(tests, fits, strict=True):
        assert fit["thresholds"]["COVID"]["threshold"] == threshold
        expected = sk.recall_score(test.labels == 0, test.probabilities[:, 0] >= threshold)
        assert fit["thresholds"]["COVID"]["sensitivity"] == pytest.approx(expected)
