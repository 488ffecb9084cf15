"""95% intervals from a Bayesian bootstrap over patients (Rubin 1981), with Jeffreys' prior.

A resample gives each patient an exponential weight, which all of their images share. It also holds half an
imaginary patient who is called rightly and half of one who is called wrongly, so that ten right calls out
of ten do not pass for certainty. With one image per patient, a proportion gets exactly Jeffreys' interval.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from chestxai_jax.evaluation.metrics import Counts, Values, overall_scores, rates, ratio, squared_errors
from chestxai_jax.evaluation.options import RESAMPLES
from chestxai_jax.evaluation.table import Predictions
from chestxai_jax.evaluation.weighted import OneVsRest, Ranking
from input_pipeline.parallel import map_in_order

PRIOR_PATIENTS = 0.5
# Weights held at once, which bounds the memory whatever the number of resamples.
BATCH_WEIGHTS = 2_000_000
MIN_BATCH_RESAMPLES = 8

# Scores from (patients, resamples) weights. The generator draws the imaginary patients; None leaves them out.
Statistic = Callable[[np.ndarray, np.random.Generator | None], Values]


class ClassRates:
    """Sensitivity, specificity and the other rates of each class, as (classes, resamples)."""

    def __init__(self, predictions: Predictions, called: np.ndarray) -> None:
        truth, patients = predictions.truth, predictions.patients
        self.table = OneVsRest(truth, called, patients)
        positive, negative = (_patient_sizes(side, patients) for side in (truth, ~truth))
        self.prior_sizes = np.stack([positive, positive, negative, negative])[..., None]

    def __call__(self, weights: np.ndarray, rng: np.random.Generator | None) -> Values:
        counts = np.stack(self.table.counts(weights))
        if rng is not None:
            counts += self.prior_sizes * rng.standard_gamma(PRIOR_PATIENTS, counts.shape)
        return rates(Counts(*counts))


class AllScores:
    """Every score of a table: (resamples,) for the whole, (classes, resamples) for each class."""

    def __init__(self, predictions: Predictions) -> None:
        one_hot = np.eye(len(predictions.classes), dtype=bool)
        self.present = predictions.present
        self.class_rates = ClassRates(predictions, one_hot[predictions.predicted])

        # The two imaginary halves are shared out over the cells of the confusion matrix.
        true, called = np.nonzero(self.present[:, None] & np.ones_like(one_hot))
        right = true == called
        self.prior_shapes = (PRIOR_PATIENTS / np.where(right, right.sum(), (~right).sum()))[:, None]
        self.prior_sizes = _patient_sizes(predictions.truth, predictions.patients)[true, None]
        truth = np.vstack([predictions.truth, one_hot[true]])
        imagined = np.where(right[:, None], one_hot[called], _typical_probabilities(predictions)[called])
        probabilities = np.vstack([predictions.probabilities, imagined])
        patients = np.concatenate([predictions.patients, predictions.n_patients + np.arange(len(true))])

        self.table = OneVsRest(truth, one_hot[np.concatenate([predictions.predicted, called])], patients)
        self.rankings = [Ranking(*column, patients) for column in zip(truth.T, probabilities.T, strict=True)]
        self.micro_ranking = Ranking(truth.ravel(), probabilities.ravel(), patients.repeat(len(one_hot)))
        errors = squared_errors(probabilities, truth)
        self.brier_terms = np.stack([np.bincount(patients, errors), np.bincount(patients)])

    def __call__(self, weights: np.ndarray, rng: np.random.Generator | None) -> Values:
        per_class = self.class_rates(weights, rng)
        prior = np.zeros((len(self.prior_sizes), weights.shape[1]), weights.dtype)
        if rng is not None:
            prior += self.prior_sizes * rng.standard_gamma(self.prior_shapes, prior.shape)
        weights = np.vstack([weights, prior])

        overall = overall_scores(self.table.counts(weights), self.present)
        ranked = [ranking.scores(weights) for ranking in self.rankings]
        for name, micro in self.micro_ranking.scores(weights).items():
            per_class[name] = np.stack([scores[name] for scores in ranked])
            overall[f"macro_{name}"] = per_class[name][self.present].mean(axis=0)
            overall[f"micro_{name}"] = micro
        overall["brier"] = ratio(*np.einsum("tp,pr->tr", self.brier_terms.astype(weights.dtype), weights))
        return overall | per_class


def _typical_probabilities(predictions: Predictions) -> np.ndarray:
    """Each class's median row, which a mistaken imaginary patient gets.

    A mistake made with full confidence would outrank every real image, and drag average precision's interval
    below the truth.
    """
    typical = np.eye(len(predictions.classes))
    for label in np.unique(predictions.labels):
        typical[label] = np.median(predictions.probabilities[predictions.labels == label], axis=0)
    return typical


def _patient_sizes(members: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """For each column of boolean (images, classes): how many of its images a typical image's patient has."""
    images = np.stack([np.bincount(patients, column) for column in members.T])
    return (images**2).sum(axis=1) / images.sum(axis=1).clip(min=1)


def estimate(statistic: Statistic, n_patients: int) -> Values:
    return {name: values[..., 0] for name, values in statistic(np.ones((n_patients, 1)), None).items()}


def resample(statistic: Statistic, n_patients: int, resamples: int, prior_seed: int = 0) -> Values:
    """The real patients' weights depend on their number alone, so two models' resamples are paired."""
    width = max(BATCH_WEIGHTS // n_patients, MIN_BATCH_RESAMPLES)

    def batch(start: int) -> Values:
        shape = n_patients, min(width, resamples - start)
        weights = np.random.default_rng([0, start]).standard_exponential(shape, np.float32)
        return statistic(weights, np.random.default_rng([1, start, prior_seed]))

    batches = list(map_in_order(batch, range(0, resamples, width)))
    return {name: np.concatenate([batch[name] for batch in batches], axis=-1) for name in batches[0]}


def with_intervals(estimates: Mapping[str, np.ndarray], draws: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Single scores as JSON: each by name, and `intervals` by the same names. None where undefined."""
    scores: dict[str, Any] = dict.fromkeys(estimates)
    intervals: dict[str, Any] = dict.fromkeys(estimates)
    for name, value in estimates.items():
        if not np.isnan(value):
            low, high = np.nanquantile(draws[name], [0.025, 0.975])
            scores[name] = float(value)
            intervals[name] = [float(min(low, value)), float(max(high, value))]
    return scores | {"intervals": intervals}


def summarise(predictions: Predictions, estimates: Values, draws: Values) -> dict[str, Any]:
    """Scores with intervals as JSON; those of single classes go under `per_class`."""
    whole = {name: value for name, value in estimates.items() if value.ndim == 0}
    by_class = [name for name in estimates if name not in whole]
    per_class = {
        label: {"n": int(predictions.truth[:, number].sum())}
        | with_intervals(
            *({name: values[name][number] for name in by_class} for values in (estimates, draws))
        )
        for number, label in enumerate(predictions.classes)
    }
    sizes = {"n": len(predictions), "n_patients": predictions.n_patients}
    return sizes | with_intervals(whole, draws) | {"per_class": per_class}


def score(
    predictions: Predictions, resamples: int = RESAMPLES, statistic: Statistic | None = None
) -> dict[str, Any]:
    """All the scores of labelled predictions, or those of `statistic`, with their intervals."""
    statistic = statistic or AllScores(predictions)
    n_patients = predictions.n_patients
    return summarise(predictions, estimate(statistic, n_patients), resample(statistic, n_patients, resamples))
