"""Tests of whether two models differ on the same images."""

import numpy as np
from scipy import stats


def bootstrap_p(differences: np.ndarray) -> float:
    """Two-sided, from resampled differences. Never zero: the resamples only bound it."""
    rarer_side = min((differences <= 0).sum(), (differences >= 0).sum())
    return float(min(1, 2 * (rarer_side + 1) / (len(differences) + 1)))


def mcnemar_p(first_right: np.ndarray, second_right: np.ndarray) -> float:
    """McNemar's exact test, for independent images."""
    only_first, differing = (first_right & ~second_right).sum(), (first_right != second_right).sum()
    return float(stats.binomtest(only_first, differing).pvalue) if differing else 1.0


def delong_p(labels: np.ndarray, first: np.ndarray, second: np.ndarray) -> float | None:
    """DeLong's test of two macro AUCs, for independent images. None without two images of two classes.

    With two classes it is the test of DeLong et al. (1988). With more, an image's placement values are
    summed over the one-vs-rest curves, which takes in the covariance between those curves.
    """
    classes, sizes = np.unique(labels, return_counts=True)
    if len(classes) < 2 or sizes.min() < 2:
        return None
    shares = _auc_shares(labels, first) - _auc_shares(labels, second)
    difference = shares.sum() / 2
    variance = sum(
        size * shares[labels == label].var(ddof=1) for label, size in zip(classes, sizes, strict=True)
    )
    if np.isclose(variance, 0, atol=1e-24):
        return 1.0 if np.isclose(difference, 0) else None
    return float(2 * stats.norm.sf(abs(difference) / np.sqrt(variance)))


def _auc_shares(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Each image's placement values, scaled to add up to twice the macro AUC (Sun and Xu 2014)."""
    classes = np.unique(labels)
    shares = np.zeros(len(labels))
    for label in classes:
        scores, positive = probabilities[:, label], labels == label
        ranks = stats.rankdata(scores)
        pairs = positive.sum() * (~positive).sum()
        shares[positive] += (ranks[positive] - stats.rankdata(scores[positive])) / pairs
        shares[~positive] += (positive.sum() - ranks[~positive] + stats.rankdata(scores[~positive])) / pairs
    return shares / len(classes)


def holm(p_values: list[float]) -> list[float]:
    """Holm's step-down adjustment, in the order given."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1).tolist()
