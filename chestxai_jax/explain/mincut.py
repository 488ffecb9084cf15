"""The exact minimum cut of a pixel grid."""

from collections.abc import Mapping

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

Offset = tuple[int, int]  # rows down, columns right
Window = tuple[slice, slice]

_SETTLING_ROUNDS = 4


def neighbours(offset: Offset) -> tuple[Window, Window]:
    """The pixels that have a neighbour at this offset, and those neighbours."""

    def window(rows: int, columns: int) -> Window:
        return slice(max(rows, 0), min(rows, 0) or None), slice(max(columns, 0), min(columns, 0) or None)

    return window(-offset[0], -offset[1]), window(*offset)


def minimum_cut(gain: np.ndarray, links: Mapping[Offset, np.ndarray]) -> np.ndarray:
    """The mask that minimises the weight of the links it cuts, less the gain of the pixels it holds.

    All values are whole numbers. A link's weight is not negative, and is held at the first of its
    `neighbours`. Of several best masks, this gives the smallest.
    """
    gain = gain.astype(np.int32)
    links = {offset: weights.astype(np.int32) for offset, weights in links.items()}
    for _ in range(_SETTLING_ROUNDS):
        _settle(gain, links)
    linked = _link_totals(gain.shape, links) > 0
    mask = gain > 0
    mask[linked] = _source_side(gain, links, linked)
    return mask


def _link_totals(shape: tuple[int, ...], links: Mapping[Offset, np.ndarray]) -> np.ndarray:
    totals = np.zeros(shape, np.int32)
    for offset, weights in links.items():
        for window in neighbours(offset):
            totals[window] += weights
    return totals


def _settle(gain: np.ndarray, links: Mapping[Offset, np.ndarray]) -> None:
    """Unlink, in place, the pixels whose gain outweighs all their links: no neighbour can sway them.

    Each such link becomes a pull on the pixel at its other end, so the best masks stay the same.
    """
    side = np.sign(gain) * (np.abs(gain) > _link_totals(gain.shape, links))
    for offset, weights in links.items():
        here, there = neighbours(offset)
        gain[here] += weights * side[there]
        gain[there] += weights * side[here]
        weights *= (side[here] | side[there]) == 0


def _source_side(gain: np.ndarray, links: Mapping[Offset, np.ndarray], linked: np.ndarray) -> np.ndarray:
    """For each linked pixel, whether the source can still reach it once the flow is at its maximum."""
    gain = gain[linked]
    if np.maximum(gain, 0).sum(dtype=np.int64) > np.iinfo(np.int32).max:
        raise OverflowError("The flow could pass int32, at which SciPy wraps silently.")
    pixels, source, sink = np.arange(len(gain), dtype=np.int32), len(gain), len(gain) + 1
    node = np.zeros(linked.shape, np.int32)
    node[linked] = pixels
    arcs = [(np.where(gain > 0, source, pixels), np.where(gain > 0, pixels, sink), np.abs(gain))]
    for offset, weights in links.items():
        kept = weights > 0
        here, there = (node[window][kept] for window in neighbours(offset))
        arcs += [(here, there, weights[kept]), (there, here, weights[kept])]
    tails, heads, capacities = map(np.concatenate, zip(*arcs, strict=True))
    graph = csr_array((capacities, (tails, heads)), shape=(sink + 1, sink + 1))
    unsaturated = graph > maximum_flow(graph, source, sink).flow
    reached = np.zeros(sink + 1, bool)
    reached[breadth_first_order(unsaturated, source, return_predecessors=False)] = True
    return reached[:source]
