from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chestxai_jax.explain.mincut import minimum_cut, neighbours

OFFSETS = (0, 1), (1, 0), (1, 1), (1, -1)


@settings(max_examples=150)
@given(st.integers(1, 3), st.integers(1, 4), st.sampled_from([2, 8, 40]), st.integers(0, 2**32 - 1))
def test_the_cut_is_the_smallest_of_the_best_masks(height, width, pull, seed):
    random = np.random.default_rng(seed)
    gain = random.integers(-pull, pull + 1, (height, width))
    links = {offset: random.integers(0, 5, gain[neighbours(offset)[0]].shape) for offset in OFFSETS}

    masks = np.array(list(product([False, True], repeat=gain.size))).reshape(-1, height, width)
    energy = -(masks * gain).sum(axis=(1, 2))
    for (down, right), weights in links.items():
        for (row, place), weight in np.ndenumerate(weights):
            column = place + (right < 0)
            energy += weight * (masks[:, row, column] != masks[:, row + down, column + right])

    np.testing.assert_array_equal(minimum_cut(gain, links), masks[energy == energy.min()].all(axis=0))


def test_a_flow_past_int32_is_refused():
    gain = np.tile([2**27, -(2**27)], (20, 1))
    with pytest.raises(OverflowError):
        minimum_cut(gain, {(0, 1): np.full((20, 1), 2**28)})
