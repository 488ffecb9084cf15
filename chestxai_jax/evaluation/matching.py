"""Lining up the rows of several predictions tables, which may spell the same image's path differently."""

import posixpath
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from chestxai_jax.evaluation.table import UNLABELLED, Predictions, folded_name
from input_pipeline import UserError


def on_common_images(models: Mapping[str, Predictions]) -> dict[str, Predictions]:
    """The labelled images that every table has and no run saw, in one order and with one set of patients."""
    # The table with the fullest paths is the one in which the others' shorter paths can be looked up.
    reference_name = max(models, key=lambda name: _depth(models[name].rows["file"]))
    reference = models[reference_name]
    models = {name: _in_class_order(name, model, reference_name, reference) for name, model in models.items()}
    rows = {name: _rows_for(name, model, reference) for name, model in models.items()}

    common = np.all([found >= 0 for found in rows.values()], axis=0)
    for name, model in models.items():
        common &= (~model.seen & (model.labels != UNLABELLED))[rows[name]]
    if not common.any():
        examples = "".join(f"\n  {name}: {model.rows.at[0, 'file']!r}" for name, model in models.items())
        raise UserError(
            "These results share no labelled image that none of the runs saw. Evaluate each run on the same "
            f"data, or give a table's files relative to the data folder. Their first files:{examples}"
        )
    shared = {name: model.take(rows[name][common]) for name, model in models.items()}
    _check_labels(shared)
    # Finer ids, such as one for each image, would make the intervals too narrow.
    coarsest = min(shared.values(), key=lambda model: (model.n_patients, not model.patients_known))
    return {name: replace(model, rows=coarsest.rows) for name, model in shared.items()}


def _in_class_order(
    name: str, model: Predictions, reference_name: str, reference: Predictions
) -> Predictions:
    if model.classes == reference.classes:
        return model
    own, wanted = ([folded_name(label) for label in table.classes] for table in (model, reference))
    if sorted(own) != sorted(wanted) or len(set(own)) < len(own):
        raise UserError(
            f"Only results with the same classes can be compared: {name} has {model.classes}, "
            f"and {reference_name} has {reference.classes}."
        )
    order = [own.index(label) for label in wanted]
    renumbered = np.append(np.argsort(order), UNLABELLED)  # UNLABELLED, being -1, indexes itself
    labels, predicted = renumbered[model.labels], renumbered[model.predicted]
    return Predictions(reference.classes, labels, predicted, model.probabilities[:, order], model.rows)


def _rows_for(name: str, model: Predictions, reference: Predictions) -> np.ndarray:
    """For each row of `reference`, the row of `model` with the same image, or -1."""
    if model.contents_known and reference.contents_known:
        own, wanted = (_numbered_copies(table.rows) for table in (model, reference))
        return pd.Index(own).get_indexer(wanted)

    own, wanted = (table.rows["file"].map(_normalised) for table in (model, reference))
    row_of = {path: row for row, path in enumerate(own)}
    rows = np.array([next((row_of[tail] for tail in _tails(path) if tail in row_of), -1) for path in wanted])
    repeated = pd.Series(rows).duplicated() & (rows >= 0)
    if repeated.any():
        raise UserError(
            f"{name}: the file {own[rows[repeated.idxmax()]]!r} matches several images of another result. "
            "Give more of its path."
        )
    return rows


def _numbered_copies(rows: pd.DataFrame) -> pd.Series:
    return (
        rows["content"]
        + "#"
        + rows.sort_values("file").groupby("content").cumcount().astype(str).sort_index()
    )


def _normalised(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/")).rpartition("../")[2]


def _depth(files: pd.Series) -> float:
    return files.map(_normalised).str.count("/").mean()


def _tails(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _check_labels(shared: Mapping[str, Predictions]) -> None:
    (first_name, first), *others = shared.items()
    for name, model in others:
        differing = np.flatnonzero(model.labels != first.labels)
        if len(differing):
            row = differing[0]
            raise UserError(
                f"{first_name} and {name} label {len(differing):,} of their shared images differently: "
                f"{first.rows.at[row, 'file']!r} is {first.classes[first.labels[row]]!r} in one and "
                f"{model.classes[model.labels[row]]!r} in the other."
            )
