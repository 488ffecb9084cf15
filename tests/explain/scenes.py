"""A noisy oval lesion, with a decoy of the same grey and a stroke or two for each side."""

import numpy as np

from chestxai_jax.explain.seeds import Seeds


def scene(shape, seed=0):
    """The uint8 (height, width, 1) picture, its seeds, and the true mask."""
    y, x = np.linspace(0, 1, shape[0])[:, None], np.linspace(0, 1, shape[1])
    truth = np.hypot((y - 0.4) / 0.25, (x - 0.35) / 0.18) < 1
    decoy = np.hypot(y - 0.7, x - 0.82) < 0.1
    picture = 70 + 60 * (truth | decoy) + np.random.default_rng(seed).normal(0, 15, shape)
    lesion, background = np.zeros((2, *shape), bool)
    lesion[int(0.4 * shape[0])] = np.abs(x - 0.35) < 0.1
    background[int(0.7 * shape[0])] = True
    background[:, int(0.08 * shape[1])] = background[:, int(0.65 * shape[1])] = True
    return picture.clip(0, 255).astype(np.uint8)[..., None], Seeds(lesion, background), truth
