"""What all backbones share: named stages that can be left out, frozen or rematerialised."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from input_pipeline.errors import UserError

# Builds its layers inline, under timm's names, and maps (x, train) to the next feature map.
Stage = Callable[[Array, bool], Array]
HALF = (0.5, 0.5, 0.5)  # as mean and deviation, maps [0, 1] to [-1, 1]


@dataclass(frozen=True, eq=False)
class Architecture:
    """A network, and the facts that belong to its ImageNet weights."""

    repository: str  # on the Hugging Face hub
    stages: Mapping[str, Stage]
    classifier: tuple[str, ...]  # prefixes of the file's tensors that lie past the feature map
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)


class _Scope(nn.Module):
    """Holds one stage's variables under the stage's name."""

    stage: Stage
    train: bool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        return self.stage(x, self.train)


class Backbone(nn.Module):
    """Images in [0, 1] to a feature map; or, from a later `first` stage, one feature map to another."""

    architecture: Architecture
    dtype: jnp.dtype = jnp.dtype(jnp.float32)
    first: str = ""
    last: str = ""
    freeze: str = ""  # the last frozen stage, or "all"
    remat: bool = False

    @nn.nowrap
    def stages(self) -> list[str]:
        names = list(self.architecture.stages)
        return names[names.index(self.first or names[0]) : names.index(self.last or names[-1]) + 1]

    @nn.nowrap
    def frozen_stages(self) -> list[str]:
        names = self.stages()
        if self.freeze in ("", "all"):
            return names if self.freeze else []
        if self.freeze not in names:
            raise UserError(
                f"model.freeze is {self.freeze!r}; it must be all, or one of: {', '.join(names)}."
            )
        return names[: names.index(self.freeze) + 1]

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        if not self.first:
            # Broadcasting gives a grey image its three channels.
            x = (x - jnp.array(self.architecture.mean)) / jnp.array(self.architecture.std)
        x = x.astype(self.dtype)
        frozen = self.frozen_stages()
        scope = nn.remat(_Scope) if self.remat and train else _Scope
        for name in self.stages():
            x = scope(self.architecture.stages[name], train and name not in frozen, name=name)(x)
            if train and name in frozen:
                x = lax.stop_gradient(x)
        return x
