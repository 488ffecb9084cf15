"""ImageNet networks, under timm's names."""

from chestxai_jax.backbones.base import Architecture, Backbone
from chestxai_jax.backbones.inception import INCEPTION_V3

ARCHITECTURES: dict[str, Architecture] = {
    "inception_v3": INCEPTION_V3,
}

__all__ = ["ARCHITECTURES", "Architecture", "Backbone"]
