"""What the models share whose `encode` is whole ImageNet networks, side by side on the same image."""

import flax.linen as nn
from jax import Array

from chestxai_jax.backbones import ARCHITECTURES, Backbone
from chestxai_jax.models.base import Model
from chestxai_jax.settings import require_choice
from input_pipeline.errors import UserError


def last_frozen_stages(freeze: str, networks: tuple[str, ...]) -> dict[str, str]:
    """Read `model.freeze`: a comma-separated list of STAGE (for every network) and NETWORK:STAGE."""
    stages: dict[str, str] = {}
    for entry in filter(str.strip, freeze.split(",")):
        network, _, stage = (part.strip() for part in entry.rpartition(":"))
        if network:
            require_choice("A network in model.freeze", network, *networks)
        if stages.setdefault(network, stage) != stage:
            raise UserError(f"model.freeze names more than one stage for {network or 'each network'}.")
    everywhere = dict.fromkeys(networks, stages.pop("")) if "" in stages else {}
    stages = everywhere | stages
    for network, stage in stages.items():
        require_choice(f"model.freeze for {network}", stage, "all", *ARCHITECTURES[network].stages)
    return {network: stages.get(network, "") for network in networks}


class ParallelBackbones(Model):
    freeze: str
    remat: bool

    @nn.nowrap
    def network_names(self) -> tuple[str, ...]:
        raise NotImplementedError

    @nn.nowrap
    def backbones(self) -> dict[str, Backbone]:
        names = self.network_names()
        if not names or len(set(names)) < len(names):
            raise UserError(
                f"The model needs at least one network, and each only once; it has {list(names)}."
            )
        for name in names:
            require_choice("The model's network", name, *ARCHITECTURES)
        return {
            name: Backbone(ARCHITECTURES[name], self.dtype, freeze=stage, remat=self.remat, parent=None)
            for name, stage in last_frozen_stages(self.freeze, names).items()
        }

    @nn.compact
    def encode(self, images: Array, train: bool) -> dict[str, Array]:
        return {name: self.backbone(name)(images, train) for name in self.backbones()}
