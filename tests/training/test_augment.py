from dataclasses import replace

import jax
import numpy as np
import pytest

from chestxai_jax.settings import AugmentConfig
from chestxai_jax.training.augment import augment

NONE = AugmentConfig(zoom=0, rotation=0, shift=0, flip=0, contrast=0, brightness=0)
IMAGES = np.random.default_rng(0).uniform(0.3, 0.7, (64, 21, 21, 3)).astype(np.float32)


def augmented(images=IMAGES, **changes):
    keys = jax.random.split(jax.random.key(0), len(images))
    return np.asarray(jax.jit(augment, static_argnums=0)(replace(NONE, **changes), images, keys))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({}, IMAGES), ({"flip": 1}, IMAGES[:, :, ::-1]), ({"quarter_turn": 1}, np.rot90(IMAGES, -1, (1, 2)))],
)
def test_exact_moves(changes, expected):
    np.testing.assert_allclose(augmented(**changes), expected, atol=1e-5)


def test_zoom_rotation_and_shift_span_their_stated_ranges():
    """Ramps that hold their own coordinates show where each pixel came from."""
    ramps = np.broadcast_to(np.indices((21, 21)).transpose(1, 2, 0) / 20, (400, 21, 21, 2))

    def sources(**changes):
        warped = 20 * augmented(ramps, **changes) - 10
        return warped[:, 10, 10], warped[:, 10, 11] - warped[:, 10, 10]

    across = sources(rotation=30)[1]
    for values, low, high in [
        (sources(zoom=0.2)[1][:, 1], 0.8, 1.2),
        (np.degrees(np.arctan2(across[:, 0], across[:, 1])), -30, 30),
        (sources(shift=0.1)[0] / 21, -0.1, 0.1),
    ]:
        assert (values.min(), values.max()) == pytest.approx((low, high), abs=0.02 * (high - low))


def test_gamma_and_noise_touch_about_half_of_the_images():
    darkened, noise = augmented(gamma=1.5), augmented(noise=0.05) - IMAGES
    changed = np.abs(darkened - IMAGES).max(axis=(1, 2, 3)) > 1e-3
    np.testing.assert_allclose(darkened[changed], IMAGES[changed] ** 1.5, atol=1e-5)
    noisy = noise.std(axis=(1, 2, 3)) > 1e-3
    assert noise[noisy].std() == pytest.approx(0.05, rel=0.05)
    assert 20 < changed.sum() < 44 and 20 < noisy.sum() < 44


def test_strong_lighting_stays_in_range():
    result = augmented(brightness=1, contrast=1)
    assert (result.min(), result.max()) == (0, 1)
