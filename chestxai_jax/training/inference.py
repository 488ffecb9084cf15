"""Probabilities for any number of images, from one compiled shape."""

from typing import Any, Protocol

import numpy as np
from jax import Array, lax

from chestxai_jax.layers.placement import BATCH_AXIS, on_cpu
from chestxai_jax.models import Model
from chestxai_jax.training.augment import to_unit_range
from chestxai_jax.training.devices import Devices


class Rows(Protocol):
    def __getitem__(self, rows: np.ndarray, /) -> Any: ...


class Inference:
    """Each device always sees the same batch shape, so results do not depend on how many there are."""

    def __init__(self, model: Model, devices: Devices) -> None:
        def forward(variables: dict, pixels: Array) -> Array:
            output = model.apply(variables, to_unit_range(pixels))
            return lax.all_gather(output.probabilities(), BATCH_AXIS, tiled=True)

        self.batch_size = devices.count * (8 if on_cpu() else 64)
        self._num_classes = model.num_classes
        self._devices = devices
        self._forward = devices.spread(forward)

    def __call__(self, variables: dict, pixels: Rows, rows: np.ndarray) -> np.ndarray:
        # The last row fills the last batch, and its repeats are cut off again below.
        padded = np.concatenate([rows, rows[-1:].repeat(-len(rows) % self.batch_size)])
        parts = [np.empty((0, self._num_classes))]
        for batch in padded.reshape(-1, self.batch_size):
            parts.append(
                self._forward(variables, self._devices.split(pixels[self._devices.local_rows(batch)]))
            )
            # Waiting for the batch before keeps the device busy, and no more than two batches on it.
            parts[-2] = np.asarray(parts[-2])
        return np.concatenate(parts)[: len(rows)]
