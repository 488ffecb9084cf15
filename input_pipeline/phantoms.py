"""Generated chest-like pictures, for the demo and the tests. They are synthetic and show no disease.

Only the texture of patches inside the lungs tells the class. The patches add no brightness on average,
and exposure, build and haze vary at random, so borders and thumbnails give nothing away.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = ("Clear", "Nodular", "Streaky")


@dataclass(frozen=True)
class Phantom:
    image: np.ndarray  # uint8 (size, size)
    lungs: np.ndarray  # bool (size, size)
    lesions: np.ndarray  # bool (size, size): the patches; none in a Clear phantom


def make_phantom(label: str, size: int, random: np.random.Generator, corner_mark: bool = False) -> Phantom:
    """`corner_mark` plants a shortcut: a white square in a corner that depends on the class."""
    axis = np.linspace(-1, 1, size, dtype=np.float32)
    x = (axis[None, :] - random.uniform(-0.05, 0.05)) * random.uniform(0.94, 1.08)
    y = (axis[:, None] - random.uniform(-0.05, 0.05)) * random.uniform(0.94, 1.08)

    def ellipse(centre_x: float, centre_y: float, half_width: float, half_height: float) -> np.ndarray:
        """1 inside and 0 outside, with a soft edge."""
        radius = np.hypot((x - centre_x) / half_width, (y - centre_y) / half_height)
        return np.clip((1 - radius) * 8 + 0.5, 0, 1)

    def haze(cells: int) -> np.ndarray:
        coarse = Image.fromarray(random.standard_normal((cells, cells), dtype=np.float32))
        return np.asarray(coarse.resize((size, size), Image.Resampling.BICUBIC))

    heart = ellipse(0.1, 0.36, random.uniform(0.2, 0.28), 0.26)
    lungs = sum(ellipse(side * 0.39, -0.04, 0.3, random.uniform(0.56, 0.64)) for side in (-1, 1)) * (
        1 - heart
    )
    ribs = np.sin((y - 0.45 * x**2) * random.uniform(20, 26) + random.uniform(0, 2 * np.pi))
    image = 0.12 + 0.48 * ellipse(0, 0.15, 0.88, 1.15) + 0.08 * heart + lungs * (0.03 * ribs - 0.28)
    image += 0.03 * haze(6) + 0.025 * haze(40)

    left, right = (
        ellipse(side * random.uniform(0.35, 0.43), random.uniform(-0.25, 0.1), 0.25, 0.38) for side in (-1, 1)
    )
    lesions = (left + right > 0.5) & (lungs > 0.9) & (label != "Clear")
    if lesions.any():
        texture = _texture(label, x, y, random)[lesions]
        image[lesions] += random.uniform(0.36, 0.46) * (texture - texture.mean())

    image = image * random.uniform(0.85, 1.15) + random.uniform(-0.04, 0.08)
    image += 0.008 * random.standard_normal((size, size), dtype=np.float32)
    if corner_mark:
        near, far = slice(size // 50, size // 8), slice(-(size // 8), size - size // 50)
        image[[(near, near), (near, far), (far, near)][CLASSES.index(label)]] = 1
    return Phantom(np.rint(255 * np.clip(image, 0, 1)).astype(np.uint8), lungs > 0.5, lesions)


def _texture(label: str, x: np.ndarray, y: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """From 0 to 1: round spots, or thin upright streaks."""
    angle, frequency = random.uniform(-0.3, 0.3), random.uniform(36, 44)
    phases = random.uniform(0, 2 * np.pi, 2).tolist()
    across, along = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    if label == "Streaky":
        return np.clip(1.5 * np.sin(1.5 * frequency * across + phases[0]), 0, 1)
    return np.clip(np.sin(frequency * across + phases[0]) + np.sin(frequency * along + phases[1]) - 0.5, 0, 1)


def write_phantoms(
    folder: str | Path, per_class: int, size: int, seed: int, corner_mark: bool = False, masks: bool = False
) -> Path:
    """Write class folders. With `masks`, each holds `images`, `lung masks` and `lesion masks`."""
    for number, label in enumerate(CLASSES):
        for index in range(per_class):
            phantom = make_phantom(label, size, np.random.default_rng([seed, number, index]), corner_mark)
            layers = {"images": phantom.image, "lung masks": phantom.lungs, "lesion masks": phantom.lesions}
            for subfolder, layer in (layers if masks else {"": phantom.image}).items():
                path = Path(folder, label, subfolder, f"{label}-{index:04d}.png")
                path.parent.mkdir(parents=True, exist_ok=True)
                # Uncompressed, so that not even a file's length follows its class.
                Image.fromarray(layer).save(path, compress_level=0)
    return Path(folder)
