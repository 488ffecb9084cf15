"""Inception-ResNet-v2 (Szegedy et al. 2017)."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from chestxai_jax.backbones.base import HALF, Architecture
from chestxai_jax.backbones.inception import COLUMN, ROW, Unit, stem, widen
from chestxai_jax.layers.convolution import Conv
from chestxai_jax.layers.pooling import box_blur_inside, max_pool

# A branch lists the arguments of its units.
Branches = list[list[tuple]]
_HALVE = 3, 2, "VALID"


def _branches(x: Array, train: bool, name: str, branches: Branches) -> list[Array]:
    outputs = []
    for number, units in enumerate(branches):
        y = x
        for index, unit in enumerate(units):
            y = Unit(*unit, name=f"{name}.branch{number}" + (f".{index}" if len(units) > 1 else ""))(y, train)
        outputs.append(y)
    return outputs


def _mixed_5b(x: Array, train: bool) -> Array:
    outputs = _branches(x, train, "mixed_5b", [[(96, 1)], [(48, 1), (64, 5)], [(64, 1), (96, 3), (96, 3)]])
    pooled = Unit(64, blur=box_blur_inside, name="mixed_5b.branch3.1")(x, train)
    return jnp.concatenate([*outputs, pooled], axis=-1)


def _reduction(x: Array, train: bool, name: str, branches: Branches) -> Array:
    return jnp.concatenate([*_branches(x, train, name, branches), max_pool(x)], axis=-1)


def _residual(x: Array, train: bool, name: str, branches: Branches) -> Array:
    mixed = jnp.concatenate(_branches(x, train, name, branches), axis=-1)
    return Conv(x.shape[-1], use_bias=True, name=f"{name}.conv2d")(mixed)


def _repeat(x: Array, train: bool, name: str, branches: Branches, depth: int, scale: float) -> Array:
    for index in range(depth):
        x = nn.relu(x + scale * _residual(x, train, f"{name}.{index}", branches))
    return x


_BLOCK_35: Branches = [[(32, 1)], [(32, 1), (32, 3)], [(32, 1), (48, 3), (64, 3)]]
_MIXED_6A: Branches = [[(384, *_HALVE)], [(256, 1), (256, 3), (384, *_HALVE)]]
_BLOCK_17: Branches = [[(192, 1)], [(128, 1), (160, ROW), (192, COLUMN)]]
_MIXED_7A: Branches = [
    [(256, 1), (384, *_HALVE)],
    [(256, 1), (288, *_HALVE)],
    [(256, 1), (288, 3), (320, *_HALVE)],
]
_BLOCK_8: Branches = [[(192, 1)], [(192, 1), (224, (1, 3)), (256, (3, 1))]]


def _top(x: Array, train: bool) -> Array:
    return Unit(1536, name="conv2d_7b")(x + _residual(x, train, "block8", _BLOCK_8), train)


INCEPTION_RESNET_V2 = Architecture(
    "timm/inception_resnet_v2.tf_in1k",
    {
        "stem": partial(stem, names=("conv2d_1a", "conv2d_2a", "conv2d_2b")),
        "widen": partial(widen, names=("conv2d_3b", "conv2d_4a")),
        "mixed_5b": _mixed_5b,
        "block35": partial(_repeat, name="repeat", branches=_BLOCK_35, depth=10, scale=0.17),
        "mixed_6a": partial(_reduction, name="mixed_6a", branches=_MIXED_6A),
        "block17": partial(_repeat, name="repeat_1", branches=_BLOCK_17, depth=20, scale=0.1),
        "mixed_7a": partial(_reduction, name="mixed_7a", branches=_MIXED_7A),
        "block8": partial(_repeat, name="repeat_2", branches=_BLOCK_8, depth=9, scale=0.2),
        "top": _top,
    },
    classifier=("classif.",),
    mean=HALF,
    std=HALF,
)
