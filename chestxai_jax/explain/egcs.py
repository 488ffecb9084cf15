"""E-GCS: the mask that minimises a region term plus an edge term, after Boykov and Jolly (2001).

Grey level alone does not tell a lesion from the chest wall, so the region term also weighs texture, and
how much nearer a pixel is to one kind of seed than to the other.
"""

from collections.abc import Iterator
from math import hypot

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from chestxai_jax.explain.mincut import Offset, minimum_cut, neighbours
from chestxai_jax.explain.seeds import Seeds

WORKING_SIDE = 512

# Lengths are in pixels of the working size; grey levels run from 0 to 255.
BLUR = 1.2
TEXTURE_BLUR = 2.0
CLIMB = 1.5  # the length that a path gains for each grey level that it rises or falls
APPEARANCE_WEIGHT = 0.4  # against 1 for nearness
LESION_COST = 0.6  # of each pixel: where the evidence is level, it is background
EDGE_WEIGHT = 0.3

_OFFSETS = (0, 1), (1, 0), (1, 1), (1, -1)
_BINS = 32, 24  # grey level, texture
_UNIT = 64  # the cut takes whole numbers
_SEED_GAIN = 2**20  # more than all of a pixel's links


def segment(picture: np.ndarray, seeds: Seeds) -> np.ndarray:
    """The boolean lesion mask of a uint8 (height, width, channels) picture. Every seed keeps its side."""
    if not (seeds.lesion.any() and seeds.background.any()):
        return np.full(picture.shape[:2], seeds.lesion.any())
    scale = min(1, WORKING_SIDE / max(picture.shape[:2]))
    shape = tuple(max(1, round(scale * side)) for side in picture.shape[:2])
    grey = _full_range(_resized(picture.mean(axis=-1, dtype=np.float32), shape))
    lesion, background = marked = _shrunk(seeds, shape)

    smooth = gaussian_filter(grey, BLUR)
    region = _nearness(smooth, marked) + APPEARANCE_WEIGHT * _appearance(grey, smooth, marked) - LESION_COST
    gain = np.select([lesion & ~background, background & ~lesion], [_SEED_GAIN, -_SEED_GAIN], _UNIT * region)
    links = {offset: np.rint(_UNIT * EDGE_WEIGHT * likeness) for offset, likeness in _likenesses(smooth)}
    mask = _resized(minimum_cut(np.rint(gain), links), picture.shape[:2], Image.Resampling.BILINEAR) > 0.5
    return (mask | seeds.lesion) & ~seeds.background


def _appearance(grey: np.ndarray, smooth: np.ndarray, seeds: Seeds) -> np.ndarray:
    """The log-likelihood ratio, lesion to background, of each pixel's grey level and texture."""
    variance = gaussian_filter(grey**2, TEXTURE_BLUR) - gaussian_filter(grey, TEXTURE_BLUR) ** 2
    texture = np.log(2 + np.sqrt(np.maximum(variance, 0)))
    bins = np.ravel_multi_index([(smooth / 8).astype(int), (5 * texture).astype(int)], _BINS, mode="clip")

    def likelihood(marked: np.ndarray) -> np.ndarray:
        shares = np.bincount(bins[marked], minlength=np.prod(_BINS)) / marked.sum()
        return gaussian_filter(shares.reshape(_BINS), 1).ravel() + 0.05 / shares.size  # nothing is impossible

    return np.log(likelihood(seeds.lesion) / likelihood(seeds.background))[bins]


def _nearness(smooth: np.ndarray, seeds: Seeds) -> np.ndarray:
    """The log ratio of the geodesic distances to the background and to the lesion.

    It varies slowly, so it is found at half the size, in a quarter of the time.
    """
    shape = tuple(-(-side // 2) for side in smooth.shape)
    levels, nodes = _resized(smooth, shape), np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    steps = []
    for offset in _OFFSETS:
        here, there = neighbours(offset)
        length = 2 * hypot(*offset) + CLIMB * np.abs(levels[here] - levels[there])
        steps.append((nodes[here].ravel(), nodes[there].ravel(), length.ravel()))
    tails, heads, lengths = map(np.concatenate, zip(*steps, strict=True))
    graph = csr_array((lengths, (tails, heads)), shape=(nodes.size, nodes.size), dtype=float)
    to_lesion, to_background = (
        2 + dijkstra(graph, directed=False, indices=nodes[marked], min_only=True).reshape(shape)
        for marked in _shrunk(seeds, shape)
    )
    return _resized(np.log(to_background / to_lesion), smooth.shape, Image.Resampling.BILINEAR)


def _likenesses(smooth: np.ndarray) -> Iterator[tuple[Offset, np.ndarray]]:
    """The edge term, exp(-dI² / 2σ²) / distance, with σ² the mean of dI² in that direction."""  # noqa: RUF002
    for offset in _OFFSETS:
        here, there = neighbours(offset)
        squares = (smooth[here] - smooth[there]) ** 2
        mean = float(squares.mean()) if squares.any() else 1
        yield offset, np.exp(-squares / (2 * mean)) / hypot(*offset)


def _full_range(grey: np.ndarray) -> np.ndarray:
    low, high = np.percentile(grey[::2, ::2], [0.5, 99.5]).tolist()
    return np.clip((grey - low) * (255 / max(high - low, 1)), 0, 255)


def _shrunk(seeds: Seeds, shape: tuple[int, ...]) -> Seeds:
    """The thinnest stroke survives, so a pixel may come to hold both kinds."""
    return Seeds(*(_resized(marked, shape) > 0 for marked in seeds))


def _resized(
    values: np.ndarray, shape: tuple[int, ...], method: Image.Resampling = Image.Resampling.BOX
) -> np.ndarray:
    return np.asarray(Image.fromarray(values.astype(np.float32)).resize((shape[1], shape[0]), method))
