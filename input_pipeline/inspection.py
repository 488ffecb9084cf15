"""What `load_dataset` would give, and all that is wrong with it. Bad rows are findings here, not errors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from input_pipeline import splits
from input_pipeline.config import DataConfig
from input_pipeline.dataset import Dataset, assemble, problem_lines, set_bad_rows_aside, why_nothing_is_left
from input_pipeline.errors import UserError
from input_pipeline.manifest import KIND, PROBLEM, REASON, in_use
from input_pipeline.survey import survey
from input_pipeline.wording import counted, listed

COPIES_SHOWN = 4
_COMMONEST_SIZES = 8


@dataclass(frozen=True, eq=False)
class Inspection:
    """Numbers and indexes are rows of `dataset.manifest`, in which the bad rows are excluded."""

    dataset: Dataset
    pictured: np.ndarray  # whether each row has a picture to show
    problems: dict[str, list[str]]  # by kind, a line for each bad row
    duplicates: list[np.ndarray]  # groups of copies that agree on the class
    conflicts: list[np.ndarray]  # groups of copies that do not
    leaks: pd.Series  # why each leaked row was left out
    obstacles: list[str]  # why training would not start

    def formats(self) -> pd.DataFrame:
        counts = self._opened().value_counts(["image_format", "image_bits"])
        return counts.reset_index().set_axis(["format", "bits", "images"], axis=1)

    def sizes(self) -> pd.DataFrame:
        opened = self._opened()
        counts = (opened["image_width"] + " x " + opened["image_height"]).value_counts()
        rows = list(counts.iloc[:_COMMONEST_SIZES].items())
        if len(rest := counts.iloc[_COMMONEST_SIZES:]):
            sides = opened[["image_width", "image_height"]].astype(int).to_numpy()
            rows.append((f"{len(rest):,} more; all sides {sides.min()} to {sides.max()}", rest.sum()))
        return pd.DataFrame(rows, columns=["width x height", "images"])

    def findings(self) -> dict[str, list[str]]:
        """A line for each finding, under its heading."""
        files, labels = self.dataset.manifest["file"].to_numpy(), self.dataset.manifest["label"].to_numpy()

        def line(group: np.ndarray) -> str:
            shown = " = ".join(f"{files[row]} ({labels[row]})" for row in group[:COPIES_SHOWN])
            return shown + (f" and {len(group) - COPIES_SHOWN:,} more" if len(group) > COPIES_SHOWN else "")

        found = self.problems | {
            "Leaks": [f"{files[row]}: {why.removeprefix(splits.LEAK)}" for row, why in self.leaks.items()],
            "Duplicates with conflicting labels": list(map(line, self.conflicts)),
            "Duplicates": list(map(line, self.duplicates)),
        }
        return {heading: lines for heading, lines in found.items() if lines}

    def summary(self) -> str:
        tables = [table.to_string(index=False) for table in (self.formats(), self.sizes()) if len(table)]
        lists = [
            f"{heading} ({len(lines):,}):\n{listed(lines)}" for heading, lines in self.findings().items()
        ]
        lists = lists or ["No bad files, duplicates or leaks."]
        verdict = [f"Training would stop. {obstacle}" for obstacle in self.obstacles] or ["Ready to train."]
        return "\n\n".join([self.dataset.summary(), *tables, *lists, *verdict])

    def _opened(self) -> pd.DataFrame:
        return self.dataset.manifest[self.dataset.manifest["image_format"] != ""]


def inspect_dataset(config: DataConfig) -> Inspection:
    found = survey(config, config.preprocessing())
    rows = found.rows
    splits.flag_missing_parts(rows)
    problems = {str(kind): problem_lines(some) for kind, some in rows[rows[PROBLEM] != ""].groupby(KIND)}

    obstacles = []
    if not in_use(rows).any():
        obstacles.append(why_nothing_is_left(rows))
    elif problems and not config.skip_bad:
        obstacles.append(
            f"{counted(rows[PROBLEM].ne('').sum(), 'image')} cannot be used. Put that right, add "
            "--config.data.skip_bad=True, or train on this manifest.csv, which excludes them."
        )
    notes = set_bad_rows_aside(found)
    if in_use(rows).any():
        notes += splits.patient_notes(rows, config)
        try:
            notes += splits.assign_parts(rows, found.copies, config)
        except UserError as error:
            obstacles.append(str(error))

    copied = found.copied_rows()
    copied["group"] = pd.factorize(copied["group"])[0] + 1
    rows["duplicate_group"] = copied["group"].astype(str).reindex(rows.index, fill_value="")

    def groups(some: pd.DataFrame) -> list[np.ndarray]:
        return [np.asarray(members) for members in some.groupby("group").groups.values()]

    return Inspection(
        assemble(found, notes, config, preprocessing=None, keep_excluded=True),
        found.copies >= 0,
        problems,
        duplicates=groups(copied[copied["classes"] == 1]),
        conflicts=groups(copied[copied["classes"] > 1]),
        leaks=rows[REASON][rows[REASON].str.startswith(splits.LEAK)],
        obstacles=obstacles,
    )
