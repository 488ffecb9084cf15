import json
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict
from scipy.special import softmax

from chestxai_jax.backbones import ARCHITECTURES, densenet, efficientnet, resnet
from chestxai_jax.config_files import load_config, override
from chestxai_jax.models import build_model
from chestxai_jax.models.ensemble import concatenate_centred
from chestxai_jax.settings import check_config
from input_pipeline import UserError

SYSTEMS = ["ensemble_attention", "ensemble_gsop", "daflnet", "ab_resnet", "backbone"]
VARIANTS = [f"{name}:paper" for name in SYSTEMS[:4]] + [f"{name}:frozen" for name in SYSTEMS[:3]]
IMAGES = np.random.default_rng(0).random((4, 96, 96, 1), np.float32)


def build(name, dtype="float32", **changes):
    config = override(load_config(name), {f"model.{key}": value for key, value in changes.items()})
    check_config(config)
    return build_model(ConfigDict(json.loads(config.to_json())), 3, dtype)


def trace(model, size, channels):
    """The shapes of the output, the feature maps and the parameters."""

    def both(model, images):
        maps = model.encode(images, False)
        return model.classify(maps, False), maps

    images = jax.ShapeDtypeStruct((2, size, size, channels), np.float32)
    found, variables = jax.eval_shape(
        lambda x: model.init_with_output(jax.random.key(0), x, method=both), images
    )
    assert (found[0].logits.shape, found[0].logits.dtype) == ((2, 3), np.float32)
    return *found, variables["params"]


def random_variables(model, *inputs, **options):
    rng = np.random.default_rng(0)

    def draw(path, leaf):
        if path[-1].key in ("scale", "var"):
            return np.ones(leaf.shape, np.float32)
        return rng.normal(0, np.prod(leaf.shape[:-1] or 100) ** -0.5, leaf.shape).astype(np.float32)

    return jax.tree.map_with_path(
        draw, jax.eval_shape(lambda: model.init(jax.random.key(0), *inputs, **options))
    )


@pytest.fixture
def shrunk(monkeypatch):
    """A block or two of each family, with maps of differing sizes."""

    def cut(name, stage):
        first = ARCHITECTURES[name].stages[stage]
        return replace(ARCHITECTURES[name], stages={stage: lambda x, train: first(x[:, ::4, ::4], train)})

    groups = [efficientnet.Group(1, 8, 3, 2, 2, fused=True), efficientnet.Group(1, 8, 3, 2, 2)]
    small = {name: densenet.densenet(name, (0, 1)) for name in ARCHITECTURES if "densenet" in name} | {
        "efficientnetv2_s": efficientnet.efficientnet("small", 8, groups, 24),
        "resnet18": resnet.resnet("small", (0, 1), bottleneck=False),
        "inception_v3": cut("inception_v3", "stem"),
        "vgg16": cut("vgg16", "block1"),
    }
    for name, architecture in small.items():
        monkeypatch.setitem(ARCHITECTURES, name, architecture)


@pytest.mark.parametrize("name", SYSTEMS + VARIANTS)
def test_every_config_builds(name, shrunk):
    model = build(name, "bfloat16")
    _, maps, params = trace(model, 97, 3)
    assert hash(model)
    assert {x.dtype for x in maps.values()} == {jnp.dtype("bfloat16")}
    assert {x.dtype for x in jax.tree.leaves(params)} == {jnp.dtype("float32")}
    for backbone in model.backbones().values():
        assert backbone.frozen_stages() == (backbone.stages() if name.endswith(":frozen") else [])


# The counts are timm's, less the classifier.
@pytest.mark.parametrize(
    ("name", "side", "channels", "parameters"),
    [
        ("densenet121", 3, 1024, 6_953_856),
        ("densenet169", 3, 1664, 12_484_480),
        ("densenet201", 3, 1920, 18_092_928),
        ("efficientnet_b7", 3, 2560, 63_786_960),
        ("efficientnetv2_s", 3, 1280, 20_177_488),
        ("inception_resnet_v2", 1, 1536, 54_306_464),
        ("inception_v3", 1, 2048, 21_785_568),
        ("resnet18", 3, 512, 11_176_512),
        ("resnet50", 3, 2048, 23_508_032),
        ("vgg16", 3, 512, 14_714_688),
        ("xception", 3, 2048, 20_806_952),
    ],
)
def test_every_backbone_builds_at_the_smallest_size(name, side, channels, parameters):
    _, maps, params = trace(build(f"backbone:{name}", "bfloat16"), 96, 1)
    assert (maps[name].shape, maps[name].dtype) == ((2, side, side, channels), jnp.bfloat16)
    assert sum(x.size for x in jax.tree.leaves(params[name])) == parameters


@pytest.mark.parametrize(("size", "tokens"), [(224, 6), (96, 4)])
def test_the_full_ensemble_has_the_papers_shapes(size, tokens):
    *_, params = trace(build("ensemble_gsop:paper"), size, 1)
    assert params["fuse"]["kernel"].shape[2] == 4480
    assert params["transformer"]["positions"].shape == (tokens, tokens, 64)


def test_smaller_maps_are_centred():
    x = concatenate_centred([jnp.ones((1, 7, 7, 1)), jnp.ones((1, 5, 5, 1))])
    np.testing.assert_array_equal(x[0], np.stack([np.ones((7, 7)), np.pad(np.ones((5, 5)), 1)], -1))


ALL_HEADS = "cbam head main_head auxiliary_head"


@pytest.mark.parametrize(
    ("name", "changes", "parts"),
    [
        ("daflnet", {"auxiliary_network": ""}, "efficientnetv2_s head"),
        ("daflnet", {"main_network": "", "cbam": False}, "densenet121 head"),
        ("daflnet", {"cbam": False, "auxiliary_weight": 0.0}, "efficientnetv2_s densenet121 head"),
        ("daflnet", {"auxiliary_weight": 0.0}, "efficientnetv2_s densenet121 cbam head"),
        ("daflnet", {"auxiliary_network": "densenet169"}, f"efficientnetv2_s densenet169 {ALL_HEADS}"),
        ("ensemble_attention", {"transformer": False}, "densenet201 vgg16 inception_v3 fuse head"),
        ("ensemble_attention", {"networks": "vgg16"}, "vgg16 fuse transformer head"),
        ("ensemble_gsop", {"networks": "vgg16"}, "vgg16 fuse second_order transformer head"),
    ],
)
def test_an_ablation_keeps_the_right_parts(name, changes, parts, shrunk):
    assert set(trace(build(name, **changes), 96, 1)[2]) == set(parts.split())


@pytest.mark.parametrize("left_out", ["squeeze_excite", "attention"])
def test_ab_resnet_without_one_attention(left_out):
    block = trace(build("ab_resnet", **{left_out: False}), 96, 1)[2]["block1"]
    assert {"squeeze_excite", "attention"} - set(block) == {left_out}


@pytest.mark.parametrize("fusion", ["concat", "add"])
def test_daflnet_fuses_features_and_decisions(fusion):
    model, rng = build("daflnet", fusion=fusion, cbam=False), np.random.default_rng(0)
    main, auxiliary = rng.normal(size=(2, 3, 3, 6)), rng.normal(size=(2, 3, 3, 4))
    maps = {"efficientnetv2_s": main, "densenet121": auxiliary}
    variables = random_variables(model, maps, False, method="classify")
    output = jax.jit(lambda: model.apply(variables, maps, False, method="classify"))()

    params = variables["params"]
    fused = (
        np.concatenate([main, auxiliary], -1)
        if fusion == "concat"
        else main + auxiliary @ params["widen"]["kernel"]
    )

    def decide(x, head):
        return softmax(
            x.mean((1, 2)) @ params[head]["classifier"]["kernel"] + params[head]["classifier"]["bias"], -1
        )

    votes = decide(fused, "head") + 0.4 * (decide(main, "main_head") + decide(auxiliary, "auxiliary_head"))
    np.testing.assert_allclose(output.probabilities(), votes / 1.8, atol=1e-3)


def test_each_network_can_be_frozen_to_its_own_stage():
    backbones = build("ensemble_gsop", freeze="vgg16: block2, all, inception_v3:stem").backbones()
    assert {name: backbone.frozen_stages()[-1] for name, backbone in backbones.items()} == {
        "densenet201": "block4",
        "vgg16": "block2",
        "inception_v3": "stem",
    }


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("ensemble_gsop", {"freeze": "block2"}, "model.freeze for inception_v3 is 'block2'"),
        ("ensemble_gsop", {"freeze": "resnet18:all"}, "A network in model.freeze is 'resnet18'"),
        ("ensemble_gsop", {"freeze": "vgg16:"}, "model.freeze for vgg16 is ''"),
        ("ensemble_gsop", {"freeze": "vgg16:block1,vgg16:block2"}, "more than one stage"),
        ("ensemble_gsop", {"networks": "vgg16,vgg16"}, "each only once"),
        ("ensemble_gsop", {"width": 0}, "model.width"),
        ("daflnet", {"main_network": "", "auxiliary_network": ""}, "at least one network"),
        ("daflnet", {"fusion": "sum"}, "model.fusion"),
        ("daflnet", {"auxiliary_weight": -0.5}, "model.auxiliary_weight"),
        ("ab_resnet", {"stride": 0}, "model.stride"),
        ("backbone", {"network": "alexnet"}, "one of: densenet121"),
        ("backbone:alexnet", {}, "one of: densenet121"),
    ],
)
def test_a_bad_setting_is_named(name, changes, message):
    with pytest.raises(UserError, match=message):
        build(name, **changes).backbones()


def loss_and_gradients(model, variables):
    def loss(params, variables, images):
        rngs = {"dropout": jax.random.key(0)}
        output, _ = model.apply(
            variables | {"params": params}, images, True, rngs=rngs, mutable=["batch_stats"]
        )
        labels = np.array([0, 1, 2, 0])
        return output.total(lambda x: optax.softmax_cross_entropy_with_integer_labels(x, labels)).mean()

    step = jax.jit(jax.value_and_grad(loss))
    return lambda params: jax.device_get(step(params, variables, IMAGES))


@pytest.mark.parametrize("name", SYSTEMS[1:])  # ensemble_attention is a part of ensemble_gsop
def test_a_step_reaches_every_kernel_and_lowers_the_loss(name, shrunk):
    model = build(name)
    variables = random_variables(model, IMAGES)
    step = loss_and_gradients(model, variables)
    before, grads = step(variables["params"])
    assert not [path for path, g in flatten_dict(grads).items() if path[-1] == "kernel" and not g.any()]

    rate = 0.01 / sum((g**2).sum() for g in jax.tree.leaves(grads))
    after, _ = step(jax.tree.map(lambda p, g: p - rate * g, variables["params"], grads))
    assert before - after == pytest.approx(0.01, rel=0.3)  # the fall that the gradient promises


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ensemble_attention", "daflnet", "ab_resnet"])
def test_bfloat16_gradients_agree_with_float32(name, shrunk):
    variables = random_variables(build(name), IMAGES)

    def flat_gradient(dtype):
        _, grads = loss_and_gradients(build(name, dtype), variables)(variables["params"])
        return np.concatenate([g.ravel() for g in jax.tree.leaves(grads)])

    exact, rounded = flat_gradient("float32"), flat_gradient("bfloat16")
    assert np.linalg.norm(rounded - exact) < 0.3 * np.linalg.norm(exact)


@pytest.mark.parametrize("name", ["ensemble_gsop:frozen", "daflnet:frozen"])
def test_encoding_uses_the_backbones_alone(name, shrunk):
    model = build(name)
    variables = jax.eval_shape(lambda: model.init(jax.random.key(0), IMAGES, False, method="encode"))
    assert set(variables["params"]) == set(model.backbones())
