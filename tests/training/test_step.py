"""The step and its optimiser, on a linear model whose gradients can be written down."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss
from sklearn.utils import compute_class_weight

from chestxai_jax.models import Model, Output
from chestxai_jax.settings import AugmentConfig, TrainConfig
from chestxai_jax.training.optimizer import make_optimizer, make_schedule, plateau_scale
from chestxai_jax.training.progress import Progress
from chestxai_jax.training.state import TrainState
from chestxai_jax.training.step import class_weights, make_step

RANDOM = np.random.default_rng(0)
X, KERNEL, BIAS = (RANDOM.normal(size=shape).astype(np.float32) for shape in [(8, 4), (4, 3), 3])
LABELS = np.array([0, 0, 0, 0, 0, 1, 1, 2])
RATE = 0.1


class Linear(Model):
    @nn.compact
    def classify(self, maps, train):
        return Output(nn.Dense(self.num_classes, name="layer")(maps["x"]))


def take_steps(batches=(slice(None),), backbones=(), **changes):
    config = TrainConfig(
        **{"optimizer": "sgd", "momentum": 0, "clip_norm": 0, "label_smoothing": 0} | changes
    )
    model, optimizer = Linear(3, jnp.dtype("float32")), make_optimizer(config, backbones)
    variables = {"params": {"layer": {"kernel": KERNEL, "bias": BIAS}}}
    state = TrainState.start(model, variables, optimizer, config.average_decay > 0)
    step = jax.jit(make_step(model, optimizer, config, AugmentConfig(), class_weights(config, LABELS, 3)))
    for rows in batches:
        state, loss = step(state, ({"x": X[rows]}, LABELS[rows]), 0, RATE)
    layer = state.weights["params"]["layer"]
    return np.vstack([layer["kernel"], layer["bias"]]) - np.vstack([KERNEL, BIAS]), loss


def gradient(smoothing=0.0):
    error = softmax(X @ KERNEL + BIAS, axis=1) - (np.eye(3)[LABELS] * (1 - smoothing) + smoothing / 3)
    return np.vstack([X.T @ error, error.sum(0)]) / len(X)


@pytest.mark.parametrize(
    ("changes", "direction"),
    [
        ({}, gradient()),
        ({"label_smoothing": 0.1}, gradient(0.1)),
        ({"clip_value": 0.05}, gradient().clip(-0.05, 0.05)),
        ({"clip_norm": 0.1}, 0.1 * gradient() / np.linalg.norm(gradient())),
        ({"optimizer": "adam"}, np.sign(gradient())),
        (
            {"optimizer": "adamw", "weight_decay": 0.5},
            np.sign(gradient()) + 0.5 * np.vstack([KERNEL, 0 * BIAS]),
        ),
        ({"pretrained_rate": 0.25}, gradient()),
        ({"pretrained_rate": 0.25, "backbones": ["layer"]}, 0.25 * gradient()),
        ({"accumulate": 2, "batches": [slice(4)]}, 0 * gradient()),
        ({"accumulate": 2, "batches": [slice(4), slice(4, 8)]}, gradient()),
        ({"average_decay": 0.05}, 0.95 * gradient()),
        ({"average_decay": 0.999}, 0.9 * gradient()),
    ],
)
def test_the_first_update(changes, direction):
    np.testing.assert_allclose(take_steps(**changes)[0], -RATE * direction, atol=1e-5)


def test_class_weights_match_scikit_learn():
    weights = compute_class_weight("balanced", classes=np.arange(3), y=LABELS)[LABELS]
    expected = log_loss(LABELS, softmax(X @ KERNEL + BIAS, axis=1), sample_weight=weights)
    assert take_steps(balance="weights")[1] == pytest.approx(expected, rel=1e-5)


def test_the_rate_warms_up_and_then_follows_a_cosine():
    rates = make_schedule(TrainConfig(learning_rate=1, warmup=0.1), 100)(np.arange(100))
    np.testing.assert_allclose(rates[:11], np.arange(1, 12) / 11, atol=1e-6)
    np.testing.assert_allclose(rates[10:], (1 + np.cos(np.pi * np.arange(90) / 90)) / 2, atol=1e-6)
    assert make_schedule(TrainConfig(learning_rate=1, warmup=1), 1)(0) == 1


def test_a_plateau_is_counted_in_epochs_and_needs_a_real_gain():
    config = TrainConfig(schedule="plateau", plateau_patience=2, plateau_factor=0.5, plateau_threshold=0.01)
    losses = [1, 0.995, 0.994, 0.5, 0.6, 0.6, 0.6, 0.6]
    assert [plateau_scale(config, losses[:count]) for count in range(9)] == [
        1,
        1,
        1,
        0.5,
        0.5,
        0.5,
        0.25,
        0.25,
        0.125,
    ]


@pytest.mark.parametrize(("monitor", "best", "last"), [("val_loss", 2, 4), ("val_accuracy", 4, 6)])
def test_the_best_epoch_and_early_stopping(monitor, best, last):
    config, progress = TrainConfig(epochs=9, patience=2, monitor=monitor), Progress()
    scores = iter([(0.9, 0.5), (0.5, 0.7), (0.7, 0.8), (0.6, 0.8), (0.6, 0.8), (0.8, 0.6), (0.1, 1)])
    while not progress.finished(config):
        progress.step += 10
        loss, accuracy = next(scores)
        progress.end_epoch(
            {"epoch": progress.step // 10, "val_loss": loss, "val_accuracy": accuracy}, monitor
        )
    assert (progress.best_step, progress.step) == (10 * best, 10 * last)
