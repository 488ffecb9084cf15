"""The GSoP ensemble's experiments, under the variants of ensemble_attention.py."""

from chestxai_jax.configs.sweeps import ensemble_attention
from chestxai_jax.sweeps.plan import Sweep


def get_sweep(variant: str = "grid") -> Sweep:
    return ensemble_attention.get_sweep(variant, "ensemble_gsop:paper")
