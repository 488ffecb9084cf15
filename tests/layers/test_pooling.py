import flax.linen as nn
import jax
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from chestxai_jax.layers.pooling import average_pool, box_blur, box_blur_inside, max_pool

sides = st.tuples(st.integers(3, 10), st.integers(3, 10))
dtypes = st.sampled_from(["float32", "bfloat16"])


def check_against_autodiff(ours, plain, sides, dtype, levels=64):
    """Values are whole numbers, below zero too; with few `levels`, most windows hold a tie."""
    rng = np.random.default_rng(0)
    x = rng.integers(-levels, 1, (2, *sides, 3)).astype(np.float32)
    dy = rng.integers(-8, 9, jax.eval_shape(plain, x).shape).astype(np.float32)

    def with_gradient(function, x, dy):
        y, backward = jax.vjp(function, x)
        return y, *backward(dy.astype(x.dtype))

    found, expected = jax.jit(
        lambda x, dy: (with_gradient(ours, x.astype(dtype), dy), with_gradient(plain, x, dy))
    )(x, dy)
    for ours_, plain_ in zip(found, expected, strict=True):
        assert ours_.dtype == dtype
        rounding = 2**-7 if dtype == "bfloat16" else 1e-6
        np.testing.assert_allclose(np.asarray(ours_, np.float32), plain_, rtol=rounding, atol=1e-5)


@settings(max_examples=10)
@given(
    window=st.sampled_from([(3, 2), (2, 2), (3, 1), (3, 3)]),
    padding=st.sampled_from(["VALID", "SAME", 1]),
    sides=sides,
    dtype=dtypes,
    levels=st.sampled_from([1, 64]),
)
@example(window=(3, 2), padding="VALID", sides=(8, 9), dtype="bfloat16", levels=1)
def test_max_pool_and_its_gradient(window, padding, sides, dtype, levels):
    size, stride = window
    pads = padding if isinstance(padding, str) else [(padding, padding)] * 2
    check_against_autodiff(
        lambda x: max_pool(x, size, stride, padding),
        lambda x: nn.max_pool(x, (size, size), (stride, stride), pads),
        sides,
        dtype,
        levels,
    )


@settings(max_examples=4)
@given(sides=sides, dtype=dtypes)
@example(sides=(1, 1), dtype="float32")
def test_box_blur_and_its_gradient(sides, dtype):
    check_against_autodiff(box_blur, lambda x: nn.avg_pool(x, (3, 3), padding="SAME"), sides, dtype)


@pytest.mark.parametrize("sides", [(1, 2), (4, 5)])
def test_blur_inside_leaves_the_padding_out(sides):
    def plain(x):
        return nn.avg_pool(x, (3, 3), padding="SAME", count_include_pad=False)

    check_against_autodiff(box_blur_inside, plain, sides, "float32")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_average_pool_drops_an_odd_edge(dtype):
    check_against_autodiff(average_pool, lambda x: nn.avg_pool(x, (2, 2), (2, 2)), (6, 7), dtype)
