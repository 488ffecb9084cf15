"""Dual_Pachi's L branch, started from the most useful channels of Inception's own stem."""

import numpy as np

_UNITS = "Conv2d_1a_3x3", "Conv2d_2a_3x3", "Conv2d_2b_3x3"
_NEXT_KERNEL = "params", "trunk", "widen", "Conv2d_3b_1x1", "conv", "kernel"


def narrow_stem(imagenet: dict, width: int) -> dict:
    """Tensors by path, for the L branch and for the trunk's first layer, which reads it in its new order."""
    stem = imagenet["params"]["stem"]
    kernels = [stem[unit]["conv"]["kernel"] for unit in _UNITS]
    kernels.append(imagenet["params"]["widen"]["Conv2d_3b_1x1"]["conv"]["kernel"])

    # A grey picture meets the sum of a kernel's three colour planes; a filter for colour then cancels out.
    grey = kernels[0].sum(axis=2, keepdims=True)
    alive = _norms(grey, 3) / _norms(kernels[0], 3)
    kernel, tensors = grey, {}
    for unit, reader, count in zip(_UNITS, kernels[1:], (width, width, 2 * width), strict=True):
        norm = stem[unit]["bn"]
        order = np.argsort(-alive * np.abs(norm["scale"]) * _norms(reader, 2), kind="stable")
        kept = order[:count]
        tensors["params", "l_branch", unit, "conv", "kernel"] = kernel[..., kept]
        tensors |= {("params", "l_branch", unit, "bn", name): value[kept] for name, value in norm.items()}
        kernel, alive = reader[:, :, kept], 1
    return tensors | {_NEXT_KERNEL: kernels[-1][:, :, order]}


def _norms(kernel: np.ndarray, axis: int) -> np.ndarray:
    return np.linalg.norm(np.moveaxis(kernel, axis, 0).reshape(kernel.shape[axis], -1), axis=1)
