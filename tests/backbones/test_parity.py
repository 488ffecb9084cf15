import jax
import numpy as np
import pytest
import safetensors.numpy

from chestxai_jax.backbones import ARCHITECTURES, Backbone
from chestxai_jax.backbones.weights import load_weights, timm_layout, weights_file
from tests.backbones.reference_inputs import GENERATED, REFERENCES, generated_tensor, picture, sample

pytestmark = pytest.mark.slow


def run(backbone, variables, x):
    return np.asarray(jax.jit(backbone.apply, static_argnums=2)(variables, x, False))


def check(name, feature_map):
    reference = np.load(REFERENCES / f"{name}.npz")
    assert feature_map.shape == (1, *reference["shape"])
    expected = reference["values"]
    np.testing.assert_allclose(sample(feature_map), expected, rtol=0, atol=1e-4 * np.abs(expected).max())


@pytest.fixture(autouse=True)
def full_precision():
    with jax.default_matmul_precision("highest"):
        yield


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_backbone_matches_timm(name, tmp_path):
    architecture = ARCHITECTURES[name]
    if name in GENERATED:
        file = tmp_path / "generated.safetensors"
        layout = timm_layout(architecture)
        safetensors.numpy.save_file({key: generated_tensor(key, layout[key].shape) for key in layout}, file)
    else:
        file = weights_file(architecture)
    check(name, run(Backbone(architecture), load_weights(architecture, file), picture()[None]))


def test_dual_pachi_trunk_matches_timm():
    architecture = ARCHITECTURES["inception_v3"]
    variables = load_weights(architecture, weights_file(architecture))
    x = run(Backbone(architecture, last="stem"), variables, picture()[None])
    check("dual_pachi_trunk", run(Backbone(architecture, first="widen", last="mixed5"), variables, x))
