"""The papers' picture of the transformer's input: an image, its patches, and their position embeddings."""

from itertools import pairwise
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from input_pipeline import atomic_write


def position_similarity(embeddings: np.ndarray) -> np.ndarray:
    """(rows, columns, width) to (rows, columns, rows, columns): the cosine between each two positions."""
    directions = embeddings / np.linalg.norm(embeddings, axis=-1, keepdims=True)
    return np.einsum("ijd,kld->ijkl", directions, directions)


def write_patches(path: Path, pixels: np.ndarray, edges: np.ndarray, embeddings: np.ndarray) -> None:
    """`pixels` is the model's uint8 input, and `edges` are those of its patches."""
    picture = np.broadcast_to(pixels, (*pixels.shape[:2], 3))
    spans = [slice(*span) for span in pairwise(np.rint(edges).astype(int))]
    patches = _tiled(
        [[picture[rows, columns] for columns in spans] for rows in spans], len(pixels) // 64, 255
    )
    similarity = _tiled([list(row) for row in position_similarity(embeddings)[..., None]], 1, np.nan)

    figure = Figure(figsize=(10.5, 3.6), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    left.imshow(picture)
    middle.imshow(patches)
    figure.colorbar(right.imshow(similarity, vmin=-1, vmax=1), label="cosine similarity", shrink=0.85)
    titles = "Model input", f"{len(spans)} x {len(spans)} patches", "Each position against all positions"
    for axes, title in zip((left, middle, right), titles, strict=True):
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    with atomic_write(path) as temporary:
        figure.savefig(temporary, dpi=150)


def _tiled(tiles: list[list[np.ndarray]], gap: int, fill: float) -> np.ndarray:
    border = (0, gap), (0, gap), (0, 0)
    rows = [np.hstack([np.pad(tile, border, constant_values=fill) for tile in row]) for row in tiles]
    return np.vstack(rows)[:-gap, :-gap]
