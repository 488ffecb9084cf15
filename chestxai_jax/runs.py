"""Reading a run folder. Nothing here imports JAX."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd
from ml_collections import ConfigDict

from chestxai_jax.config_files import flatten
from input_pipeline import DataConfig, Preprocessing, Seen, UserError, read_table

FORMAT_VERSION = 1
CONFIG, MANIFEST, HISTORY, SEEN, CHECKPOINTS = (
    "config.json",
    "manifest.csv",
    "history.csv",
    "seen.npz",
    "checkpoints",
)
METRICS = "metrics.json"
# These change no result. The data is compared by content, so it may move.
_FREE_TO_CHANGE = {"parallel", "data.sources", "data.root", "model.weights", "train.checkpoint_minutes"}


def best_epoch(history: Sequence[Mapping[str, float]], monitor: str) -> int:
    """By validation loss; or by validation accuracy, with the loss to break ties. Then the earliest."""
    by_accuracy = monitor == "val_accuracy"
    return int(min(history, key=lambda row: (-row["val_accuracy"] * by_accuracy, row["val_loss"]))["epoch"])


class Run:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        try:
            record = json.loads((self.path / CONFIG).read_bytes())
            version = record["format_version"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is not a run folder: it has no readable {CONFIG} of a run.") from error
        if version != FORMAT_VERSION:
            raise UserError(f"{path} is a run of format {version}. Upgrade chestxai_jax to open it.")
        self.config = ConfigDict(record["config"])
        self.classes: list[str] = record["classes"]
        self.preprocessing = Preprocessing(**record["preprocessing"])
        self.synthetic: bool = record["synthetic"]
        self.notes: list[str] = record["notes"]
        self.environment: dict = record["environment"]
        self.data_digest: str = record["data_digest"]

    @property
    def data_config(self) -> DataConfig:
        return DataConfig(**self.config.data)

    def differences(self, config: ConfigDict) -> list[str]:
        """A line for each setting that makes `config` another run than this one."""
        then, now = (flatten(json.loads(each.to_json())) for each in (self.config, config))
        return [
            f"{key}: {then.get(key)!r} there, {now.get(key)!r} now"
            for key in sorted((then.keys() | now.keys()) - _FREE_TO_CHANGE)
            if then.get(key) != now.get(key)
        ]

    def manifest(self) -> pd.DataFrame:
        return read_table(self.path / MANIFEST)

    def history(self) -> pd.DataFrame:
        return read_table(self.path / HISTORY).astype(float).astype({"epoch": int})

    def best_epoch(self) -> int:
        return best_epoch(self.history().to_dict("records"), self.config.train.monitor)

    def seen(self) -> Seen:
        """The training and validation images of this run, and of those that it started from."""
        return Seen.load(self.path / SEEN)
