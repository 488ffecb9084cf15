import flax.linen as nn
import jax
import numpy as np
import pytest
import safetensors.numpy

import chestxai_jax
from chestxai_jax.backbones import ARCHITECTURES
from chestxai_jax.backbones.weights import load_weights, timm_layout
from chestxai_jax.explain import taps
from chestxai_jax.explain.explainer import Explainer
from chestxai_jax.explain.methods import METHODS
from input_pipeline import UserError
from input_pipeline.phantoms import CLASSES, make_phantom
from tests.backbones.reference_inputs import generated_tensor
from tests.explain import cam_reference
from tests.explain.untrained import random_like, shapes_only

PICTURES = np.random.default_rng(0).integers(0, 256, (11, 96, 96, 1), np.uint8)
slow = pytest.mark.slow


def traced(predictor, **options):
    size = predictor.run.preprocessing.size
    explainer = Explainer(predictor, **options)
    pixels, targets = np.zeros((2, size, size, 1), np.uint8), np.zeros(2, np.int32)
    result = jax.eval_shape(explainer._explain, predictor.variables, pixels, targets)
    for found in (result.heat, *result.by_network.values()):
        assert (found.shape, found.dtype) == ((2, size, size), np.float32)
    return explainer, result


@slow
@pytest.mark.parametrize("network", ARCHITECTURES)
def test_every_backbone_is_explained_at_a_map_with_places(network):
    explainer, _ = traced(shapes_only(f"backbone:{network}"))
    assert [layer.cells > 1 for layer in explainer.layers] == [True]


@slow
@pytest.mark.parametrize(
    ("name", "options", "networks"),
    [
        ("dual_pachi", {"layer": "mixed3"}, []),
        ("ensemble_attention", {"method": "attention"}, []),
        ("ensemble_gsop", {}, ["densenet201", "inception_v3", "vgg16"]),
        ("daflnet", {"method": "gradcam++"}, ["densenet121", "efficientnetv2_s"]),
        ("ab_resnet", {"layer": "block0"}, []),
    ],
)
def test_every_system_is_explained(name, options, networks):
    _, result = traced(shapes_only(name, 224, dtype="bfloat16"), **options)
    assert sorted(result.by_network) == networks


def test_layers_know_their_strides_and_sizes():
    predictor = shapes_only("dual_pachi", 224)
    layers = {layer.name: layer for layer in taps.find_layers(predictor.model, predictor.variables, 224, 1)}
    sizes = {name: (layers[name].stride, layers[name].cells) for name in ("l_branch", "trunk:widen", "trunk")}
    assert sizes == {"l_branch": (4, 54), "trunk:widen": (8, 25), "trunk": (16, 12)}
    assert taps.choose_layers(layers.values(), "widen") == [layers["trunk:widen"]]
    with pytest.raises(UserError, match=r"no layer 'ab_branch'. Its layers are: l_branch, trunk:widen"):
        taps.choose_layers(layers.values(), "ab_branch")


def test_ab_resnets_cells_sit_at_the_centre_of_what_they_see():
    predictor = shapes_only("ab_resnet", width=4, squeeze_excite=False, attention=False)
    variables = jax.tree.map(lambda leaf: np.full(leaf.shape, 0.1, np.float32), predictor.variables)

    def cell(images):
        return predictor.model.apply(variables, images, False, method="encode")["features"][0, 2, 2, 0]

    seen = np.flatnonzero(
        np.any(jax.jit(jax.grad(cell))(np.ones((1, 96, 96, 1), np.float32)), axis=(0, 2, 3))
    )
    (layer,) = taps.choose_layers(taps.find_layers(predictor.model, variables, 96, 1), None)
    assert 2.5 * layer.stride + layer.shift == seen.mean() + 0.5


@pytest.fixture(scope="module")
def generated_resnet(tmp_path_factory):
    architecture, file = ARCHITECTURES["resnet18"], tmp_path_factory.mktemp("weights") / "resnet.safetensors"
    layout = timm_layout(architecture)
    safetensors.numpy.save_file(
        {key: generated_tensor(key, slot.shape) for key, slot in layout.items()}, file
    )
    predictor = shapes_only("backbone:resnet18", 128, 3)
    predictor.variables = {
        name: {"resnet18": tree} for name, tree in load_weights(architecture, file).items()
    }
    head = {"kernel": generated_tensor("fc.weight", (3, 512)).T, "bias": generated_tensor("fc.bias", (3,))}
    predictor.variables["params"]["head"] = {"classifier": head}
    return predictor


@pytest.mark.parametrize("method", ["gradcam", "gradcam++"])
@pytest.mark.parametrize("layer", [None, pytest.param("block2", marks=slow)])
def test_maps_match_pytorch_grad_cam(generated_resnet, method, layer):
    expected = np.load(cam_reference.REFERENCE)[f"{method} {layer or 'block4'}"]
    found = list(Explainer(generated_resnet, method, layer).explain([cam_reference.pixels()] * 3, range(3)))
    supported = expected.any(axis=(1, 2))  # elsewhere pytorch-grad-cam gives a blank
    assert supported.any() and [each.supported for each in found] == supported.tolist()
    maps = np.stack([each.heat for each in found])[cam_reference.STORED]
    np.testing.assert_allclose(maps[supported], expected[supported], atol=2e-3)


@pytest.fixture(scope="module")
def small():
    predictor = shapes_only("ab_resnet", width=8)
    predictor.variables = random_like(predictor.variables)
    return predictor


def test_an_image_is_explained_the_same_in_any_batch(small):
    explainer = Explainer(small)
    together = list(explainer.explain(PICTURES))
    (alone,) = explainer.explain(PICTURES[9:10])
    np.testing.assert_allclose(together[9].heat, alone.heat, atol=1e-5)
    expected = jax.jit(small.model.apply)(small.variables, PICTURES / np.float32(255)).probabilities()
    np.testing.assert_allclose([each.probabilities for each in together], expected, atol=1e-5)
    assert [each.explained for each in together] == expected.argmax(axis=1).tolist()


def test_a_very_sure_model_gives_the_same_map(small):
    (usual,) = Explainer(small).explain(PICTURES[:1])
    sure = shapes_only("ab_resnet", width=8)
    sure.variables = random_like(sure.variables)
    head = sure.variables["params"]["head"]
    head["classifier"] = jax.tree.map(lambda x: 1e6 * x, head["classifier"])
    (found,) = Explainer(sure).explain(PICTURES[:1])
    assert found.probabilities.max() == 1 and usual.heat.max() == pytest.approx(1)
    np.testing.assert_allclose(found.heat, usual.heat, atol=1e-4)


def test_attention_needs_a_transformer(small):
    with pytest.raises(UserError, match="no transformer"):
        Explainer(small, "attention")


def test_each_network_has_its_own_map(monkeypatch):
    def network(cell):
        stages = {"pool": lambda x, train: nn.relu(nn.max_pool(x, (cell, cell), (cell, cell)))}
        return type(ARCHITECTURES["vgg16"])("", stages, ())

    monkeypatch.setitem(ARCHITECTURES, "fine", network(8))
    monkeypatch.setitem(ARCHITECTURES, "coarse", network(32))
    predictor = shapes_only("daflnet", main_network="fine", auxiliary_network="coarse", cbam=False)
    predictor.variables = jax.tree.map(lambda leaf: np.ones(leaf.shape, np.float32), predictor.variables)
    picture = np.zeros((96, 96, 1), np.uint8)
    picture[40:48, 56:64] = 255
    (found,) = Explainer(predictor).explain([picture])
    maps = found.by_network["fine"], found.by_network["coarse"], found.heat
    peaks = [np.argwhere(each > 0.999).mean(axis=0).tolist() for each in maps]
    assert peaks[:2] == [[43.5, 59.5], [47.5, 47.5]]
    np.testing.assert_allclose(peaks[2], peaks[0], atol=1)
    assert found.heat[40, 36] > 0 == found.by_network["fine"][40, 36]


@pytest.mark.parametrize("method", [METHODS[0], *(pytest.param(each, marks=slow) for each in METHODS[1:])])
def test_maps_change_when_the_weights_are_randomised(trained_run, method):
    pictures = [
        make_phantom("Nodular", 96, np.random.default_rng(seed)).image[..., None] for seed in range(8)
    ]
    predictor = chestxai_jax.load(trained_run)
    trained = [each.heat.ravel() for each in Explainer(predictor, method).explain(pictures)]
    predictor.variables = random_like(predictor.variables)
    randomised = [each.heat.ravel() for each in Explainer(predictor, method).explain(pictures)]
    likeness = np.median([np.corrcoef(*pair)[0, 1] for pair in zip(trained, randomised, strict=True)])
    # Grad-CAM++ weighs no channel below zero, so under any weights it partly follows the picture's contrast.
    assert likeness < (0.75 if method == "gradcam++" else 0.5)


@slow
def test_the_peak_falls_on_a_phantoms_lesion(cli, phantom_table, tmp_path):
    settings = {"data.image_size": 96, "model.width": 8, "train.epochs": 25, "train.batch_size": 8}
    settings |= {"precision": "float32", "train.learning_rate": 5e-3}
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    cli("train", "--config=ab_resnet", f"--data={phantom_table}", f"--workdir={tmp_path}/run", *flags)
    labels = [1, 2] * 16
    phantoms = [
        make_phantom(CLASSES[label], 96, np.random.default_rng(seed)) for seed, label in enumerate(labels)
    ]
    assert np.mean([phantom.lesions.mean() for phantom in phantoms]) < 0.15
    explainer = Explainer(chestxai_jax.load(tmp_path / "run"))
    found = explainer.explain([phantom.image[..., None] for phantom in phantoms], labels)
    hits = [phantom.lesions.flat[each.heat.argmax()] for phantom, each in zip(phantoms, found, strict=True)]
    assert np.mean(hits) >= 0.6  # four times chance, with cells nearly as wide as a lesion
