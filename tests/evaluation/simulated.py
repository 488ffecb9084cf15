"""Predictions of a made-up model, for the tests of statistics, pages and commands."""

import numpy as np
import pandas as pd
from scipy import special

from chestxai_jax.evaluation.table import from_probabilities

CLASSES = ["COVID", "Normal", "Pneumonia", "Tuberculosis"]


def table_of(labels, probabilities, classes=None, **columns):
    probabilities = np.asarray(probabilities, float)
    files = [f"/scans/image-{row:06}.png" for row in range(len(labels))]
    rows = pd.DataFrame({"file": files} | columns)
    return from_probabilities(
        probabilities, classes or CLASSES[: probabilities.shape[1]], np.asarray(labels), rows
    )


def from_calls(labels, called, n_classes=2, **columns):
    return table_of(labels, 0.8 * np.eye(n_classes)[called] + 0.2 / n_classes, **columns)


def clustered(seed, n_patients, n_classes=3, most_images=6, skill=1.6):
    """Patients with one class each and up to `most_images` images, which share most of their noise."""
    rng = np.random.default_rng(seed)
    shares = np.arange(n_classes) + 2.0
    classes = rng.choice(n_classes, n_patients, p=shares / shares.sum())
    patients = np.arange(n_patients).repeat(rng.integers(1, most_images + 1, n_patients))
    logits = skill * np.eye(n_classes)[classes] + 0.85 * rng.normal(size=(n_patients, n_classes))
    logits = logits[patients] + 0.5 * rng.normal(size=(len(patients), n_classes))
    ids = [f"patient-{number:06}" for number in patients]
    return table_of(classes[patients], special.softmax(skill * logits, axis=1), patient=ids)


def as_frame(predictions):
    """The table that a user would save."""
    names = np.array([*predictions.classes, ""])
    frame = predictions.rows.assign(label=names[predictions.labels], predicted=names[predictions.predicted])
    return frame.join(pd.DataFrame(predictions.probabilities, columns=predictions.classes).add_prefix("p_"))
