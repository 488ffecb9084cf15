"""The ensemble with second-order pooling. Its keys and variants are those of ensemble_attention.py."""

from ml_collections import ConfigDict

from chestxai_jax.configs import ensemble_attention


def get_config(variant: str = "default") -> ConfigDict:
    config = ensemble_attention.get_config(variant)
    config.model.update(name="ensemble_gsop", second_order=True)
    return config
