"""One ImageNet network under a linear head. The variant names it, as in `backbone.py:densenet121`."""

from ml_collections import ConfigDict

from chestxai_jax.backbones import ARCHITECTURES
from chestxai_jax.settings import default_config, require_choice


def get_config(variant: str = "resnet18") -> ConfigDict:
    require_choice("The variant", variant, *ARCHITECTURES)
    config = default_config()
    config.model.update(
        name="backbone",
        network=variant,
        dropout=0.0,
        freeze="",  # all, or the last frozen stage
        remat=False,  # recompute activations in the backward pass, to save memory
    )
    if variant == "vgg16":  # It has no normalisation, so it needs a low rate.
        config.train.pretrained_rate = 0.1
    return config
