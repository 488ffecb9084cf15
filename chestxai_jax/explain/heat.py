"""The arithmetic of heat maps. Activations and gradients are float32 (B, H, W, C); grids are (B, H, W)."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

_SPACE = 1, 2


def grad_cam(activations: Array, gradients: Array) -> Array:
    """Selvaraju et al. 2017, eq. 1 and 2, short of the ReLU."""
    return jnp.sum(activations * gradients.mean(_SPACE, keepdims=True), axis=-1)


def grad_cam_plus_plus(activations: Array, gradients: Array) -> Array:
    """Chattopadhay et al. 2018, eq. 19, with pytorch-grad-cam's epsilon; short of the ReLU."""
    gradients = jnp.maximum(gradients, 0)
    # The equation presumes rectified activations. A negative sum could bring its denominator to zero.
    total = jnp.maximum(activations.sum(_SPACE, keepdims=True), 0)
    alpha = gradients**2 / (2 * gradients**2 + total * gradients**3 + 1e-6)
    return jnp.sum(activations * jnp.sum(alpha * gradients, _SPACE, keepdims=True), axis=-1)


def attention_rollout(blocks: Sequence[Array]) -> Array:
    """Abnar and Zuidema 2020: each input token's share, (B, T), in the mean of the output tokens.

    `blocks` are the (B, heads, T, T) attention weights, first block first.
    """
    batch, _, tokens, _ = blocks[0].shape
    share = jnp.full((batch, tokens), 1 / tokens)
    for weights in reversed(blocks):
        attended = jnp.einsum("bq,bqk->bk", share, weights.astype(jnp.float32).mean(axis=1))
        share = (share + attended) / 2  # half passes by the residual connection
    return share


def cell_edges(cells: int, stride: int, size: int) -> np.ndarray:
    """Where a feature map's cells begin and end in the input, in pixels.

    Unpadded convolutions, as in Inception, trim the borders, so their map spans only the middle.
    """
    margin = max(size - cells * stride, 0) / 2
    return np.linspace(margin, size - margin, cells + 1)


def enlarge(grid: Array, edges: np.ndarray, size: int) -> Array:
    """Bilinear between the cells' centres, and level beyond the outermost: (B, size, size)."""
    centres = (edges[:-1] + edges[1:]) / 2
    weights = np.stack([np.interp(np.arange(size) + 0.5, centres, cell) for cell in np.eye(len(centres))])
    return jnp.einsum("bij,iy,jx->byx", grid, weights, weights)


def unit_range(maps: Array) -> Array:
    """Each map from 0 to 1, however faint. A level one, or one that is not finite, becomes all 0."""
    low, high = maps.min(_SPACE, keepdims=True), maps.max(_SPACE, keepdims=True)
    varies = high - low > 1e-6 * jnp.abs(high)  # by more than rounding
    return jnp.where(varies, jnp.clip((maps - low) / (high - low), 0, 1), 0)


def evidence(grids: Sequence[Array], edges: Sequence[np.ndarray], size: int) -> tuple[Array, Array]:
    """Signed grids as one map of what speaks for the class, and whether anything does.

    A class can win by what an image lacks. The ReLU then leaves nothing, so the map is drawn without it.
    """
    supported = jnp.stack([grid.max(_SPACE) > 0 for grid in grids]).any(axis=0)
    floor = jnp.where(supported, 0, -jnp.inf)[:, None, None]
    # A cell's value is its part of the logit, which a larger cell spreads over more pixels.
    densities = (
        enlarge(jnp.maximum(grid, floor), own, size) / (own[1] - own[0]) ** 2
        for grid, own in zip(grids, edges, strict=True)
    )
    return unit_range(jnp.stack(list(densities)).sum(axis=0)), supported
