"""Dual_Pachi (Ukwuoma et al. 2022), figure 2. Shapes are for 224 px."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from chestxai_jax.backbones import Backbone, inception
from chestxai_jax.layers.attention import PatchTransformer
from chestxai_jax.layers.colour import to_lab
from chestxai_jax.layers.heads import NormalizedHead
from chestxai_jax.layers.second_order import SecondOrderPooling
from chestxai_jax.models.base import Model, Output
from chestxai_jax.models.narrow_stem import narrow_stem
from chestxai_jax.settings import require_choice, require_range


class Branch(nn.Module):
    """Inception's stem, narrowed to (width, width, 2 width) channels."""

    width: int

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        return inception.stem(x, train, (self.width, self.width, 2 * self.width))


class DualPachi(Model):
    lightness_share: float
    last_stage: str
    second_order: bool
    transformer: bool
    window: int
    dropout: float
    remat: bool

    @nn.nowrap
    def backbones(self) -> dict[str, Backbone]:
        require_choice("model.last_stage", self.last_stage, *list(inception.INCEPTION_V3.stages)[1:])
        trunk = Backbone(
            inception.INCEPTION_V3, self.dtype, "widen", self.last_stage, remat=self.remat, parent=None
        )
        return {"trunk": trunk}

    @nn.nowrap
    def lightness_width(self) -> int:
        require_range("model.lightness_share", self.lightness_share, 0.02, 0.98)  # a channel for each branch
        return round(32 * self.lightness_share)

    @nn.nowrap
    def pretrained_tensors(self, imagenet: dict[str, dict]) -> dict:
        return super().pretrained_tensors(imagenet) | narrow_stem(imagenet["trunk"], self.lightness_width())

    @nn.compact
    def encode(self, images: Array, train: bool) -> dict[str, Array]:
        # Block 1
        width = self.lightness_width()
        lightness, chroma = to_lab(images)  # (B, 224, 224, 1); (B, or 1 if grey, 224, 224, 2)
        lightness = Branch(width, name="l_branch")((lightness / 50 - 1).astype(self.dtype), train)
        chroma = Branch(32 - width, name="ab_branch")((chroma / 50).astype(self.dtype), train)
        chroma = jnp.broadcast_to(chroma, (len(images), *chroma.shape[1:]))
        x = jnp.concatenate([lightness, chroma], axis=-1)  # (B, 54, 54, 64)
        return {"trunk": self.backbone("trunk")(x, train)}  # (B, 12, 12, 768)

    @nn.compact
    def classify(self, maps: dict[str, Array], train: bool) -> Output:
        x = maps["trunk"]
        if self.second_order:  # Block 2: eq. 1-5, fig. 3
            x = SecondOrderPooling(name="second_order")(x, train)  # (B, 12, 12, 768)
        if self.transformer:  # Block 3: eq. 6-11
            encoder = PatchTransformer(window=self.window, dropout=self.dropout, name="transformer")
            x = encoder(x, train)  # (B, 6, 6, 64)
        return Output(NormalizedHead(self.num_classes, name="head")(x, train))  # Block 4
