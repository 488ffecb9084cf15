"""AB-ResNet. Variants: `paper`, the published recipe."""

from ml_collections import ConfigDict

from chestxai_jax.settings import default_config, require_choice


def get_config(variant: str = "default") -> ConfigDict:
    require_choice("The variant", variant, "default", "paper")
    config = default_config()
    config.model.update(
        name="ab_resnet",
        pretrained=False,  # it has no ImageNet weights
        width=32,  # of the first convolution; each of the other two doubles it
        first_stride=4,
        stride=2,  # of the other two
        squeeze_excite=True,
        attention=True,
        dilation=4,  # of the attention's 3x3 convolutions
        dropout=0.0,
    )
    config.data.image_size = 128
    config.train.update(epochs=30, learning_rate=3e-3)
    if variant == "paper":
        config.data.update(image_size=256, val_fraction=0.15, test_fraction=0.15)
        config.train.update(
            epochs=200,
            batch_size=16,
            optimizer="adam",
            learning_rate=1e-3,
            schedule="constant",
            clip_norm=0.0,
            label_smoothing=0.0,
            monitor="val_accuracy",
        )
        config.augment.update(zoom=0.0, rotation=0.0, shift=0.0, flip=0.0, contrast=0.0, brightness=0.0)
    return config
