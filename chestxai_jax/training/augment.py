"""Augmentation on the device. Each image has a key of its own."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.ndimage import map_coordinates

from chestxai_jax.settings import AugmentConfig


def augment(config: AugmentConfig, images: Array, keys: Array) -> Array:
    """Square (B, S, S, C) images in [0, 1], to the same."""

    def one(image: Array, key: Array) -> Array:
        warp_key, light_key = jax.random.split(key)
        return _relight(config, _warp(config, image, warp_key), light_key)

    # Without the barrier XLA resamples the picture again for each use of a pixel.
    return jax.lax.optimization_barrier(jax.vmap(one)(images, keys))


def _warp(config: AugmentConfig, image: Array, key: Array) -> Array:
    """All of the geometry as one bilinear resampling, with the edge repeated outside."""
    draws = jax.random.uniform(key, (7,))
    zoom, shift, angle = jnp.split(2 * draws[:5] - 1, [2, 4])
    angle = jnp.deg2rad(config.rotation * angle + 90 * (draws[5] < config.quarter_turn))
    size = image.shape[0]
    centre = (size - 1) / 2
    y, x = (jnp.indices((size, size)) - centre) * (1 + config.zoom * zoom)[:, None, None]
    x = jnp.where(draws[6] < config.flip, -x, x)
    top, left = centre + config.shift * size * shift
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    source = [top + cos * y - sin * x, left + sin * y + cos * x]
    return jax.vmap(lambda plane: map_coordinates(plane, source, order=1, mode="nearest"), -1, -1)(image)


def _relight(config: AugmentConfig, image: Array, key: Array) -> Array:
    draw_key, noise_key = jax.random.split(key)
    contrast, brightness, gamma, noise = jax.random.uniform(draw_key, (4,), minval=-1)
    if config.gamma != 1:
        image = jnp.where(gamma > 0, image**config.gamma, image)
    image = 0.5 + (image - 0.5) * (1 + config.contrast * contrast) + config.brightness * brightness
    if config.noise:
        image += (noise > 0) * config.noise * jax.random.normal(noise_key, (*image.shape[:2], 1))
    return jnp.clip(image, 0, 1)
