"""Counts and rankings of images whose patients carry weights.

Sorting and grouping happen once, into sparse matrices. A batch of resamples, (patients, resamples),
then costs a sparse product and a running sum.
"""

from itertools import pairwise

import numpy as np
from scipy import sparse

from chestxai_jax.evaluation.metrics import Counts, Values, ratio

BLOCK = 16  # consecutive levels of a ranking that are summed together


def tally(bins: np.ndarray, n_bins: int, patients: np.ndarray, n_patients: int) -> sparse.csc_array:
    """How many entries each patient has in each bin: (bins, patients)."""
    ones = np.ones(len(bins), np.float32)
    return sparse.csc_array((ones, (bins, patients)), shape=(n_bins, n_patients))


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
        thresholds = np.unique(-scores[truth])
        level = np.searchsorted(thresholds, -scores)
        tied = ~truth & np.isin(-scores, thresholds)
        blocks = len(thresholds) // BLOCK + 1
        row = level % BLOCK * blocks + level // BLOCK
        n_patients = patients.max() + 1
        self.positives, self.negatives = (
            tally(row[side], BLOCK * blocks, patients[side], n_patients) for side in (truth, ~truth)
        )
        self.tied_rows, tied_bins = np.unique(row[tied], return_inverse=True)
        self.tied = tally(tied_bins, len(self.tied_rows), patients[tied], n_patients)

    def scores(self, weights: np.ndarray) -> Values:
        positives = self.positives @ weights
        true_positives = _accumulate(positives.copy())
        false_positives = _accumulate(self.negatives @ weights)
        n_positive, n_negative = true_positives[-1].copy(), false_positives[-1].copy()

        ties = _dot(positives[self.tied_rows], self.tied @ weights)
        misordered = _dot(positives, false_positives) - ties / 2
        called = np.add(true_positives, false_positives, out=false_positives)
        called += np.finfo(called.dtype).tiny
        precision = np.divide(true_positives, called, out=true_positives)
        return {
            "auc": (1 - ratio(misordered, n_positive * n_negative)).clip(min=0),
            "average_precision": ratio(_dot(positives, precision), n_positive).clip(max=1),
        }


def _accumulate(values: np.ndarray) -> np.ndarray:
    """The running sum over levels, in place.

    np.cumsum adds one number at a time. Here the rows hold every block's first level, then every block's
    second, and so on, so that each step adds two long vectors.
    """
    by_position = values.reshape(BLOCK, -1, values.shape[1])
    for earlier, later in pairwise(by_position):
        later += earlier
    by_position[:, 1:] += by_position[-1, :-1].cumsum(axis=0)
    return values


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("lr,lr->r", left, right)
