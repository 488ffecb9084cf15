"""Time all the statistics of `chestxai evaluate`, beside the usual bootstrap loop over scikit-learn.

python benchmarks/statistics_speed.py [--images=100000] [--classes=3] [--resamples=2000]
"""

import argparse
import resource
import time

import numpy as np
import pandas as pd
from scipy import special
from sklearn import metrics

from chestxai_jax.evaluation.bootstrap import score
from chestxai_jax.evaluation.options import Options
from chestxai_jax.evaluation.summary import summarise
from chestxai_jax.evaluation.table import Predictions, from_probabilities

PEER_RESAMPLES = 20  # the loop's time is scaled up from these


def simulate(name: str, n_images: int, n_classes: int, rng: np.random.Generator) -> Predictions:
    """Most patients have one image, which is the slow case: nearly as many weights as images."""
    patients = np.arange(n_images) % int(0.9 * n_images)
    labels = rng.integers(n_classes, size=n_images)[patients]
    logits = 2 * np.eye(n_classes)[labels] + rng.normal(size=(n_images, n_classes))
    rows = pd.DataFrame({"file": np.arange(n_images), "patient": patients, "sex": patients % 2}).astype(str)
    rows["file"] = name + rows["file"]
    return from_probabilities(special.softmax(logits, axis=1), [*map(str, range(n_classes))], labels, rows)


def scikit_learn_loop(test: Predictions, resamples: int, rng: np.random.Generator) -> None:
    labels, called, truth, probabilities = test.labels, test.predicted, test.truth, test.probabilities
    for _ in range(resamples):
        drawn = np.bincount(rng.integers(test.n_patients, size=test.n_patients), minlength=test.n_patients)
        weights = drawn[test.patients]
        metrics.confusion_matrix(labels, called, sample_weight=weights)
        for function in (metrics.roc_auc_score, metrics.average_precision_score):
            for average in (None, "micro"):
                function(truth, probabilities, average=average, sample_weight=weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--classes", type=int, default=3)
    parser.add_argument("--resamples", type=int, default=2000)
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    test, validation = (simulate(name, args.images, args.classes, rng) for name in ("test", "validation"))

    options = Options(by=["sex"], resamples=args.resamples)
    jobs = {
        "all statistics (per image, per patient, by sex, thresholds)": lambda: summarise(
            test, validation, options
        ),
        "per-image scores": lambda: score(test, args.resamples),
    }
    print(f"{args.images:,} predictions, {args.classes} classes, {args.resamples:,} resamples")
    for name, job in jobs.items():
        start = time.perf_counter()
        job()
        seconds = time.perf_counter() - start
        print(f"{name}: {seconds:.1f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")

    start = time.perf_counter()
    scikit_learn_loop(test, PEER_RESAMPLES, rng)
    peer = (time.perf_counter() - start) * args.resamples / PEER_RESAMPLES
    print(f"per-image scores by scikit-learn, scaled up: {peer:.0f} s ({peer / seconds:.0f}x)")


if __name__ == "__main__":
    main()
