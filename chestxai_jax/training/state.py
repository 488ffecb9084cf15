"""All of a training's state that lives on the device."""

from typing import Any

import jax.numpy as jnp
import optax
from flax import struct
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from chestxai_jax.models import Model


def split_frozen(model: Model, variables: dict) -> tuple[dict, dict]:
    """The variables of frozen stages, and the rest."""
    stages = {
        (name, stage) for name, backbone in model.backbones().items() for stage in backbone.frozen_stages()
    }
    frozen: dict = {}
    trained: dict = {}
    for path, tensor in flatten_dict(variables).items():
        (frozen if path[1:3] in stages else trained)[path] = tensor
    return unflatten_dict(frozen), unflatten_dict(trained)


def merge(frozen: dict, trained: dict) -> dict:
    return unflatten_dict(flatten_dict(frozen) | flatten_dict(trained))


class TrainState(struct.PyTreeNode):
    """`frozen`, `trained` and `average` each hold params and batch_stats."""

    step: Array
    frozen: dict
    trained: dict
    optimizer: Any
    average: dict  # of `trained`; empty when averaging is off

    @classmethod
    def start(
        cls, model: Model, variables: dict, optimizer: optax.GradientTransformation, averaged: bool
    ) -> "TrainState":
        frozen, trained = split_frozen(model, variables)
        step = jnp.zeros((), jnp.int32)
        return cls(step, frozen, trained, optimizer.init(trained["params"]), trained if averaged else {})

    @property
    def weights(self) -> dict:
        """The variables that predict."""
        return merge(self.frozen, self.average or self.trained)

    def without_weights(self) -> "TrainState":
        return self.replace(frozen={}, average={}, trained=self.trained if self.average else {})

    def with_weights(self, model: Model, weights: dict) -> "TrainState":
        """Undoes `without_weights`."""
        frozen, rest = split_frozen(model, weights)
        return self.replace(frozen=frozen, **{"average" if self.trained else "trained": rest})
