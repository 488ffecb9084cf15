"""Train, evaluate and explain published chest-imaging models in JAX."""

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chestxai_jax.predictor import Predictor

__version__ = "0.1.0"


def load(run: str | PathLike[str]) -> "Predictor":
    """The best epoch's model from a run folder: `load(run).predict(paths)` gives the predictions table."""
    from chestxai_jax.predictor import Predictor  # JAX is imported only by what needs it

    return Predictor(run)
