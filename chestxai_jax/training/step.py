"""The training state, and the one step that moves it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax import Array

from chestxai_jax.layers.placement import mean_over_devices
from chestxai_jax.models import Model
from chestxai_jax.settings import AugmentConfig, TrainConfig
from chestxai_jax.training.augment import augment, to_unit_range

Batch = tuple[Array, Array]  # uint8 pictures, and labels


class TrainState(struct.PyTreeNode):
    step: Array
    variables: dict  # params and batch_stats
    optimizer: Any
    average: dict | None  # of the variables

    @classmethod
    def start(
        cls, variables: dict, optimizer: optax.GradientTransformation, config: TrainConfig
    ) -> "TrainState":
        average = variables if config.average_decay else None
        return cls(jnp.zeros((), jnp.int32), variables, optimizer.init(variables["params"]), average)

    @property
    def weights(self) -> dict:
        """The variables that predict."""
        return self.average or self.variables


def class_weights(config: TrainConfig, labels: np.ndarray, num_classes: int) -> np.ndarray:
    """Under `balance=weights` each class carries an equal part of the loss. The mean over images is one."""
    if config.balance != "weights":
        return np.ones(num_classes)
    counts = np.bincount(labels, minlength=num_classes)
    return len(labels) / (np.count_nonzero(counts) * np.maximum(counts, 1))


def make_step(
    model: Model,
    optimizer: optax.GradientTransformation,
    config: TrainConfig,
    augmentation: AugmentConfig,
    weights: np.ndarray,
) -> Callable[[TrainState, Batch, Array, Array], tuple[TrainState, Array]]:
    """The step as one device sees it. Seed and rate are arguments, so that runs share one compilation."""

    def loss_of(params: dict, variables: dict, batch: Batch, key: Array) -> tuple[Array, dict]:
        pixels, labels = batch
        augment_key, dropout_key = jax.random.split(key)
        images = augment(augmentation, to_unit_range(pixels), augment_key)
        output, changed = model.apply(
            variables | {"params": params},
            images,
            True,
            rngs={"dropout": dropout_key},
            mutable=["batch_stats"],
        )
        targets = optax.smooth_labels(jax.nn.one_hot(labels, model.num_classes), config.label_smoothing)
        losses = output.total(lambda logits: optax.softmax_cross_entropy(logits, targets))
        return jnp.mean(losses * jnp.asarray(weights)[labels]), changed

    def step(state: TrainState, batch: Batch, seed: Array, rate: Array) -> tuple[TrainState, Array]:
        key = jax.random.fold_in(jax.random.key(seed), state.step)
        params = state.variables["params"]
        (loss, changed), grads = jax.value_and_grad(loss_of, has_aux=True)(
            params, state.variables, batch, key
        )
        loss, grads = mean_over_devices((loss, grads))
        updates, optimizer_state = optimizer.update(grads, state.optimizer, params)
        variables = changed | {"params": optax.apply_updates(params, optax.tree.scale(rate, updates))}
        average = state.average
        if average:
            # A short memory at first, or the starting weights would linger for thousands of steps.
            decay = jnp.minimum(config.average_decay, (1 + state.step) / (10 + state.step))
            average = jax.tree.map(lambda old, new: old + (1 - decay) * (new - old), average, variables)
        return TrainState(state.step + 1, variables, optimizer_state, average), loss

    return step
