"""sRGB to CIE-LAB under D65, the 2-degree observer."""

import jax.numpy as jnp
import numpy as np
from jax import Array

_XYZ_FROM_RGB = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
# Dividing by the matrix's own white point makes a = b = 0 for every grey.
_RELATIVE_XYZ_FROM_RGB = (_XYZ_FROM_RGB / _XYZ_FROM_RGB.sum(axis=1, keepdims=True)).astype(np.float32)
_KNEE = 6 / 29


def _power(x: Array, exponent: float, floor: float) -> Array:
    # The floor keeps the unused side of a `where` finite; exp and log vectorise on the CPU and pow does not.
    return jnp.exp(exponent * jnp.log(jnp.maximum(x, floor)))


def _linear_light(srgb: Array) -> Array:
    return jnp.where(srgb > 0.04045, _power((srgb + 0.055) / 1.055, 2.4, 0.04), srgb / 12.92)


def _compress(ratio: Array) -> Array:
    return jnp.where(ratio > _KNEE**3, _power(ratio, 1 / 3, _KNEE**3), ratio / (3 * _KNEE**2) + 4 / 29)


def to_lab(images: Array) -> tuple[Array, Array]:
    """L (0 to 100) and AB of images in [0, 1], with one channel or three.

    Grey images all have the same AB, zero, so theirs comes back as a batch of one.
    """
    light = _linear_light(images)
    if images.shape[-1] == 1:
        return 116 * _compress(light) - 16, jnp.zeros((1, *images.shape[1:-1], 2), images.dtype)
    x, y, z = jnp.split(_compress(jnp.matmul(light, _RELATIVE_XYZ_FROM_RGB.T, precision="highest")), 3, -1)
    return 116 * y - 16, jnp.concatenate([500 * (x - y), 200 * (y - z)], axis=-1)
