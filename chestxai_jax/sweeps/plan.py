"""What a sweep file declares, and the jobs that it comes to."""

import copy
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from chestxai_jax.config_files import load_config, override
from chestxai_jax.settings import check_config
from input_pipeline import UserError


@dataclass(frozen=True)
class Experiment:
    name: str  # also its folder's
    config: str  # as for `train --config`
    changes: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Sweep:
    """What a sweep file's `get_sweep` returns."""

    experiments: Sequence[Experiment]
    seeds: Sequence[int] = (0,)


def grid(config: str, axes: Mapping[str, Sequence[Any]]) -> list[Experiment]:
    """Every combination of the values of these config keys."""
    combinations = (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
    return [
        Experiment(
            ",".join(f"{key.split('.')[-1]}={value}" for key, value in changes.items()), config, changes
        )
        for changes in combinations
    ]


@dataclass(frozen=True)
class Job:
    experiment: str
    config: ConfigDict

    @property
    def folder(self) -> Path:
        """Within the sweep's own."""
        seed = Path(self.experiment, f"seed{self.config.seed}")
        return seed / f"fold{self.config.data.fold}" if self.config.data.folds else seed


def plan_jobs(sweep: Sweep, shared: Mapping[str, Any]) -> list[Job]:
    """`shared` holds the user's changes for every job. Every config is checked before any job starts."""
    jobs = []
    for experiment in sweep.experiments:
        if not re.fullmatch(r"\w[^/\\]*", experiment.name):
            raise UserError(
                f"An experiment's name must be fit for a folder, which {experiment.name!r} is not."
            )
        if fixed := sorted(shared.keys() & {"seed", "data.fold", *experiment.changes}):
            raise UserError(f"--config.{fixed[0]} cannot be given, because the sweep itself sets it.")
        base = override(load_config(experiment.config), {**shared, **experiment.changes})
        for seed, fold in itertools.product(sweep.seeds, range(base.data.folds or 1)):
            config = override(copy.deepcopy(base), {"seed": seed, "data.fold": fold})
            check_config(config)
            jobs.append(Job(experiment.name, config))
    if not jobs or len({job.folder for job in jobs}) < len(jobs):
        raise UserError("A sweep needs at least one experiment and one seed, and no name or seed twice.")
    return jobs
