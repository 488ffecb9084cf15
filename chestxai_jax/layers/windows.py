"""Sliding-window geometry shared by convolution and pooling."""

import jax.numpy as jnp
from jax import Array, lax

Padding = str | int | tuple[int, int]
Pairs = tuple[tuple[int, int], ...]


def pair(value: int | tuple[int, int]) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else value


def explicit_padding(x: Array, size: tuple[int, int], stride: int, padding: Padding) -> Pairs:
    """Pixels before and after, for height and width."""
    if isinstance(padding, str):
        return tuple(lax.padtype_to_pads(x.shape[1:3], size, (stride, stride), padding))
    return tuple((side, side) for side in pair(padding))


def pad(x: Array, padding: Pairs, value: float = 0) -> Array:
    return lax.pad(x, jnp.array(value, x.dtype), [(0, 0, 0), *((*sides, 0) for sides in padding), (0, 0, 0)])


def window_offsets(x: Array, size: tuple[int, ...], stride: int = 1) -> list[Array]:
    """For each offset within a window, row by row, that pixel of every window."""
    height, width = x.shape[1] - size[0] + 1, x.shape[2] - size[1] + 1
    return [
        lax.slice(x, (0, i, j, 0), (len(x), i + height, j + width, x.shape[3]), (1, stride, stride, 1))
        for i in range(size[0])
        for j in range(size[1])
    ]
