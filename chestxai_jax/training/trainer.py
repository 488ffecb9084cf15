"""A config and a data set, bound into the pieces that the loop calls."""

import math
from typing import Any

import grain
import jax
import numpy as np
from jax.experimental import multihost_utils
from ml_collections import ConfigDict

from chestxai_jax import runtime
from chestxai_jax.models import build_model
from chestxai_jax.settings import AugmentConfig, TrainConfig
from chestxai_jax.training.devices import Devices
from chestxai_jax.training.features import PLAIN, Features
from chestxai_jax.training.inference import Probabilities
from chestxai_jax.training.initial import initial_variables, variable_shapes
from chestxai_jax.training.optimizer import make_optimizer, make_schedule, plateau_scale
from chestxai_jax.training.progress import Progress
from chestxai_jax.training.state import TrainState
from chestxai_jax.training.step import Batch, class_weights, make_step
from input_pipeline import Dataset
from input_pipeline.batches import batch_rows, oversample, prefetch


class Trainer:
    """Building one finds a user's mistakes, and compiles nothing."""

    def __init__(self, config: ConfigDict, dataset: Dataset, devices: Devices) -> None:
        self.config, self.dataset, self.devices = TrainConfig(**config.train), dataset, devices
        self._seed = config.seed
        self.model = build_model(config, len(dataset.classes), runtime.resolve_precision(config.precision))
        self._optimizer = make_optimizer(self.config, self.model.backbones())
        self._variable_shapes = variable_shapes(self.model, dataset.preprocessing)

        rows = dataset.rows("train")
        weights = class_weights(self.config, dataset.labels[rows], len(dataset.classes))
        self._rows = (
            oversample(rows, dataset.labels, config.seed) if self.config.balance == "oversample" else rows
        )
        self.steps_per_epoch = math.ceil(len(self._rows) / self.config.batch_size)
        self._total_steps = self.steps_per_epoch * self.config.epochs

        self._augmentation = AugmentConfig(**config.augment)
        step = make_step(self.model, self._optimizer, self.config, self._augmentation, weights)
        self._step = devices.spread(step, donate=True)
        self._inference = Probabilities(self.model, devices)
        self._views = min(self.config.feature_views, self.config.epochs)
        self._features: Features | None = None

    def _start(self, variables: dict) -> TrainState:
        return TrainState.start(
            self.model, variables, self._optimizer, averaged=self.config.average_decay > 0
        )

    def state_shapes(self) -> TrainState:
        return jax.eval_shape(self._start, self._variable_shapes)

    def initial_state(self, given: dict) -> TrainState:
        variables = initial_variables(self.model, self.dataset.preprocessing, self._seed, given)
        return jax.jit(self._start)(variables)

    def store_features(self, frozen: dict) -> None:
        """If every backbone is wholly frozen, train and validate on its stored output from now on."""
        backbones = self.model.backbones().values()
        if self._views and backbones and all(each.frozen_stages() == each.stages() for each in backbones):
            features = Features(self.model, frozen, self.dataset, self._augmentation)
            wanted = dict.fromkeys(range(self._views), self._rows) | {PLAIN: self.dataset.rows("val")}
            # All hosts must run the same step, whatever room each of their disks has.
            if multihost_utils.process_allgather(features.fill(wanted)).all():
                self._features = features

    def batches(self, start: int) -> grain.DatasetIterator:
        def gather(step: int, rows: np.ndarray) -> Batch:
            rows = self.devices.local_rows(rows)
            inputs: Any
            if self._features:
                inputs = self._features.gather(rows, (rows + step // self.steps_per_epoch) % self._views)
            else:
                inputs = self.dataset.pixels[rows]
            return self.devices.split((inputs, self.dataset.labels[rows]))

        return prefetch(
            batch_rows(self._rows, self.config.batch_size, self._seed, self._total_steps), gather, start
        )

    def learning_rates(self, progress: Progress) -> np.ndarray:
        """For each step of the epoch under way."""
        steps = len(progress.history) * self.steps_per_epoch + np.arange(self.steps_per_epoch)
        rates = np.broadcast_to(make_schedule(self.config, self._total_steps)(steps), steps.shape)
        return rates * plateau_scale(self.config, [row["val_loss"] for row in progress.history])

    def step(self, state: TrainState, batch: Batch, rate: float) -> tuple[TrainState, jax.Array]:
        return self._step(state, batch, np.int32(self._seed), np.float32(rate))

    def validation_probabilities(self, state: TrainState) -> np.ndarray:
        return self._inference(state.weights, self._features or self.dataset.pixels, self.dataset.rows("val"))

    def validate(self, state: TrainState) -> tuple[float, float]:
        """Plain cross-entropy, with no smoothing or class weights, and top-1 accuracy."""
        probabilities = self.validation_probabilities(state)
        labels = self.dataset.labels[self.dataset.rows("val")]
        of_truth = np.maximum(probabilities[np.arange(len(labels)), labels], np.finfo(np.float32).tiny)
        return float(-np.log(of_truth).mean()), float(np.mean(probabilities.argmax(axis=1) == labels))
