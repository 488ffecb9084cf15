"""Could a run's score come from something other than the lungs?"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from chestxai_jax.evaluation import shortcuts
from chestxai_jax.evaluation.bootstrap import score
from chestxai_jax.evaluation.groups import MAX_GROUPS, group_names, groups_by
from chestxai_jax.evaluation.run_data import label_numbers, predict_rows
from chestxai_jax.evaluation.table import Predictions, from_probabilities
from input_pipeline import Dataset, UserError
from input_pipeline.manifest import FIRST_COLUMNS

if TYPE_CHECKING:
    from chestxai_jax.predictor import Predictor

# A check finds a shortcut when the whole interval of its macro AUC lies above the first figure, and rules
# out a strong one when it lies below the second. Guessing scores 0.5.
SHORTCUT_AUC = 0.6
STRONG_AUC = 0.75
FOUND, NOT_FOUND, UNCLEAR = "found", "not found", "unclear"

MAX_TRAINING_IMAGES_PER_CLASS = 2000
NOT_CONFOUNDERS = {
    *FIRST_COLUMNS,
    "content",
    "original_label",
    "duplicate_group",
    shortcuts.MASK_COLUMN,
    *shortcuts.FILE_PROPERTIES,
}
# With fewer patients to a value, a column is an identifier.
MIN_PATIENTS_PER_VALUE = 3


def choose_columns(manifest: pd.DataFrame, named: Sequence[str]) -> dict[str, pd.Categorical]:
    """The groups of the named columns or, with none named, of every column that sorts patients into a few."""
    if named:
        return {column: groups_by(manifest, column) for column in named}
    people = manifest["patient"].mask(manifest["patient"] == "", manifest["file"])
    candidates = {
        column: group_names(manifest[column])
        for column in manifest
        if column not in NOT_CONFOUNDERS and not _numbers_people(manifest[column], people)
    }
    return {
        column: groups
        for column, groups in candidates.items()
        if 2 <= len(groups.categories) <= MAX_GROUPS
        and people.groupby(groups, observed=True).nunique().median() >= MIN_PATIENTS_PER_VALUE
    }


def _numbers_people(values: pd.Series, people: pd.Series) -> bool:
    """A serial number follows class only because the table is sorted."""
    return values.str.isdecimal().all() and values.nunique() >= people.nunique()


def audit(
    predictor: "Predictor", dataset: Dataset, split: str, columns: dict[str, pd.Categorical]
) -> dict[str, Any]:
    """Probes learn on the training part; they and the model are scored on the part `split`. Returns JSON."""
    run = predictor.run
    labels = label_numbers(run, dataset, np.arange(len(dataset.manifest)), {})
    tested = dataset.rows(split)
    model = predict_rows(predictor, dataset, tested, labels[tested])
    if split == "test":
        unseen = np.flatnonzero(~model.seen)
        tested, model = tested[unseen], model.take(unseen)
    if len(np.unique(model.labels)) < 2:
        raise UserError(
            f"An audit needs images of two classes or more in the {split} part, unseen in training."
        )

    shuffled = pd.Series(np.random.default_rng(0).permutation(dataset.rows("train")))
    training = shuffled.groupby(labels[shuffled]).head(MAX_TRAINING_IMAGES_PER_CLASS).to_numpy()
    rows = np.concatenate([training, tested])

    def probed(features: np.ndarray) -> dict[str, Any]:
        return judge(model, shortcuts.probe(features, labels[rows], len(training), len(run.classes)))

    grids = shortcuts.coarse(dataset.pixels, rows)
    masks = shortcuts.lung_masks(dataset, tested)
    blanked = predictor.probabilities(
        shortcuts.Blanked(dataset.pixels, tested, masks), np.arange(len(tested))
    )
    checks = {
        "borders": probed(shortcuts.border_features(grids)),
        "thumbnail": probed(shortcuts.thumbnail_features(grids)),
        "file_properties": probed(shortcuts.file_features(dataset.manifest.iloc[rows])),
        "lungs_blanked": judge(model, blanked) | {"blanked": "centre" if masks is None else "lung masks"},
    }
    by_column = {
        column: probed(pd.get_dummies(groups[rows]).to_numpy())
        | {"counts": _counts(groups, labels, run.classes)}
        for column, groups in columns.items()
    }
    # Widespread disease shows in a thumbnail too, so that check alone proves nothing.
    deciding = [check for name, check in checks.items() if name != "thumbnail"] + list(by_column.values())
    results = {check["result"] for check in deciding}
    return {
        "notes": [*run.notes, *dataset.notes],
        "synthetic": run.synthetic,
        "flagged": FOUND in results,
        "result": next(result for result in (FOUND, UNCLEAR, NOT_FOUND) if result in results),
        "split": split,
        "classes": run.classes,
        "n": len(model),
        "n_patients": model.n_patients,
        "patients_known": model.patients_known,
        "chance": 1 / len(np.unique(model.labels)),
        "model": _scores(model),
        "checks": checks,
        "columns": by_column,
    }


def _scores(predictions: Predictions) -> dict[str, Any]:
    def only(scores: dict[str, Any], *names: str) -> dict[str, Any]:
        return {name: scores[name] for name in names} | {
            "intervals": {n: scores["intervals"][n] for n in names}
        }

    scores = score(predictions)
    per_class = {label: only(part, "auc") for label, part in scores["per_class"].items() if part["n"]}
    return only(scores, "balanced_accuracy", "macro_auc") | {"per_class": per_class}


def judge(model: Predictions, probabilities: np.ndarray) -> dict[str, Any]:
    scores = _scores(from_probabilities(probabilities, model.classes, model.labels, model.rows))
    low, high = scores["intervals"]["macro_auc"]
    # A mean over many classes would hide a shortcut to one of them.
    clearest = max(part["intervals"]["auc"][0] for part in scores["per_class"].values())
    if low > SHORTCUT_AUC or clearest > STRONG_AUC:
        return {"result": FOUND} | scores
    return {"result": NOT_FOUND if high < STRONG_AUC else UNCLEAR} | scores


def _counts(groups: pd.Categorical, labels: np.ndarray, classes: list[str]) -> dict[str, list[int]]:
    """For each value of a column, its images by class."""
    return {
        name: np.bincount(labels[groups == name], minlength=len(classes)).tolist()
        for name in groups.categories
    }
