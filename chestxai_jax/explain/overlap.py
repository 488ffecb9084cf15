"""How well a mask agrees with a true one."""

from collections.abc import Iterable, Mapping

import numpy as np

SCORES = "dice", "jaccard", "sensitivity", "specificity"


def overlap_scores(mask: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Two empty masks agree fully. Sensitivity needs a true lesion, specificity a background: else NaN."""
    both, either = np.count_nonzero(mask & truth), np.count_nonzero(mask | truth)
    lesion = np.count_nonzero(truth)
    return {
        "dice": 2 * both / (both + either) if either else 1.0,
        "jaccard": both / either if either else 1.0,
        "sensitivity": both / lesion if lesion else np.nan,
        "specificity": (mask.size - either) / (mask.size - lesion) if lesion < mask.size else np.nan,
    }


def mean_scores(rows: Iterable[Mapping[str, float]]) -> dict[str, float | None]:
    """Each score's mean over the images for which it is defined."""
    table = np.array([[row[score] for score in SCORES] for row in rows]).reshape(-1, len(SCORES))
    defined = (column[~np.isnan(column)] for column in table.T)
    return {
        score: float(own.mean()) if len(own) else None for score, own in zip(SCORES, defined, strict=True)
    }
