"""The registry of models, and how a config becomes one."""

import jax.numpy as jnp
from ml_collections import ConfigDict

from chestxai_jax.backbones.weights import weights_file
from chestxai_jax.models.base import Model, Output
from chestxai_jax.models.dual_pachi import DualPachi
from input_pipeline import UserError

MODELS: dict[str, type[Model]] = {
    "dual_pachi": DualPachi,
}

__all__ = ["MODELS", "Model", "Output", "build_model", "fetch_weights"]


def build_model(config: ConfigDict, num_classes: int, dtype: str = "float32") -> Model:
    settings = config.model.to_dict()
    name = settings.pop("name")
    if name not in MODELS:
        raise UserError(f"model.name is {name!r}; it must be one of: {', '.join(MODELS)}.")
    del settings["pretrained"], settings["weights"]
    return MODELS[name](num_classes=num_classes, dtype=jnp.dtype(dtype), **settings)


def fetch_weights(config: ConfigDict) -> None:
    """Put the pretrained weights that training will need into the local cache."""
    if config.model.pretrained:
        for backbone in build_model(config, num_classes=2).backbones().values():
            weights_file(backbone.architecture, config.model.weights)
