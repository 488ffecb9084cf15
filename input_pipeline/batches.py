"""Which rows form each training batch: a pure function of the seed and the step."""

from collections.abc import Callable
from typing import TypeVar

import grain
import numpy as np

Batch = TypeVar("Batch")


def oversample(rows: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """Repeat the rows of each class, as evenly as can be, until it is as large as the largest."""
    random = np.random.default_rng(seed)
    by_class = [rows[labels[rows] == label] for label in np.unique(labels[rows])]
    largest = max(map(len, by_class))
    return np.concatenate([np.resize(random.permutation(members), largest) for members in by_class])


def batch_rows(rows: np.ndarray, batch_size: int, seed: int, steps: int) -> grain.MapDataset:
    """Element `step` holds that step's global batch of rows.

    One shuffled pass follows another without a gap, so no batch is short and no row is dropped.
    """
    # Not shuffle(seed): Grain adds the pass to that number, so seed 1 would replay seed 0 a pass later.
    stream = grain.MapDataset.source(rows.tolist()).seed(seed).shuffle().repeat()
    return stream[: steps * batch_size].batch(batch_size, batch_fn=np.array)


def prefetch(
    batches: grain.MapDataset, gather: Callable[[int, np.ndarray], Batch], start: int
) -> grain.DatasetIterator:
    """`gather(step, rows)` for each step from `start` on, made ahead of need. Close it when done."""
    options = grain.ReadOptions(num_threads=2, prefetch_buffer_size=4)
    return iter(batches.map_with_index(gather)[start:].to_iter_dataset(options))
