"""Images gathered by patient, or by the values of a manifest column."""

import numpy as np
import pandas as pd

from chestxai_jax.evaluation.table import Predictions, from_probabilities
from input_pipeline import UserError
from input_pipeline.wording import quoted

MAX_GROUPS = 50
# A numeric column with more values than this, such as age, is cut at its quartiles.
MAX_DISTINCT_NUMBERS = 12
# Larger numbers are identifiers or dates, which the ends of a band would give away.
MAX_MEASUREMENT = 10_000
BLANK = "(blank)"


def per_patient(predictions: Predictions) -> Predictions:
    """Each patient's mean probabilities. A patient whose label changes between images has a row for each."""
    case = predictions.patients * len(predictions.classes) + predictions.labels
    means = pd.DataFrame(predictions.probabilities).groupby(case).mean().to_numpy()
    first = np.unique(case, return_index=True)[1]
    return from_probabilities(
        means, predictions.classes, predictions.labels[first], predictions.rows.iloc[first]
    )


def group_names(values: pd.Series) -> pd.Categorical:
    """The group of each cell of a text column, with the groups in a sensible order."""
    blank = values == ""
    numbers = pd.to_numeric(values, errors="coerce")
    measured = values.name not in ("file", "patient") and (numbers[~blank].abs() < MAX_MEASUREMENT).all()
    if measured and numbers.nunique() > MAX_DISTINCT_NUMBERS:
        bands = numbers.groupby(pd.qcut(numbers, 4, labels=False, duplicates="drop"))
        low, high = (bands.transform(end).map("{:g}".format) for end in ("min", "max"))
        values = low + " to " + high
    names = values.mask(blank, BLANK)
    order = pd.DataFrame({"blank": blank, "number": numbers, "name": names}).sort_values(
        ["blank", "number", "name"]
    )
    return pd.Categorical(names, order["name"].unique())


def groups_by(rows: pd.DataFrame, column: str) -> pd.Categorical:
    """The groups for `--by=column`, whose name may be in any case."""
    columns = {name.casefold(): name for name in rows.columns}
    if column.casefold() not in columns:
        raise UserError(f"--by: there is no column {column!r}. The columns are {quoted(rows)}.")
    groups = group_names(rows[columns[column.casefold()]].astype(str))
    if len(groups.categories) > MAX_GROUPS:
        raise UserError(
            f"--by: the column {column!r} has {len(groups.categories)} values; the limit is {MAX_GROUPS}. "
            "Add a column that gathers them into fewer groups."
        )
    return groups
