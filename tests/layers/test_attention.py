import itertools

import jax
import numpy as np
import pytest
from scipy.special import erf, softmax

from chestxai_jax.layers.attention import EncoderBlock, PatchTransformer, SelfAttention

HEADS, WIDTH = 2, 8


def random_params(layer, *inputs):
    random = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: layer.init(jax.random.key(0), *inputs))["params"]
    return jax.tree.map(lambda s: random.normal(0, 0.5, s.shape), shapes)


def dense(p, x):
    return x @ p["kernel"] + p["bias"]


def attend(p, tokens, bias=(0,) * HEADS):
    """Equations 7 and 8, for one sequence."""
    query, key, value = (
        np.split(part, HEADS, axis=1) for part in np.split(dense(p["qkv"], tokens), 3, axis=1)
    )
    heads = [
        softmax(q @ k.T / np.sqrt(WIDTH / HEADS) + b, axis=1) @ v
        for q, k, v, b in zip(query, key, value, bias, strict=True)
    ]
    return dense(p["out"], np.concatenate(heads, axis=1))


def swin(p, grid, window, shift):
    """As Liu et al. describe it: roll, cut into windows, mask what wrapped round, and roll back."""
    places = np.roll(np.indices(grid.shape[:2]).transpose(1, 2, 0), -shift, (0, 1))
    rolled, result = np.roll(grid, -shift, (0, 1)), np.empty_like(grid)
    for top, left in itertools.product(*(range(0, side, window) for side in grid.shape[:2])):
        cut = np.s_[top : top + window, left : left + window]
        offset = np.indices((window, window)).reshape(2, -1)
        offset = offset[:, :, None] - offset[:, None] + window - 1
        wrapped = places[cut].reshape(-1, 2) < shift
        mask = np.where((wrapped[:, None] == wrapped).all(-1), 0, -np.inf)
        bias = p["relative_bias"][:, offset[0], offset[1]] + mask
        result[cut] = attend(p, rolled[cut].reshape(-1, WIDTH), bias).reshape(window, window, WIDTH)
    return np.roll(result, shift, (0, 1))


def test_an_encoder_block_follows_equations_7_to_11():
    x, block = np.random.default_rng(1).normal(size=(1, 2, 3, WIDTH)), EncoderBlock(HEADS, 16, dropout=0.5)
    p = random_params(block, x, False)

    def layer_norm(p, x):
        return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6) * p["scale"] + p[
            "bias"
        ]

    tokens = x.reshape(6, WIDTH)
    tokens = layer_norm(p["attention_norm"], tokens + attend(p["attention"], tokens))
    hidden = dense(p["mlp_in"], tokens)
    tokens = layer_norm(
        p["mlp_norm"], tokens + dense(p["mlp_out"], hidden * (1 + erf(hidden / np.sqrt(2))) / 2)
    )
    np.testing.assert_allclose(block.apply({"params": p}, x, False).reshape(6, WIDTH), tokens, atol=1e-4)


@pytest.mark.parametrize(("window", "shift"), [(2, 0), (2, 1), (3, 1)])
def test_masked_windows_equal_swins_rolled_ones(window, shift):
    x, layer = np.random.default_rng(2).normal(size=(1, 6, 6, WIDTH)), SelfAttention(HEADS, window, shift)
    p = random_params(layer, x)
    np.testing.assert_allclose(layer.apply({"params": p}, x)[0], swin(p, x[0], window, shift), atol=1e-4)


def test_each_token_embeds_its_own_patch_and_odd_sides_are_padded():
    x, layer = (
        np.random.default_rng(3).normal(size=(1, 3, 4, 5)).astype(np.float32),
        PatchTransformer(width=WIDTH, depth=0),
    )
    p = random_params(layer, x, False)
    padded = np.pad(x[0], [(0, 1), (0, 0), (0, 0)])
    expected = [[dense(p["embed"], padded[i : i + 2, j : j + 2].ravel()) for j in (0, 2)] for i in (0, 2)]
    np.testing.assert_allclose(layer.apply({"params": p}, x, False)[0], expected + p["positions"], atol=1e-5)
