"""The one training step."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from chestxai_jax.layers.placement import image_keys, mean_over_devices
from chestxai_jax.models import Model
from chestxai_jax.settings import AugmentConfig, TrainConfig
from chestxai_jax.training.augment import augment
from chestxai_jax.training.inference import Inputs, apply_model, to_unit_range
from chestxai_jax.training.state import TrainState, merge, split_frozen

Batch = tuple[Inputs, Array]  # with the labels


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

    def loss_of(params: dict, state: TrainState, batch: Batch, key: Array) -> tuple[Array, dict]:
        inputs, labels = batch
        augment_key, dropout_key = jax.random.split(key)
        if not isinstance(inputs, dict):  # stored features were augmented before they were stored
            inputs = augment(augmentation, to_unit_range(inputs), image_keys(augment_key, len(labels)))
        variables = merge(state.frozen, state.trained | {"params": params})
        rngs = {"dropout": dropout_key}
        output, statistics = apply_model(model, variables, inputs, True, rngs=rngs, mutable=["batch_stats"])
        targets = optax.smooth_labels(jax.nn.one_hot(labels, model.num_classes), config.label_smoothing)
        losses = output.total(lambda logits: optax.softmax_cross_entropy(logits, targets))
        return jnp.mean(losses * jnp.asarray(weights)[labels]), split_frozen(model, statistics)[1]

    def step(state: TrainState, batch: Batch, seed: Array, rate: Array) -> tuple[TrainState, Array]:
        key = jax.random.fold_in(jax.random.key(seed), state.step)
        params = state.trained["params"]
        (loss, statistics), grads = jax.value_and_grad(loss_of, has_aux=True)(params, state, batch, key)
        loss, grads = mean_over_devices((loss, grads))
        updates, optimizer_state = optimizer.update(grads, state.optimizer, params)
        trained = statistics | {"params": optax.apply_updates(params, optax.tree.scale(rate, updates))}
        average = state.average
        if average:
            # A short memory at first, or the starting weights would linger for thousands of steps.
            decay = jnp.minimum(config.average_decay, (1 + state.step) / (10 + state.step))
            average = optax.incremental_update(trained, average, 1 - decay)
        return TrainState(state.step + 1, state.frozen, trained, optimizer_state, average), loss

    return step
