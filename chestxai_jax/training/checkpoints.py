"""Orbax checkpoints: checkpoints/<step>/{weights,training,progress}.

Each one names the best step so far, so "latest" and "best" cannot disagree after a crash.
Arrays are saved from the host, without a sharding, and so load on any number of devices.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp
from jax.experimental import multihost_utils

from chestxai_jax.models import Model
from chestxai_jax.runs import CHECKPOINTS, Run
from chestxai_jax.training.progress import Progress
from chestxai_jax.training.state import TrainState
from input_pipeline import UserError

Restored = TypeVar("Restored")
log = logging.getLogger(__name__)


def saved_steps(workdir: Path) -> list[int]:
    """Newest first. Orbax gives a folder its plain number only once it is whole."""
    folders = (workdir / CHECKPOINTS).glob("*")
    return sorted((int(folder.name) for folder in folders if folder.name.isdecimal()), reverse=True)


def _read(workdir: Path, step: int, **items: ocp.args.CheckpointArgs) -> Any:
    with ocp.Checkpointer(ocp.CompositeCheckpointHandler()) as reader:
        return reader.restore(workdir / CHECKPOINTS / str(step), ocp.args.Composite(**items))


def _newest_readable(workdir: Path, read: Callable[[int], Restored]) -> Restored:
    cause = None
    for step in saved_steps(workdir):
        try:
            return read(step)
        except Exception as error:  # What damage raises depends on the file and the library that reads it.
            log.warning("The checkpoint of step %d is damaged.", step)
            cause = error
    raise UserError(f"{workdir} has no readable checkpoint{f': {cause}' if cause else ' yet.'}") from cause


def best_weights(run: Run) -> dict:
    progress = _newest_readable(
        run.path, lambda step: _read(run.path, step, progress=ocp.args.JsonRestore()).progress
    )
    if not (step := progress["best_step"]):
        raise UserError(f"{run.path} has not finished an epoch. Run its training command again to resume it.")
    try:
        return _read(run.path, step, weights=ocp.args.PyTreeRestore()).weights
    except Exception as error:
        raise UserError(f"The best checkpoint of {run.path}, step {step}, is damaged: {error}") from error


def _items(state: TrainState) -> dict[str, Any]:
    """`weights` is all that prediction reads."""
    return {"weights": state.weights, "training": state.without_weights()}


def restore_latest(workdir: Path, model: Model, shapes: TrainState) -> tuple[TrainState, Progress]:
    as_numpy = ocp.RestoreArgs(restore_type=np.ndarray)
    arrays = {
        name: ocp.args.PyTreeRestore(tree, restore_args=jax.tree.map(lambda _: as_numpy, tree))
        for name, tree in _items(shapes).items()
    }

    def read(step: int) -> tuple[TrainState, Progress]:
        saved = _read(workdir, step, progress=ocp.args.JsonRestore(), **arrays)
        return saved.training.with_weights(model, saved.weights), Progress(**saved.progress)

    return _newest_readable(workdir, read)


class Saver:
    """Saves in the background. Keeps the last two checkpoints, and the best epoch as each of them knew it."""

    def __init__(self, workdir: Path, progress: Progress) -> None:
        self._folder = workdir / CHECKPOINTS
        self._last = progress.step, progress.best_step
        self._keep: set[int] = set()
        if jax.process_index() == 0:
            # Steps beyond the one restored are damaged, and Orbax saves nothing below the highest on disk.
            for step in saved_steps(workdir):
                if step > progress.step:
                    (self._folder / str(step)).rename(self._folder / f"damaged-{step}-{time.time_ns()}")
        multihost_utils.sync_global_devices("damaged checkpoints set aside")
        options = ocp.CheckpointManagerOptions(preservation_policy=self, cleanup_tmp_directories=True)
        with self._reporting_failure():
            self._manager = ocp.CheckpointManager(self._folder, options=options)

    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> list[bool]:
        """Orbax's `PreservationPolicy`. It deletes only once the new checkpoint is whole."""
        return [checkpoint.step in self._keep for checkpoint in checkpoints]

    def save(self, state: TrainState, progress: Progress) -> None:
        with self._reporting_failure():
            self._manager.wait_until_finished()
            self._keep = {*self._last, progress.step, progress.best_step}
            self._last = progress.step, progress.best_step
            arrays = {name: ocp.args.PyTreeSave(tree) for name, tree in _items(jax.device_get(state)).items()}
            items = ocp.args.Composite(progress=ocp.args.JsonSave(asdict(progress)), **arrays)
            self._manager.save(progress.step, args=items, force=True)

    def close(self) -> None:
        with self._reporting_failure():
            self._manager.close()

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as ValueError.
            raise UserError(
                f"Could not save a checkpoint in {self._folder}: {error}\n"
                "Earlier checkpoints are intact. Put this right, and run the same command to resume."
            ) from error
