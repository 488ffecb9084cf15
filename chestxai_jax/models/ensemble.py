"""The ensemble with attention, and with GSoP. Shapes are for 224 px.

Equation numbers are the attention paper's.
"""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from chestxai_jax.layers.attention import PatchTransformer
from chestxai_jax.layers.convolution import Conv
from chestxai_jax.layers.heads import NormalizedHead
from chestxai_jax.layers.second_order import SecondOrderPooling
from chestxai_jax.layers.windows import pad
from chestxai_jax.models.base import Output
from chestxai_jax.models.parallel import ParallelBackbones
from chestxai_jax.settings import require_range


def concatenate_centred(maps: list[Array]) -> Array:
    """Smaller maps gain a border of zeros: Inception's unpadded convolutions trim all four sides alike."""
    sides = [max(x.shape[axis] for x in maps) for axis in (1, 2)]

    def centre(x: Array) -> Array:
        gaps = (side - own for side, own in zip(sides, x.shape[1:3], strict=True))
        return pad(x, tuple((gap // 2, gap - gap // 2) for gap in gaps))

    return jnp.concatenate([centre(x) for x in maps], axis=-1)


class Ensemble(ParallelBackbones):
    networks: tuple[str, ...]
    width: int
    second_order: bool
    transformer: bool
    padding: int
    window: int
    dropout: float

    @nn.nowrap
    def network_names(self) -> tuple[str, ...]:
        return self.networks

    def __post_init__(self) -> None:
        require_range("model.width", self.width, 1)
        require_range("model.padding", self.padding, 0)
        require_range("model.window", self.window, 0)
        super().__post_init__()

    @nn.compact
    def classify(self, maps: dict[str, Array], train: bool) -> Output:
        x = concatenate_centred([maps[name] for name in self.networks])  # eq. 1, 2: (B, 7, 7, 4480)
        x = nn.relu(Conv(self.width, use_bias=True, name="fuse")(x))  # (B, 7, 7, width)
        if self.second_order:
            x = SecondOrderPooling(name="second_order")(x, train)
        if self.transformer:
            x = pad(x, ((0, self.padding), (0, self.padding)))  # eq. 3: (B, 12, 12, width)
            encoder = PatchTransformer(window=self.window, dropout=self.dropout, name="transformer")
            x = encoder(x, train)  # eq. 4-10: (B, 6, 6, 64)
        return Output(NormalizedHead(self.num_classes, name="head")(x, train))
