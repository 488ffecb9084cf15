"""Scores that follow from counting right and wrong calls.

Every array ends in an axis of resamples, so one formula gives both the estimate and its bootstrap.
"""

from typing import NamedTuple

import numpy as np

Values = dict[str, np.ndarray]


class Counts(NamedTuple):
    """Each class against the rest: (classes, resamples) each."""

    tp: np.ndarray
    fn: np.ndarray
    fp: np.ndarray
    tn: np.ndarray


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN where the denominator is zero."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def squared_errors(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each image's term of the Brier score: halved for two classes, as in scikit-learn."""
    return ((probabilities - truth) ** 2).sum(axis=1) / (2 if truth.shape[1] == 2 else 1)


def rates(counts: Counts) -> Values:
    tp, fn, fp, tn = counts
    return {
        "sensitivity": ratio(tp, tp + fn),
        "specificity": ratio(tn, tn + fp),
        "precision": ratio(tp, tp + fp),
        "npv": ratio(tn, tn + fn),
        "fpr": ratio(fp, tn + fp),
        "fnr": ratio(fn, tp + fn),
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "jaccard": ratio(tp, tp + fp + fn),
    }


def overall_scores(counts: Counts, present: np.ndarray) -> Values:
    """Scores of all classes together. Macro means run over the classes that are `present` in the labels."""
    per_class = rates(counts)
    # Leaving out a class that is never called would reward the model for ignoring it.
    per_class |= {name: np.nan_to_num(per_class[name]) for name in ("precision", "npv")}
    macro = {name: values[present].mean(axis=0) for name, values in per_class.items()}
    micro = rates(Counts(*(cell.sum(axis=0) for cell in counts)))

    total = (counts.tp + counts.fn).sum(axis=0)
    true_share = (counts.tp + counts.fn) / total
    called_share = (counts.tp + counts.fp) / total
    accuracy = counts.tp.sum(axis=0) / total
    chance = (true_share * called_share).sum(axis=0)
    spread = (1 - (true_share**2).sum(axis=0)) * (1 - (called_share**2).sum(axis=0))
    return {
        "accuracy": accuracy,
        "balanced_accuracy": macro["sensitivity"],
        "kappa": ratio(accuracy - chance, 1 - chance),
        "mcc": ratio(accuracy - chance, np.sqrt(spread.clip(min=0))),
        # What the papers call "accuracy" and "AUC".
        "mean_one_vs_rest_accuracy": (counts.tp + counts.tn).mean(axis=0) / total,
        "mean_of_sensitivity_and_specificity": (macro["sensitivity"] + macro["specificity"]) / 2,
        **{f"macro_{name}": values for name, values in macro.items()},
        **{f"micro_{name}": values for name, values in micro.items()},
    }
