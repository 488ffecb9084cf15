import jax
import numpy as np
import pytest

from chestxai_jax.backbones import Architecture, Backbone
from chestxai_jax.backbones.inception import Unit
from input_pipeline import UserError


def stage(x, train):
    return Unit(4, 3, name="unit")(x, train)


TINY = Architecture("timm/tiny", {"one": stage, "two": stage, "three": stage}, ())
IMAGES = np.random.default_rng(0).random((2, 6, 6, 1), np.float32)


@pytest.fixture(scope="module")
def variables():
    return jax.jit(lambda: Backbone(TINY).init(jax.random.key(0), IMAGES, False))()


def gradients(backbone, variables):
    def loss(params):
        y, changed = backbone.apply(variables | {"params": params}, IMAGES, True, mutable=["batch_stats"])
        return (y**3).sum(), changed["batch_stats"]

    return jax.jit(jax.grad(loss, has_aux=True))(variables["params"])


@pytest.mark.parametrize(("freeze", "trained"), [("one", {"two", "three"}), ("all", set())])
def test_frozen_stages_get_no_gradient_and_keep_their_statistics(variables, freeze, trained):
    grads, statistics = gradients(Backbone(TINY, freeze=freeze), variables)
    assert {name for name in grads if grads[name]["unit"]["conv"]["kernel"].any()} == trained
    assert {name for name in statistics if statistics[name]["unit"]["bn"]["mean"].any()} == trained


def test_rematerialisation_changes_no_result(variables):
    plain, recomputed = (gradients(Backbone(TINY, remat=remat), variables) for remat in (False, True))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4), plain, recomputed)


def test_a_grey_image_counts_as_three_equal_channels(variables):
    run = jax.jit(lambda x: Backbone(TINY).apply(variables, x, False))
    np.testing.assert_allclose(run(IMAGES), run(IMAGES.repeat(3, -1)), atol=1e-5)


def test_an_unknown_stage_is_refused():
    with pytest.raises(UserError, match="one of: one, two, three"):
        Backbone(TINY, freeze="four").frozen_stages()
