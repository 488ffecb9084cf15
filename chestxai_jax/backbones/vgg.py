"""VGG16 (Simonyan and Zisserman 2015), through its last pooling."""

from functools import partial

import flax.linen as nn
from jax import Array

from chestxai_jax.backbones.base import Architecture
from chestxai_jax.layers.convolution import Conv
from chestxai_jax.layers.pooling import max_pool


def _block(x: Array, train: bool, width: int, layers: tuple[int, ...]) -> Array:
    """`layers` are the convolutions' places in timm's list, which counts ReLUs and poolings too."""
    *inner, last = (Conv(width, 3, use_bias=True, name=f"features.{layer}") for layer in layers)
    for convolution in inner:
        x = nn.relu(convolution(x))
    # ReLU commutes with the maximum, and behind it has a quarter of the pixels.
    return nn.relu(max_pool(last(x), 2, 2))


VGG_16 = Architecture(
    "timm/vgg16.tv_in1k",
    {
        "block1": partial(_block, width=64, layers=(0, 2)),
        "block2": partial(_block, width=128, layers=(5, 7)),
        "block3": partial(_block, width=256, layers=(10, 12, 14)),
        "block4": partial(_block, width=512, layers=(17, 19, 21)),
        "block5": partial(_block, width=512, layers=(24, 26, 28)),
    },
    classifier=("pre_logits.", "head."),
)
