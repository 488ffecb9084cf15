import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax

from chestxai_jax.explain import heat

RANDOM = np.random.default_rng(0)


def test_rollout_is_the_product_of_the_blocks_with_their_residuals():
    first, second = softmax(3 * RANDOM.normal(size=(2, 1, 4, 9, 9)), axis=-1)
    product = (second[0].mean(0) + np.eye(9)) @ (first[0].mean(0) + np.eye(9)) / 4
    np.testing.assert_allclose(heat.attention_rollout([first, second])[0], product.mean(0), rtol=1e-5)


def test_a_map_that_tiles_the_image_is_enlarged_as_pillow_does():
    grid = RANDOM.random((4, 4), np.float32)
    expected = Image.fromarray(grid).resize((100, 100), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(
        heat.enlarge(grid[None], heat.cell_edges(4, 32, 100), 100)[0], expected, atol=1e-6
    )


def test_a_trimmed_map_keeps_its_stride():
    assert heat.cell_edges(5, 32, 224).tolist() == [32, 64, 96, 128, 160, 192]


@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
@pytest.mark.parametrize(("grid", "supported"), [([[-3, 2], [-1, 1]], True), ([[-9, -1], [-9, -5]], False)])
def test_evidence_spans_the_range_at_any_scale(grid, supported, scale):
    grids = [scale * np.array([grid], np.float32)]
    found, any_support = heat.evidence(grids, [heat.cell_edges(2, 1, 2)], 2)
    np.testing.assert_allclose(found[0], [[0, 1], [0, 0.5]], atol=1e-6)
    assert any_support.tolist() == [supported]


@pytest.mark.parametrize("value", [0, 3, np.nan, np.inf])
def test_a_map_with_nothing_to_show_is_zero(value):
    found, _ = heat.evidence([np.full((1, 2, 2), value, np.float32)], [heat.cell_edges(2, 4, 8)], 8)
    np.testing.assert_array_equal(found, np.zeros((1, 8, 8)))
