"""The Optax chain and the learning rate."""

from collections.abc import Callable, Mapping, Sequence

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import path_aware_map

from chestxai_jax.backbones import Backbone
from chestxai_jax.settings import TrainConfig

_DECAYED = {"kernel", "row_kernel"}


def _where(holds: Callable[[tuple[str, ...]], object]) -> Callable[[dict], dict]:
    return lambda params: path_aware_map(lambda path, _: bool(holds(path)), params)


def make_optimizer(config: TrainConfig, backbones: Mapping[str, Backbone]) -> optax.GradientTransformation:
    """Updates for a learning rate of one; the step multiplies them by the rate of the moment."""
    rule = {
        "adam": optax.adam(1.0),
        "adamw": optax.adamw(
            1.0, weight_decay=config.weight_decay, mask=_where(lambda path: path[-1] in _DECAYED)
        ),
        "sgd": optax.sgd(1.0, config.momentum or None),
    }[config.optimizer]
    chain = optax.chain(
        optax.clip(config.clip_value) if config.clip_value else optax.identity(),
        optax.clip_by_global_norm(config.clip_norm) if config.clip_norm else optax.identity(),
        rule,
        optax.masked(optax.scale(config.pretrained_rate), _where(lambda path: path[0] in backbones)),
    )
    if config.accumulate > 1:
        chain = optax.MultiSteps(chain, config.accumulate).gradient_transformation()
    frozen = {(name, stage) for name, backbone in backbones.items() for stage in backbone.frozen_stages()}
    return optax.partition(
        {"trained": chain, "frozen": optax.set_to_zero()},
        lambda params: path_aware_map(lambda path, _: "frozen" if path[:2] in frozen else "trained", params),
    )


def make_schedule(config: TrainConfig, total_steps: int) -> optax.Schedule:
    if config.schedule != "cosine":
        return optax.constant_schedule(config.learning_rate)
    warmup = min(round(config.warmup * total_steps), total_steps - 1)
    first = config.learning_rate / (warmup + 1)
    return optax.warmup_cosine_decay_schedule(first, config.learning_rate, warmup, total_steps)


def plateau_scale(config: TrainConfig, val_losses: Sequence[float]) -> float:
    """What reduce-on-plateau makes of the rate. Replayed from the history, so it has no state to save."""
    if config.schedule != "plateau":
        return 1.0
    plateau = optax.contrib.reduce_on_plateau(
        config.plateau_factor, config.plateau_patience, rtol=0, atol=config.plateau_threshold
    )
    nothing, update = jnp.zeros(()), jax.jit(plateau.update)
    state = plateau.init(nothing)
    for loss in val_losses:
        _, state = update(nothing, state, value=loss)
    return float(optax.tree.get(state, "scale"))
