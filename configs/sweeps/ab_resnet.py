"""AB-ResNet's grid of input sizes, batch sizes and rates."""

from chestxai_jax.sweeps.plan import Sweep, grid


def get_sweep() -> Sweep:
    axes: dict[str, list[float]] = {
        "data.image_size": [128, 256],
        "train.batch_size": [4, 8, 16, 32],
        "train.learning_rate": [1e-2, 1e-3, 1e-4],
    }
    return Sweep(grid("ab_resnet:paper", axes))
