"""`train(config, workdir)`: start or resume a run, and take it to its end."""

import logging
import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import jax
from ml_collections import ConfigDict

from chestxai_jax import runtime
from chestxai_jax.runs import best_epoch
from chestxai_jax.settings import check_config
from chestxai_jax.training import checkpoints
from chestxai_jax.training import workdir as folder
from chestxai_jax.training.devices import Devices
from chestxai_jax.training.initial import given_tensors
from chestxai_jax.training.interruption import Interrupted, Watch
from chestxai_jax.training.progress import Progress
from chestxai_jax.training.reporting import Reporter
from chestxai_jax.training.state import TrainState
from chestxai_jax.training.step import Batch
from chestxai_jax.training.trainer import Trainer
from input_pipeline import DataConfig, Dataset, UserError, load_dataset

log = logging.getLogger(__name__)
# Losses are read this many steps late, so the device never waits for the host.
_STEPS_IN_FLIGHT = 3


def train(config: ConfigDict, workdir: str | Path) -> Dataset:
    """Returns the data that the run was trained on, with its split."""
    runtime.configure()
    check_config(config)
    workdir = Path(workdir).expanduser().resolve()
    devices = Devices(jax.devices(), config.parallel)
    devices.check_batch_size(config.train.batch_size)
    dataset = load_dataset(DataConfig(**config.data))
    log.info(dataset.summary())
    trainer = Trainer(config, dataset, devices)

    with ExitStack() as stack:
        if jax.process_index() == 0:
            stack.enter_context(folder.locked(workdir))
        folder.check(workdir, config, dataset)
        resuming = bool(checkpoints.saved_steps(workdir))
        given = (
            {} if resuming else given_tensors(config, trainer.model, dataset.preprocessing, dataset.classes)
        )
        if jax.process_index() == 0:
            folder.create(workdir, config, dataset)
        if resuming:
            state, progress = checkpoints.restore_latest(workdir, trainer.model, trainer.state_shapes())
        else:
            state, progress = trainer.initial_state(given), Progress()

        if progress.finished(trainer.config):
            log.info("%s has already finished.", workdir)
            return dataset
        trainer.store_features(state.frozen)
        verb = f"Resuming from step {progress.step}" if resuming else "Training"
        log.info("%s on %s, in %s.", verb, runtime.describe_hardware(), trainer.model.dtype)
        _Loop(trainer, devices.replicate(state), progress, workdir, stack).run()
    return dataset


class _Loop:
    def __init__(
        self, trainer: Trainer, state: TrainState, progress: Progress, workdir: Path, stack: ExitStack
    ) -> None:
        self.trainer, self.config, self.state, self.progress = trainer, trainer.config, state, progress
        self.losses: deque[jax.Array] = deque()
        self.watch = Watch(self.config.checkpoint_minutes)
        stack.enter_context(self.watch.catching_signals())
        self.saver = stack.enter_context(closing(checkpoints.Saver(workdir, progress)))
        sizes = self.config.epochs, trainer.steps_per_epoch, self.config.batch_size
        self.reporter = stack.enter_context(closing(Reporter(workdir, progress, *sizes)))
        self.batches: Iterator[Batch] = stack.enter_context(closing(trainer.batches(progress.step)))

    def run(self) -> None:
        while not self.progress.finished(self.config):
            self._epoch()
        history = self.progress.history
        best = history[best_epoch(history, self.config.monitor) - 1]
        early = "Stopped early. " if len(history) < self.config.epochs else ""
        log.info(f"{early}Best epoch: {best['epoch']}, with validation accuracy {best['val_accuracy']:.2%}.")

    def _epoch(self) -> None:
        progress, steps = self.progress, self.trainer.steps_per_epoch
        began = time.perf_counter() - progress.seconds
        rates = self.trainer.learning_rates(progress)
        for rate in rates[progress.step % steps :]:
            self.state, loss = self.trainer.step(self.state, next(self.batches), rate)
            progress.step += 1
            self.losses.append(loss)
            self._collect_losses(leave=_STEPS_IN_FLIGHT)
            if progress.step % steps and self.watch.should_save(progress.step):
                self._collect_losses()
                progress.seconds = time.perf_counter() - began
                self._save()
        self._collect_losses()
        training_seconds = time.perf_counter() - began

        val_loss, val_accuracy = self.trainer.validate(self.state)
        self._require_finite(val_loss, "validation loss")
        row = {
            "epoch": len(progress.history) + 1,
            "train_loss": progress.loss_sum / steps,
            "val_loss": val_loss,
            "val_accuracy": val_accuracy,
            "learning_rate": float(rates[-1]),
            "images_per_second": steps * self.config.batch_size / training_seconds,
            "seconds": time.perf_counter() - began,
        }
        progress.end_epoch(row, self.config.monitor)
        self.reporter.epoch()
        self.watch.poll()
        self._save()

    def _collect_losses(self, leave: int = 0) -> None:
        while len(self.losses) > leave:
            loss = float(self.losses.popleft())
            self._require_finite(loss, "loss")
            self.progress.loss_sum += loss
            self.reporter.step(self.progress.step - len(self.losses))

    def _require_finite(self, value: float, name: str) -> None:
        if not math.isfinite(value):
            raise UserError(
                f"The {name} became {value} at step {self.progress.step - len(self.losses)}, so training "
                f"stopped. In a new --workdir, try "
                f"--config.train.learning_rate={self.config.learning_rate / 10:g}, "
                "clipping (--config.train.clip_norm=1) or --config.precision=float32."
            )

    def _save(self) -> None:
        self.saver.save(self.state, self.progress)
        self.watch.restart_clock()
        if self.watch.signal:
            raise Interrupted(self.watch.signal, self.progress.step)
