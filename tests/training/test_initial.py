import shutil

import numpy as np
import pytest
import safetensors.numpy
from flax.traverse_util import flatten_dict

from chestxai_jax.backbones import ARCHITECTURES
from chestxai_jax.backbones.weights import weights_file
from chestxai_jax.config_files import load_config, override
from chestxai_jax.models import build_model
from chestxai_jax.runs import Run
from chestxai_jax.training.checkpoints import best_weights
from chestxai_jax.training.initial import given_tensors, variable_shapes
from input_pipeline import Preprocessing, UserError

CLASSIFIER = {"head/classifier/kernel", "head/classifier/bias"}


def start_of(settings, classes, size=96):
    """The given tensors, and the names of those left to chance."""
    config = override(load_config("dual_pachi"), settings)
    model, preprocessing = build_model(config, len(classes)), Preprocessing(size)
    given = given_tensors(config, model, preprocessing, classes)
    return given, {
        "/".join(path[1:])
        for path in flatten_dict(variable_shapes(model, preprocessing)).keys() - given.keys()
    }


@pytest.fixture
def inheriting(tiny_settings, trained_run):
    return tiny_settings | {"init_from": str(trained_run)}


def test_the_same_classes_inherit_everything(inheriting, trained_run):
    given, fresh = start_of(inheriting, Run(trained_run).classes)
    assert not fresh
    np.testing.assert_equal(given, flatten_dict(best_weights(Run(trained_run))))


@pytest.mark.parametrize("classes", [["a", "b"], ["a", "b", "c"]])
def test_other_classes_get_a_new_classifier_even_when_as_many(inheriting, classes):
    assert start_of(inheriting, classes)[1] == CLASSIFIER


def test_another_image_size_renews_only_what_depends_on_it(inheriting, trained_run):
    fresh = start_of(inheriting, Run(trained_run).classes, size=128)[1]
    assert fresh == {
        "transformer/positions",
        "second_order/covariance/metric",
        "second_order/covariance/bias",
    }


def test_another_architecture_is_refused(inheriting):
    with pytest.raises(UserError, match="holds another model"):
        start_of(inheriting | {"model.lightness_share": 0.5}, ["a", "b"])


def test_a_child_run_remembers_what_its_parent_saw(cli, tiny_training, trained_run, tmp_path):
    parent = shutil.copytree(trained_run, tmp_path / "parent")
    cli(
        *tiny_training,
        f"--workdir={tmp_path}/child",
        f"--init-from={parent}",
        "--config.data.classes=Clear,Nodular",
    )
    shutil.rmtree(parent)
    child = Run(tmp_path / "child")
    assert child.classes == ["Clear", "Nodular"]
    assert set(child.seen().contents) == set(Run(trained_run).seen().contents)


@pytest.mark.slow
def test_by_default_the_trunk_and_the_l_branch_start_from_imagenet():
    given, fresh = start_of({}, ["a", "b"])
    assert {path[1] for path in given} == {"trunk", "l_branch"}
    assert not any(name.startswith("trunk") for name in fresh)
    timms = safetensors.numpy.load_file(weights_file(ARCHITECTURES["inception_v3"]))
    ours = given["batch_stats", "trunk", "mixed5", "Mixed_6c", "branch_pool", "bn", "var"]
    np.testing.assert_array_equal(ours, timms["Mixed_6c.branch_pool.bn.running_var"])
