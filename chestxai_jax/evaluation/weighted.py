"""Counts and rankings of images whose patients carry weights.

Sorting and grouping happen once, into sparse matrices. A batch of resamples, (patients, resamples),
then costs a sparse product and a running sum.
"""

import numpy as np
from scipy import sparse

from chestxai_jax.evaluation.metrics import Counts, Values, ratio


def tally(bins: np.ndarray, n_bins: int, patients: np.ndarray, n_patients: int) -> sparse.csr_array:
    """How many entries each patient has in each bin: (bins, patients)."""
    ones = np.ones(len(bins), np.float32)
    return sparse.csr_array((ones, (bins, patients)), shape=(n_bins, n_patients))


class OneVsRest:
    """The 2x2 table of each class. `truth` and `called` are boolean (images, classes)."""

    def __init__(self, truth: np.ndarray, called: np.ndarray, patients: np.ndarray) -> None:
        n_classes = truth.shape[1]
        cells = (2 * ~truth + ~called) * n_classes + np.arange(n_classes)
        self.matrix = tally(cells.ravel(), 4 * n_classes, patients.repeat(n_classes), patients.max() + 1)

    def counts(self, weights: np.ndarray) -> Counts:
        return Counts(*(self.matrix @ weights).astype(np.float64).reshape(4, -1, weights.shape[1]))


class Ranking:
    """ROC AUC and average precision of one score, with ties treated as scikit-learn treats them."""

    def __init__(self, truth: np.ndarray, scores: np.ndarray, patients: np.ndarray) -> None:
        # Only the positives' scores are thresholds; a negative is filed under the first that it passes.
        levels = np.unique(-scores[truth])
        level = np.searchsorted(levels, -scores)
        tied = ~truth & np.isin(-scores, levels)
        n_patients = patients.max() + 1
        self.positives, self.negatives = (
            tally(level[rows], len(levels) + 1, patients[rows], n_patients) for rows in (truth, ~truth)
        )
        self.tied_levels, tied_level = np.unique(level[tied], return_inverse=True)
        self.tied = tally(tied_level, len(self.tied_levels), patients[tied], n_patients)

    def scores(self, weights: np.ndarray) -> Values:
        positives = self.positives @ weights
        true_positives = positives.cumsum(axis=0)
        false_positives = (self.negatives @ weights).cumsum(axis=0)
        n_positive, n_negative = true_positives[-1].copy(), false_positives[-1].copy()

        misordered = (
            _dot(positives, false_positives) - _dot(positives[self.tied_levels], self.tied @ weights) / 2
        )
        called = np.add(true_positives, false_positives, out=false_positives)
        called += np.finfo(called.dtype).tiny
        precision = np.divide(true_positives, called, out=true_positives)
        return {
            "auc": 1 - ratio(misordered, n_positive * n_negative),
            "average_precision": ratio(_dot(positives, precision), n_positive).clip(max=1),
        }


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("lr,lr->r", left, right)
