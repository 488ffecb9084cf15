import jax
import numpy as np
from scipy.ndimage import correlate
from scipy.special import expit

from chestxai_jax.layers.gates import BottleneckAttention, ConvolutionalBlockAttention, SqueezeExcite

X = np.random.default_rng(0).normal(size=(4, 9, 10, 32)).astype(np.float32)


def run(layer, *arguments):
    """The layer's output under random parameters, and those parameters."""
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(lambda: layer.init(jax.random.key(0), X, *arguments))
    variables = jax.tree.map(lambda x: rng.normal(0, 0.3, x.shape).astype(np.float32), shapes)
    with jax.default_matmul_precision("highest"):
        y, _ = jax.jit(lambda v, x: layer.apply(v, x, *arguments, mutable=True))(variables, X)
    return y, variables["params"]


def mlp(x, params):
    first, second = params["conv_reduce"], params["conv_expand"]
    return np.maximum(x @ first["kernel"][0, 0] + first["bias"], 0) @ second["kernel"][0, 0] + second["bias"]


def convolve(x, params, dilation=1):
    size, _, inputs, outputs = params["kernel"].shape
    kernel = np.zeros(((size - 1) * dilation + 1,) * 2 + (inputs, outputs))
    kernel[::dilation, ::dilation] = params["kernel"]
    planes = [
        sum(correlate(x[..., i], kernel[None, ..., i, o], mode="constant") for i in range(inputs))
        for o in range(outputs)
    ]
    return np.stack(planes, -1)


def normalize(x, params):
    return (x - x.mean((0, 1, 2))) / np.sqrt(x.var((0, 1, 2)) + 1e-5) * params["scale"] + params["bias"]


def test_squeeze_excite():
    y, params = run(SqueezeExcite(8))
    np.testing.assert_allclose(y, X * expit(mlp(X.mean((1, 2), keepdims=True), params)), atol=1e-5)


def test_cbam():
    y, params = run(ConvolutionalBlockAttention())
    assert params["channel"]["conv_reduce"]["bias"].size == 32 // 16
    pools = X.mean((1, 2), keepdims=True), X.max((1, 2), keepdims=True)
    x = X * expit(sum(mlp(pool, params["channel"]) for pool in pools))
    gate = expit(convolve(np.stack([x.mean(-1), x.max(-1)], -1), params["spatial"]))
    np.testing.assert_allclose(y, x * gate, atol=1e-5)


def test_bottleneck_attention():
    y, params = run(BottleneckAttention(), True)
    channel = normalize(mlp(X.mean((1, 2), keepdims=True), params["channel"]), params["channel_norm"])
    spatial = X
    for index, dilation in enumerate([1, 4, 4, 1]):
        spatial = convolve(spatial, params[f"spatial{index}"], dilation)
        spatial = normalize(spatial, params[f"spatial{index}_norm"])
        spatial = np.maximum(spatial, 0) if index < 3 else spatial
    np.testing.assert_allclose(y, X + X * expit(channel + spatial), atol=1e-3)
