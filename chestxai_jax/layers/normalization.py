"""BatchNorm over the global batch, with the ReLU that usually follows it."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from chestxai_jax.layers.placement import mean_over_devices, on_cpu

MOMENTUM = 0.9


class BatchNorm(nn.Module):
    """Normalises the last axis. Statistics are float32 and span all devices."""

    epsilon: float = 1e-5
    relu: bool = False

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        channels = x.shape[-1]
        scale = self.param("scale", nn.initializers.ones, channels)
        bias = self.param("bias", nn.initializers.zeros, channels)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, channels)
        running_var = self.variable("batch_stats", "var", jnp.ones, channels)
        if not train:
            gain = scale * lax.rsqrt(running_var.value + self.epsilon)
            return _affine(x, running_mean.value, gain, bias, self.relu)

        normalize = _normalize_fused if on_cpu() else _normalize
        y, mean, var = normalize(x, scale, bias, self.epsilon, self.relu)
        running_mean.value = MOMENTUM * running_mean.value + (1 - MOMENTUM) * lax.stop_gradient(mean)
        running_var.value = MOMENTUM * running_var.value + (1 - MOMENTUM) * lax.stop_gradient(var)
        return y


def _affine(x: Array, mean: Array, gain: Array, bias: Array, relu: bool) -> Array:
    y = (x.astype(jnp.float32) - mean) * gain + bias
    return (nn.relu(y) if relu else y).astype(x.dtype)


def _channel_means(a: Array, b: Array) -> tuple[Array, Array]:
    """The means of a and of a * b over all but the last axis, on this device."""
    count = a.size // a.shape[-1]
    # XLA's CPU reductions are far slower than its additions, so most of the sum is done as additions.
    parts = math.gcd(count, 4) if on_cpu() else 1
    a, b = (v.reshape(parts, -1, v.shape[-1]).astype(jnp.float32) for v in (a, b))
    sums = sum(a[i] for i in range(parts)), sum(a[i] * b[i] for i in range(parts))
    return jnp.sum(sums[0], 0) / count, jnp.sum(sums[1], 0) / count


def _normalize(x: Array, scale: Array, bias: Array, epsilon: float, relu: bool) -> tuple[Array, Array, Array]:
    mean, mean_square = mean_over_devices(_channel_means(x, x))
    var = jnp.maximum(mean_square - mean**2, 0)
    return _affine(x, mean, scale * lax.rsqrt(var + epsilon), bias, relu), mean, var


def _forward(x: Array, scale: Array, bias: Array, epsilon: float, relu: bool) -> tuple[tuple, tuple]:
    y, mean, var = _normalize(x, scale, bias, epsilon, relu)
    return (y, mean, var), (x, y, scale, mean, var)


def _backward(epsilon: float, relu: bool, saved: tuple, cotangents: tuple) -> tuple[Array, Array, Array]:
    """Ioffe and Szegedy's closed form: one pass for two sums and one for the input's gradient."""
    x, y, scale, mean, var = saved
    dy = jnp.where(y > 0, cotangents[0], 0) if relu else cotangents[0]
    inverse_std = lax.rsqrt(var + epsilon)
    mean_dy, mean_dy_x = _channel_means(dy, x)
    local = mean_dy, (mean_dy_x - mean * mean_dy) * inverse_std
    shift, slope = mean_over_devices(local)
    dx = scale * inverse_std * (dy - shift - (x - mean) * (inverse_std * slope))
    count = x.size // x.shape[-1]
    return dx.astype(x.dtype), local[1] * count, local[0] * count


_normalize_fused = jax.custom_vjp(_normalize, nondiff_argnums=(3, 4))
_normalize_fused.defvjp(_forward, _backward)
