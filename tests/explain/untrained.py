"""Models with made-up weights, in the shape that an Explainer takes."""

from types import SimpleNamespace

import jax
import numpy as np

from chestxai_jax.config_files import load_config, override
from chestxai_jax.models import build_model
from input_pipeline import Preprocessing


def shapes_only(name, size=96, channels=1, dtype="float32", **changes):
    config = override(load_config(name), {f"model.{key}": value for key, value in changes.items()})
    model = build_model(config, 3, dtype)
    images = jax.ShapeDtypeStruct((2, size, size, channels), np.float32)
    variables = jax.eval_shape(lambda x: model.init(jax.random.key(0), x), images)
    run = SimpleNamespace(preprocessing=Preprocessing(size, channels))
    return SimpleNamespace(model=model, variables=variables, run=run)


def random_like(variables, seed=0):
    random = np.random.default_rng(seed)

    def draw(path, leaf):
        if path[-1].key in ("scale", "var"):
            return np.ones(leaf.shape, np.float32)
        return random.normal(0, np.prod(leaf.shape[:-1] or 100) ** -0.5, leaf.shape).astype(np.float32)

    return jax.tree.map_with_path(draw, variables)
