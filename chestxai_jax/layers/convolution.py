"""Convolution, with gradients in the forms that the CPU runs fastest."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from chestxai_jax.layers.placement import on_cpu
from chestxai_jax.layers.windows import Padding, Pairs, explicit_padding, pad, pair, window_offsets

LAYOUT = "NHWC", "HWIO", "NHWC"
# Values in one image's patches, above which images are unfolded one at a time to save memory.
LARGE_UNFOLDING = 2**22


class Conv(nn.Module):
    """`padding` is pixels on each side, "SAME" (TensorFlow's rule) or "VALID"."""

    features: int
    size: int | tuple[int, int] = 1
    stride: int = 1
    padding: Padding = "SAME"
    use_bias: bool = False
    dilation: int = 1

    @nn.compact
    def __call__(self, x: Array) -> Array:
        size = pair(self.size)
        kernel = self.param("kernel", nn.initializers.he_uniform(), (*size, x.shape[-1], self.features))
        height, width = ((side - 1) * self.dilation + 1 for side in size)
        padding = explicit_padding(x, (height, width), self.stride, self.padding)
        if on_cpu() and self.dilation == 1:
            y = _convolve_fast(x, kernel.astype(x.dtype), padding, self.stride)
        else:
            y = _convolve(x, kernel.astype(x.dtype), padding, self.stride, self.dilation)
        if self.use_bias:
            # Added in float32, so that its gradient is not summed in bfloat16.
            y = (y + self.param("bias", nn.initializers.zeros, self.features)).astype(x.dtype)
        return y


def _convolve(x: Array, kernel: Array, padding: Pairs, stride: int, dilation: int = 1) -> Array:
    return lax.conv_general_dilated(x, kernel, pair(stride), padding, None, pair(dilation), LAYOUT)


def _input_gradient(x: Array, kernel: Array, dy: Array, padding: Pairs, stride: int) -> Array:
    """An ordinary forward convolution, which XLA hands to oneDNN; autodiff's form it does not.

    Under a stride, each place in a stride x stride cell of x meets its own few taps of the kernel.
    The places become channels, so nothing is multiplied by the zeros of a dilated dy.
    """
    rows, columns = (-(-side // stride) for side in kernel.shape[:2])
    inputs, outputs = kernel.shape[2:]
    filled = [(0, -side % stride) for side in kernel.shape[:2]]
    taps = jnp.pad(kernel, [*filled, (0, 0), (0, 0)]).reshape(rows, stride, columns, stride, inputs, outputs)
    taps = taps[::-1, :, ::-1].transpose(0, 2, 5, 1, 3, 4).reshape(rows, columns, outputs, -1)
    reach = tuple(
        (count - 1 - low // stride, -(-(low + side) // stride) - windows)
        for count, (low, _), side, windows in zip(
            (rows, columns), padding, x.shape[1:3], dy.shape[1:3], strict=True
        )
    )
    cells = _convolve(dy, taps, reach, 1)
    batch, height, width, _ = cells.shape
    dx = (
        cells.reshape(batch, height, width, stride, -1)
        .swapaxes(2, 3)
        .reshape(batch, height * stride, -1, inputs)
    )
    top, left = (low % stride for low, _ in padding)
    return dx[:, top : top + x.shape[1], left : left + x.shape[2]]


def _kernel_gradient(x: Array, kernel: Array, dy: Array, padding: Pairs, stride: int) -> Array:
    """One matrix product over unfolded patches, unless unfolding would cost more than it saves."""
    rows, columns, inputs, outputs = kernel.shape
    taps = rows * columns
    cheap_to_unfold = taps <= 9 and min(inputs, outputs) >= 48 and x.dtype == jnp.bfloat16
    if taps > 1 and not cheap_to_unfold:
        return jax.linear_transpose(lambda kernel: _convolve(x, kernel, padding, stride), kernel)(dy)[0]

    def product(x: Array, dy: Array) -> Array:
        patches = jnp.concatenate(window_offsets(pad(x, padding), (rows, columns), stride), axis=-1)
        return (patches.reshape(-1, taps * inputs).T @ dy.reshape(-1, outputs)).reshape(kernel.shape)

    # Without the barrier XLA unfolds during the forward pass, and holds every layer's patches at once.
    x, dy = lax.optimization_barrier((x, dy))
    if taps > 1 and dy.shape[1] * dy.shape[2] * taps * inputs > LARGE_UNFOLDING:
        return lax.map(lambda image: product(*image), (x[:, None], dy[:, None])).sum(0)
    return product(x, dy)


def _forward(x: Array, kernel: Array, padding: Pairs, stride: int) -> tuple[Array, tuple[Array, Array]]:
    return _convolve(x, kernel, padding, stride), (x, kernel)


def _backward(padding: Pairs, stride: int, saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    return _input_gradient(*saved, dy, padding, stride), _kernel_gradient(*saved, dy, padding, stride)


_convolve_fast = jax.custom_vjp(lambda *arguments: _convolve(*arguments), nondiff_argnums=(2, 3))
_convolve_fast.defvjp(_forward, _backward)
