"""Estimates against scikit-learn, and intervals against Jeffreys' and against simulation."""

import json
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk

from chestxai_jax.evaluation.bootstrap import AllScores, score
from tests.evaluation.simulated import clustered, from_calls, table_of


def sklearn_scores(predictions, weights):
    labels, called, probabilities = predictions.labels, predictions.predicted, predictions.probabilities
    truth, present, everyone = predictions.truth, np.unique(labels), list(range(len(predictions.classes)))
    weighted = {"sample_weight": weights}
    expected = {
        "accuracy": sk.accuracy_score(labels, called, **weighted),
        "balanced_accuracy": sk.balanced_accuracy_score(labels, called, **weighted),
        "kappa": sk.cohen_kappa_score(labels, called, **weighted),
        "brier": sk.brier_score_loss(labels, probabilities, labels=everyone, **weighted),
        "mean_one_vs_rest_accuracy": np.mean(
            [sk.accuracy_score(labels == k, called == k, **weighted) for k in everyone]
        ),
    }
    if len(set(called)) > 1:
        expected["mcc"] = sk.matthews_corrcoef(labels, called, **weighted)
    by_counts = {"sensitivity": sk.recall_score, "precision": sk.precision_score}
    for name, function in (by_counts | {"f1": sk.f1_score, "jaccard": sk.jaccard_score}).items():
        for mean, classes in (("macro", present), ("micro", everyone)):
            expected[f"{mean}_{name}"] = function(labels, called, labels=classes, average=mean, **weighted)
    # Specificity and NPV are the recall and precision of "not this class".
    rest, not_called = ~truth, called[:, None] != everyone
    for name, function in (("specificity", sk.recall_score), ("npv", sk.precision_score)):
        for mean, classes in (("macro", present), ("micro", everyone)):
            expected[f"{mean}_{name}"] = function(rest, not_called, labels=classes, average=mean, **weighted)
    for mean in ("macro", "micro"):
        expected[f"{mean}_fpr"] = 1 - expected[f"{mean}_specificity"]
        expected[f"{mean}_fnr"] = 1 - expected[f"{mean}_sensitivity"]
    for name, function in (("auc", sk.roc_auc_score), ("average_precision", sk.average_precision_score)):
        expected[f"macro_{name}"] = function(truth[:, present], probabilities[:, present], **weighted)
        expected[f"micro_{name}"] = function(truth, probabilities, average="micro", **weighted)
    return expected


@given(
    seed=st.integers(0, 10**6), size=st.integers(2, 40), n_classes=st.integers(2, 4), levels=st.integers(2, 9)
)
def test_weighted_scores_agree_with_scikit_learn(seed, size, n_classes, levels):
    rng = np.random.default_rng(seed)
    labels = np.r_[0, 1, rng.integers(n_classes, size=size - 2)]
    votes = rng.integers(1, levels + 1, (size, n_classes))  # few levels, so many ties
    patients = [str(patient) for patient in rng.integers(size, size=size)]
    predictions = table_of(labels, votes / votes.sum(axis=1, keepdims=True), patient=patients)
    weights = rng.exponential(size=(predictions.n_patients, 1))

    ours = AllScores(predictions)(weights, None)
    with warnings.catch_warnings(action="ignore"):
        expected = sklearn_scores(predictions, weights[predictions.patients, 0])
    assert {name: ours[name][0] for name in expected} == pytest.approx(expected, abs=1e-9)


def test_per_class_scores_agree_with_scikit_learn():
    predictions = clustered(0, 80)
    per_class = score(predictions, 10)["per_class"]
    for number, name in enumerate(predictions.classes):
        truth, called = predictions.labels == number, predictions.predicted == number
        expected = {
            "n": truth.sum(),
            "sensitivity": sk.recall_score(truth, called),
            "specificity": sk.recall_score(~truth, ~called),
            "precision": sk.precision_score(truth, called),
            "npv": sk.precision_score(~truth, ~called),
            "fpr": called[~truth].mean(),
            "fnr": 1 - called[truth].mean(),
            "f1": sk.f1_score(truth, called),
            "jaccard": sk.jaccard_score(truth, called),
            "auc": sk.roc_auc_score(truth, predictions.probabilities[:, number]),
            "average_precision": sk.average_precision_score(truth, predictions.probabilities[:, number]),
        }
        assert {key: per_class[name][key] for key in expected} == pytest.approx(expected)


def test_the_papers_scores_turn_dual_pachis_top_1_into_its_published_accuracy():
    labels = np.arange(1200) % 4
    scores = score(from_calls(labels, np.r_[(labels[:80] + 1) % 4, labels[80:]], 4), 10)
    assert scores["accuracy"] == pytest.approx(0.9333, abs=1e-4)
    assert scores["mean_one_vs_rest_accuracy"] == pytest.approx(0.9666, abs=1e-4)
    assert scores["mean_of_sensitivity_and_specificity"] == pytest.approx((280 / 300 + 880 / 900) / 2)


@pytest.mark.parametrize(("right", "total"), [(10, 10), (29, 30), (70, 100), (0, 8)])
def test_a_proportion_of_independent_images_gets_jeffreys_interval(right, total):
    scores = score(from_calls([0] * total, [0] * right + [1] * (total - right)), 40_000)
    low, high = stats.beta.interval(0.95, right + 0.5, total - right + 0.5)
    expected = [min(low, right / total), max(high, right / total)]
    assert scores["intervals"]["accuracy"] == pytest.approx(expected, abs=0.01)
    assert scores["per_class"]["COVID"]["intervals"]["sensitivity"] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("confidence", [0.7, 1.0])
def test_no_interval_of_a_perfect_score_has_zero_width(n_classes, confidence):
    labels = np.arange(12) % n_classes
    scores = score(table_of(labels, confidence * np.eye(n_classes)[labels] + (1 - confidence) / n_classes))
    assert scores["accuracy"] == scores["macro_auc"] == 1
    for part in (scores, *scores["per_class"].values()):
        for name, (low, high) in part["intervals"].items():
            assert low <= part[name] <= high
            assert high - low > 0.03, name


def test_more_images_of_the_same_patients_do_not_narrow_an_interval():
    labels, called = np.arange(20) % 2, np.r_[1, np.arange(1, 20) % 2]
    ids = np.array([f"{number:02}" for number in range(20)])
    once = score(from_calls(labels, called, patient=ids))
    repeated = score(from_calls(labels.repeat(30), called.repeat(30), patient=ids.repeat(30)))
    for name, interval in once["intervals"].items():
        if "average_precision" not in name:
            assert repeated["intervals"][name] == pytest.approx(interval, abs=1e-4), name


def test_the_order_of_rows_does_not_matter():
    predictions = clustered(1, 50)
    shuffled = predictions.take(np.random.default_rng(0).permutation(len(predictions)))
    for name, interval in score(predictions, 200)["intervals"].items():
        assert score(shuffled, 200)["intervals"][name] == pytest.approx(interval, abs=1e-6)


def test_undefined_scores_are_null():
    scores = json.loads(json.dumps(score(from_calls([0, 0, 0], [0, 0, 1], 3)), allow_nan=False))
    assert scores["accuracy"] == scores["balanced_accuracy"] == pytest.approx(2 / 3)
    for name in ("macro_auc", "macro_specificity", "mcc"):
        assert scores[name] is scores["intervals"][name] is None
    assert scores["per_class"]["Normal"]["sensitivity"] is None
    assert scores["per_class"]["Pneumonia"]["precision"] is None


def every_score(scores):
    parts = {"": scores} | scores["per_class"]
    return {
        f"{label} {name}".strip(): (part[name], *bounds)
        for label, part in parts.items()
        for name, bounds in part["intervals"].items()
    }


@pytest.mark.slow
def test_intervals_cover_the_truth_for_clustered_patients():
    truth = {name: values[0] for name, values in every_score(score(clustered(10**6, 300_000), 1)).items()}
    studies = [clustered(seed, n_patients=150) for seed in range(2000)]

    def coverage(tables):
        found = [every_score(score(table, 1000)) for table in tables]
        return {
            name: np.mean([one[name][1] <= truth[name] <= one[name][2] for one in found]) for name in truth
        }

    by_patient = coverage(studies)
    by_image = coverage(table_of(study.labels, study.probabilities) for study in studies[:200])
    print(f"{len(truth)} scores: {min(by_patient.values()):.1%} to {max(by_patient.values()):.1%} covered")
    print(f"accuracy: {by_patient['accuracy']:.1%}, or {by_image['accuracy']:.1%} when patients are ignored")
    assert {name: share for name, share in by_patient.items() if not 0.93 <= share <= 0.97} == {}
    assert by_image["accuracy"] < 0.9
