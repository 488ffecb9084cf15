"""Max and average pooling. On the CPU, shifted slices are far faster than XLA's window operations."""

from functools import reduce

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from chestxai_jax.layers.placement import on_cpu
from chestxai_jax.layers.windows import Padding, explicit_padding, pad, window_offsets


def max_pool(x: Array, size: int = 3, stride: int = 2, padding: Padding = "VALID") -> Array:
    pads = explicit_padding(x, (size, size), stride, padding)
    if on_cpu():
        return _max_pool(pad(x, pads, -jnp.inf), size, stride)
    return nn.max_pool(x, (size, size), (stride, stride), pads)


def box_blur(x: Array) -> Array:
    """The mean of each 3x3 neighbourhood, with zeros counted outside the picture."""
    return _box_blur(x) if on_cpu() else nn.avg_pool(x, (3, 3), padding="SAME")


def box_blur_inside(x: Array) -> Array:
    """The mean of the part of each 3x3 neighbourhood that lies inside the picture."""
    rows, columns = (np.convolve(np.ones(side), np.ones(3))[1:-1] for side in x.shape[1:3])
    return (box_blur(x) * (9 / np.outer(rows, columns)[..., None])).astype(x.dtype)


def average_pool(x: Array) -> Array:
    """The mean of each 2x2 cell. An odd last row or column is dropped."""
    rows, columns = x.shape[1] // 2, x.shape[2] // 2
    cells = x[:, : 2 * rows, : 2 * columns].reshape(len(x), rows, 2, columns, 2, -1)
    return jnp.mean(cells, axis=(2, 4))


@jax.custom_vjp
def _box_blur(x: Array) -> Array:
    neighbours = window_offsets(pad(x, ((1, 1), (1, 1))), (3, 3))
    return (reduce(jnp.add, (pixel.astype(jnp.float32) for pixel in neighbours)) / 9).astype(x.dtype)


# The blur is a symmetric linear map, so it is its own gradient.
_box_blur.defvjp(lambda x: (_box_blur(x), None), lambda _, dy: (_box_blur(dy),))


def _window_max(x: Array, size: int, stride: int) -> Array:
    # In bfloat16, XLA would round after every comparison.
    pixels = (pixel.astype(jnp.float32) for pixel in window_offsets(x, (size, size), stride))
    return reduce(jnp.maximum, pixels).astype(x.dtype)


def _max_forward(x: Array, size: int, stride: int) -> tuple[Array, tuple[Array, Array]]:
    y = _window_max(x, size, stride)
    return y, (x, y)


def _max_backward(size: int, stride: int, saved: tuple[Array, Array], dy: Array) -> tuple[Array]:
    x, y = saved
    # Ties go to the first pixel of the window, as in XLA's own gradient.
    winner = jnp.zeros(y.shape, jnp.int8)
    for offset, pixel in reversed(list(enumerate(window_offsets(x, (size, size), stride)))):
        winner = jnp.where(pixel == y, jnp.int8(offset), winner)
    winner, dy = lax.optimization_barrier((winner, dy))

    # Cut x into stride x stride cells. Each place in a cell hears from a fixed few windows.
    rows, columns = (-(-side // stride) for side in x.shape[1:3])

    def from_offset(i: int, j: int) -> Array:
        down, right = i // stride, j // stride
        shift = (down, rows - y.shape[1] - down), (right, columns - y.shape[2] - right)
        return pad(jnp.where(winner == i * size + j, dy, 0), shift)

    def at_place(i: int, j: int) -> Array:
        return reduce(
            jnp.add, (from_offset(a, b) for a in range(i, size, stride) for b in range(j, size, stride))
        )

    cells = jnp.stack([jnp.stack([at_place(i, j) for j in range(stride)], 3) for i in range(stride)], 2)
    return (cells.reshape(len(x), rows * stride, columns * stride, -1)[:, : x.shape[1], : x.shape[2]],)


_max_pool = jax.custom_vjp(_window_max, nondiff_argnums=(1, 2))
_max_pool.defvjp(_max_forward, _max_backward)
