"""The one interface through which the trainer, the evaluator and the explainer see every model."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax import struct
from flax.traverse_util import flatten_dict
from jax import Array

from chestxai_jax.backbones import Backbone


class Output(struct.PyTreeNode):
    logits: Array  # float32 (B, classes)
    auxiliary_logits: tuple[Array, ...] = ()
    auxiliary_weight: float = struct.field(pytree_node=False, default=0.0)

    def total(self, per_head: Callable[[Array], Array]) -> Array:
        """A function of the main logits, plus its weighted value for each auxiliary head."""
        auxiliary = sum(per_head(logits) for logits in self.auxiliary_logits)
        return per_head(self.logits) + self.auxiliary_weight * auxiliary

    def probabilities(self) -> Array:
        return self.total(nn.softmax) / (1 + self.auxiliary_weight * len(self.auxiliary_logits))


class Model(nn.Module):
    """Maps float32 images in [0, 1], of one channel or three, to an `Output`.

    A subclass's own fields are the keys of `config.model`.
    """

    num_classes: int
    dtype: jnp.dtype

    @nn.nowrap
    def backbones(self) -> dict[str, Backbone]:
        """The parts that have ImageNet weights, unbound (`parent=None`), by the name that they run under."""
        return {}

    @nn.nowrap
    def pretrained_tensors(self, imagenet: dict[str, dict]) -> dict[tuple[str, ...], np.ndarray]:
        """From each whole backbone's ImageNet variables, the tensors that this model starts with, by path."""
        return {
            (collection, name, stage, *rest): tensor
            for name, backbone in self.backbones().items()
            for (collection, stage, *rest), tensor in flatten_dict(imagenet[name]).items()
            if stage in backbone.stages()
        }

    def backbone(self, name: str) -> Backbone:
        return self.backbones()[name].copy(name=name)

    def encode(self, images: Array, train: bool) -> dict[str, Array]:
        """Each backbone's (B, H, W, C) feature map: what Grad-CAM reads, and a frozen run stores."""
        raise NotImplementedError

    def classify(self, maps: dict[str, Array], train: bool) -> Output:
        raise NotImplementedError

    def __call__(self, images: Array, train: bool = False) -> Output:
        return self.classify(self.encode(images, train), train)
