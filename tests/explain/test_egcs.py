import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chestxai_jax.explain.egcs import segment
from chestxai_jax.explain.overlap import overlap_scores
from chestxai_jax.explain.seeds import Seeds, read_mask, read_seeds
from input_pipeline import read_image
from tests.explain.scenes import scene


@pytest.mark.parametrize("shape", [(100, 130), (1500, 1100)])
def test_thin_strokes_find_the_lesion_and_not_its_twin(shape):
    picture, seeds, truth = scene(shape)
    assert overlap_scores(segment(picture, seeds), truth)["dice"] > 0.92


def test_a_faint_picture_is_cut_as_well_as_a_vivid_one():
    picture, seeds, truth = scene((100, 130))
    assert overlap_scores(segment(picture // 6 + 100, seeds), truth)["dice"] > 0.92


@given(
    st.sampled_from([1, 2, 7, 700]),
    st.sampled_from([1, 3, 20]),
    st.sampled_from([1, 256]),
    st.integers(0, 99),
)
def test_seeds_always_keep_their_side(height, width, greys, seed):
    random = np.random.default_rng(seed)
    picture = random.integers(0, greys, (height, width, random.choice([1, 3])), np.uint8)
    strokes = random.integers(0, 5, (height, width))
    mask = segment(picture, Seeds(strokes == 0, strokes == 1))
    assert mask[strokes == 0].all() and not mask[strokes == 1].any()


@pytest.mark.slow
def test_real_slices_reach_a_mean_dice_of_080(shared_data):
    folder, dice = shared_data / "lesions", []
    for file in (folder / "images").iterdir():
        picture = read_image(file, None)
        mask = segment(picture, read_seeds(f"{folder}/seeds/{file.stem}.png", picture.shape))
        dice.append(overlap_scores(mask, read_mask(f"{folder}/masks/{file.stem}.png", picture.shape))["dice"])
    assert np.mean(dice) >= 0.8
