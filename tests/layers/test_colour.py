import jax
import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import arrays
from skimage.color import rgb2lab

from chestxai_jax.layers.colour import to_lab


@given(arrays(np.uint8, (2, 4, 4, 3)))
def test_lab_matches_scikit_image(pixels):
    images = pixels.astype(np.float32) / 255
    np.testing.assert_allclose(np.concatenate(to_lab(images), axis=-1), rgb2lab(images), atol=0.02)


def test_grey_has_the_lightness_of_its_colour_copy_and_no_chroma():
    grey = np.linspace(0, 1, 256, dtype=np.float32).reshape(4, 8, 8, 1)
    lightness, chroma = to_lab(grey)
    np.testing.assert_allclose(lightness, rgb2lab(grey.repeat(3, -1))[..., :1], atol=1e-3)
    np.testing.assert_array_equal(chroma, np.zeros((1, 8, 8, 2)))
    np.testing.assert_allclose(to_lab(grey.repeat(3, -1))[1], 0, atol=1e-3)


def test_black_has_a_finite_gradient():
    gradient = jax.grad(lambda x: sum(part.sum() for part in to_lab(x)))(np.zeros((1, 2, 2, 3), np.float32))
    assert np.isfinite(gradient).all()
