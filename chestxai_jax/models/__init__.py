"""The registry of models, and how a config becomes one."""

from typing import Any

import jax.numpy as jnp
from ml_collections import ConfigDict

from chestxai_jax.backbones.weights import weights_file
from chestxai_jax.models.ab_resnet import AbResnet
from chestxai_jax.models.base import Model, Output
from chestxai_jax.models.daflnet import Daflnet
from chestxai_jax.models.dual_pachi import DualPachi
from chestxai_jax.models.ensemble import Ensemble
from chestxai_jax.models.single import SingleBackbone
from input_pipeline import UserError

MODELS: dict[str, type[Model]] = {
    "dual_pachi": DualPachi,
    "ensemble_attention": Ensemble,
    "ensemble_gsop": Ensemble,
    "daflnet": Daflnet,
    "ab_resnet": AbResnet,
    "backbone": SingleBackbone,
}

__all__ = ["MODELS", "Model", "Output", "build_model", "fetch_weights"]


def build_model(config: ConfigDict, num_classes: int, dtype: str = "float32") -> Model:
    # A module must be hashable, and config.json turns tuples into lists.
    settings: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in config.model.items()
    }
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
