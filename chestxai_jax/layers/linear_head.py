"""The plain classification head."""

import flax.linen as nn
from jax import Array

from chestxai_jax.layers.dropout import Dropout
from chestxai_jax.layers.heads import classifier


class LinearHead(nn.Module):
    """Pooled (B, C) features to logits."""

    num_classes: int
    dropout: float

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        return classifier(self.num_classes)(Dropout(self.dropout, name="dropout")(x, train))
