import copy
from functools import reduce
from operator import getitem

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from chestxai_jax.backbones import Backbone
from chestxai_jax.backbones.inception import INCEPTION_V3
from chestxai_jax.config_files import load_config, override
from chestxai_jax.models import build_model, dual_pachi
from chestxai_jax.models.narrow_stem import narrow_stem


def shapes(model, size=224, channels=1):
    images = jnp.zeros((2, size, size, channels))
    maps, _ = jax.eval_shape(
        lambda: model.init_with_output(jax.random.key(0), images, False, method="encode")
    )
    output, variables = jax.eval_shape(lambda: model.init_with_output(jax.random.key(0), images))
    return maps["trunk"], output.logits, variables["params"]


def test_the_paper_variant_has_the_papers_shapes():
    trunk, logits, params = shapes(build_model(load_config("dual_pachi:paper"), 4))
    assert (trunk.shape, logits.shape) == ((2, 12, 12, 768), (2, 4))
    assert params["transformer"]["positions"].shape == (6, 6, 64)
    assert params["second_order"]["row_kernel"].shape == (128, 128, 4)
    block_one = jax.tree.leaves([params[name] for name in ("l_branch", "ab_branch", "trunk")])
    assert sum(leaf.size for leaf in block_one) == pytest.approx(5.1e6, abs=0.05e6)


@pytest.mark.parametrize(("size", "channels"), [(96, 1), (113, 3)])
def test_small_and_odd_sizes_give_float32_logits_from_bfloat16_maps(size, channels):
    trunk, logits, _ = shapes(build_model(load_config("dual_pachi:paper"), 3, "bfloat16"), size, channels)
    assert (trunk.dtype, logits.dtype, logits.shape) == (jnp.bfloat16, jnp.float32, (2, 3))


def test_one_ab_picture_stands_for_a_whole_grey_batch(monkeypatch):
    """The short cut must not show in the features or in any gradient."""
    model = build_model(override(load_config("dual_pachi"), {"model.last_stage": "widen"}), 3)
    random = np.random.default_rng(0)
    images = random.uniform(size=(3, 40, 40, 1)).astype(np.float32)
    like = jax.eval_shape(lambda: model.init(jax.random.key(0), images, False, method="encode"))
    variables = jax.tree.map(lambda s: random.uniform(-0.2, 0.4, s.shape).astype(np.float32), like)

    def outcome():
        def energy(params):
            maps, _ = model.apply(variables | {"params": params}, images, True, method="encode", mutable=True)
            return jnp.mean(maps["trunk"] ** 2)

        return jax.jit(jax.value_and_grad(energy))(variables["params"])

    short = outcome()
    to_lab = dual_pachi.to_lab
    monkeypatch.setattr(dual_pachi, "to_lab", lambda x: (to_lab(x)[0], jnp.zeros((*x.shape[:3], 2))))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=0.02, atol=2e-4), short, outcome())
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(short))


def test_at_full_width_the_narrowed_stem_is_inceptions_own_in_another_order():
    front = Backbone(INCEPTION_V3, last="widen")
    random = np.random.default_rng(0)
    grey = random.uniform(size=(2, 40, 40, 1)).astype(np.float32)
    like = jax.eval_shape(lambda: front.init(jax.random.key(0), grey, False))
    imagenet = jax.tree.map(lambda s: random.normal(0.1, 0.3, s.shape).astype(np.float32), like)

    narrowed = copy.deepcopy(imagenet)
    for path, tensor in narrow_stem(imagenet, width=32).items():
        *groups, leaf = ("params", "stem", *path[2:]) if path[1] == "l_branch" else ("params", *path[2:])
        reduce(getitem, groups, narrowed)[leaf] = tensor
    first = narrowed["params"]["stem"]["Conv2d_1a_3x3"]["conv"]
    first["kernel"] = first["kernel"].repeat(3, axis=2) / 3

    features = jax.jit(lambda variables: front.apply(variables, grey, True, mutable=True)[0])
    np.testing.assert_allclose(features(narrowed), features(imagenet), atol=2e-3)
