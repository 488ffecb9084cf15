"""Dropout whose masks do not depend on the number of devices."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from chestxai_jax.layers.placement import image_keys


class Dropout(nn.Module):
    rate: float

    def __call__(self, x: Array, train: bool) -> Array:
        if not train or self.rate == 0:
            return x
        keys = image_keys(self.make_rng("dropout"), len(x))
        keep = jax.vmap(lambda key: jax.random.bernoulli(key, 1 - self.rate, x.shape[1:]))(keys)
        return jnp.where(keep, x / (1 - self.rate), 0)
