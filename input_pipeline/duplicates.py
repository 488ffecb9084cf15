"""Recognising a picture after it has been resized, re-compressed or saved in another format.

All chests share their coarsest shapes, so the usual 64-bit perceptual hash joins different patients.
A fingerprint here is the signs of 1,024 DCT coefficients, most of which describe ribs and vessels.
"""

import hashlib
from collections.abc import Iterable

import numpy as np
from PIL import Image

_THUMBNAIL = 64
_FREQUENCIES = 32
FINGERPRINT_BYTES = _FREQUENCIES**2 // 8
MAX_DISTANCE = 200  # differing bits between copies; benchmarks/near_duplicates.py measures both errors

_BASIS = np.sqrt(2 / _THUMBNAIL) * np.cos(
    np.pi * np.arange(1, _FREQUENCIES + 1)[:, None] * (np.arange(_THUMBNAIL) + 0.5) / _THUMBNAIL
)
_LOW_TO_HIGH = np.argsort(np.hypot(*np.indices((_FREQUENCIES, _FREQUENCIES))), axis=None, kind="stable")

_ORDERINGS = 48
_STEADY_BYTES = 48  # the lower frequencies, which re-saving disturbs least
_NEIGHBOURS = 3


def fingerprint(picture: Image.Image) -> bytes:
    grey = picture if picture.mode == "L" else picture.convert("L")
    thumbnail = grey.resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BILINEAR, reducing_gap=4)
    coefficients = (_BASIS @ np.asarray(thumbnail) @ _BASIS.T).ravel()[_LOW_TO_HIGH]
    if np.mean(np.abs(coefficients) < 1e-6) > 0.25:
        # Ramps and symmetric shapes leave too few signs to tell them apart: match equal ones only.
        return hashlib.shake_128(thumbnail.tobytes()).digest(FINGERPRINT_BYTES)
    return np.packbits(coefficients > 0).tobytes()


def duplicate_groups(fingerprints: np.ndarray) -> np.ndarray:
    """A number for each row, shared by copies of one picture.

    Comparing all pairs would take quadratic time. Instead the rows are sorted many times, each time by
    another choice of eight bytes, and compared with their next few: copies soon land side by side.
    """
    words = np.ascontiguousarray(fingerprints).view(np.uint64)
    random = np.random.default_rng(0)
    groups = np.arange(len(words))
    for _ in range(_ORDERINGS):
        chosen = random.choice(_STEADY_BYTES, 8, replace=False)
        keys = np.ascontiguousarray(fingerprints[:, chosen]).view(">u8").ravel().astype(np.uint64)
        order = np.argsort(keys, kind="stable")
        ordered = words[order]
        links = []
        for step in range(1, _NEIGHBOURS + 1):
            distances = np.bitwise_count(ordered[step:] ^ ordered[:-step]).sum(axis=1, dtype=np.uint16)
            close = np.flatnonzero(distances <= MAX_DISTANCE)
            links.append(groups[np.stack([order[close], order[close + step]])])
        first, second = np.concatenate(links, axis=1)
        if (first != second).any():
            groups = _components(len(words), first, second)[groups]
    return groups


def joined_groups(keys: Iterable[np.ndarray]) -> np.ndarray:
    """A number for each row, shared by rows that have any key in common, directly or through others.

    Each key is a number for each row; a negative one joins nothing.
    """
    firsts, seconds = [], []
    for key in keys:
        order = np.argsort(key, kind="stable")
        same = np.flatnonzero((key[order[1:]] == key[order[:-1]]) & (key[order[1:]] >= 0))
        firsts.append(order[same])
        seconds.append(order[same + 1])
    return _components(len(order), np.concatenate(firsts), np.concatenate(seconds))


def _components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return connected_components(graph, directed=False)[1]
