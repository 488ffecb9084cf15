"""The images that a run has learned from, recognised later by their content."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from input_pipeline.duplicates import duplicate_groups
from input_pipeline.files import atomic_write

if TYPE_CHECKING:
    from input_pipeline.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Seen:
    """Content hashes for the very same files, and fingerprints for re-saved copies of them."""

    contents: np.ndarray
    fingerprints: np.ndarray

    @classmethod
    def of(cls, dataset: "Dataset", rows: np.ndarray) -> "Seen":
        contents = dataset.manifest["content"].to_numpy(dtype=object)[rows].astype("S")
        return cls(contents, dataset.fingerprints[rows])

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(
            np.union1d(self.contents, other.contents),
            np.unique(np.concatenate([self.fingerprints, other.fingerprints]), axis=0),
        )

    def contains(self, dataset: "Dataset") -> np.ndarray:
        """One bool for each row of the manifest."""
        theirs = Seen.of(dataset, np.arange(len(dataset.manifest)))
        groups = duplicate_groups(np.concatenate([self.fingerprints, theirs.fingerprints]))
        known, asked = np.split(groups, [len(self.fingerprints)])
        return np.isin(theirs.contents, self.contents) | np.isin(asked, known)

    def save(self, path: str | Path) -> None:
        with atomic_write(path) as temporary, temporary.open("wb") as stream:
            np.savez(stream, contents=self.contents, fingerprints=self.fingerprints)

    @classmethod
    def load(cls, path: str | Path) -> "Seen":
        with np.load(path, allow_pickle=False) as arrays:
            return cls(arrays["contents"], arrays["fingerprints"])
