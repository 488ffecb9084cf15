"""The ensemble with attention. Variants: `paper`, the published recipe; `frozen`, the head alone."""

from ml_collections import ConfigDict

from chestxai_jax.settings import PACHI_RECIPE, default_config, require_choice


def get_config(variant: str = "default") -> ConfigDict:
    require_choice("The variant", variant, "default", "paper", "frozen")
    config = default_config()
    config.model.update(
        name="ensemble_attention",
        networks=("densenet201", "vgg16", "inception_v3"),
        width=256,  # of the 1x1 convolution behind the concatenation
        second_order=False,
        transformer=True,
        padding=5,  # zeros below and to the right of the map, ahead of the transformer
        window=0,  # in tokens; 0 is global attention
        dropout=0.01,
        freeze="",  # all, or NETWORK:STAGE,...
        remat=False,  # recompute activations in the backward pass, to save memory
    )
    # VGG16 has no normalisation, so it needs a low rate.
    config.train.update(learning_rate=3e-4, pretrained_rate=0.3)
    if variant == "frozen":
        config.model.freeze = "all"
    if variant == "paper":
        config.update_from_flattened_dict(PACHI_RECIPE)
        config.train.label_smoothing = 0.0
        config.model.window = 2
    return config
