"""What timm and our backbones are both given, when their outputs are compared. Needs NumPy alone."""

import zlib
from pathlib import Path

import numpy as np

REFERENCES = Path(__file__).parent / "references"
# These are compared on generated weights, so that their check needs no download.
GENERATED = "densenet169", "efficientnet_b7", "xception"


def picture():
    """Coloured waves under noise. Padding rules differ on the even height and the odd width."""
    rng = np.random.RandomState(0)
    rows, columns = np.indices((160, 129))[..., None]
    waves = np.sin(rows / [5, 11, 23]) * np.cos(columns / [17, 7, 13])
    return (0.5 + 0.35 * waves + rng.uniform(-0.15, 0.15, waves.shape)).astype(np.float32)


def generated_tensor(name, shape):
    """Depends on the name alone, in every version of NumPy."""
    values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape).astype(np.float32)
    if len(shape) > 1:
        # At 5, EfficientNetB7 forgets the picture; at He's 6, it amplifies rounding errors without bound.
        return values * np.float32(np.sqrt(5.4 / np.prod(shape[1:])))
    return 1 + values / 4 if name.endswith(("weight", "running_var")) else values / 20


def sample(feature_map):
    """The 512 values of a feature map that are stored."""
    return feature_map.ravel()[np.random.RandomState(0).permutation(feature_map.size)[:512]]
