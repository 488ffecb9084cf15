"""Finding a model's layers by name, reading their outputs, and running on from other values."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from chestxai_jax.layers.convolution import Conv
from chestxai_jax.layers.windows import explicit_padding, pair
from chestxai_jax.models import Model
from input_pipeline import UserError

# Shapes are traced on an image this much larger, where trimmed borders no longer hide a layer's stride.
_ENLARGEMENT = 8192


@dataclass(frozen=True)
class Layer:
    name: str  # NETWORK, or NETWORK:STAGE as in model.freeze
    stride: int  # input pixels from one cell to the next
    cells: int  # along each side
    final: bool  # whether this is a map that `encode` hands to the head
    shift: float  # input pixels, down and right, by which uneven padding moves what the cells see


def _layer_name(context: nn.module.InterceptorContext) -> str:
    return ":".join(context.module.path) if context.method_name == "__call__" else ""


def read_layers(model: Model, variables: dict, images: Array) -> tuple[dict[str, Array], dict[str, Array]]:
    """The output of each of the encoder's modules and backbone stages, in order; and the final maps."""
    outputs, backbones = {}, model.backbones()

    def record(method: Callable, args: tuple, kwargs: dict, context: nn.module.InterceptorContext) -> Any:
        output, path = method(*args, **kwargs), context.module.path
        if (name := _layer_name(context)) and len(path) <= (2 if path[0] in backbones else 1):
            outputs[name] = output
        return output

    with nn.intercept_methods(record):
        final: Any = model.apply(variables, images, False, method="encode")
    return outputs, final


def run_from(model: Model, variables: dict, images: Array, outputs: Mapping[str, Array]) -> tuple[Any, Any]:
    """The model's `Output` and what it sows, with these values in place of the named layers' own.

    XLA drops whatever only fed the replaced layers, so no layer is computed twice.
    """

    def replace(method: Callable, args: tuple, kwargs: dict, context: nn.module.InterceptorContext) -> Any:
        name = _layer_name(context)
        return outputs[name] if name in outputs else method(*args, **kwargs)

    with nn.intercept_methods(replace):
        return model.apply(variables, images, False, mutable=["intermediates"])


def find_layers(model: Model, variables: dict, size: int, channels: int) -> list[Layer]:
    layers, side = [], size + _ENLARGEMENT
    shifts: dict[str, float] = {}

    def note_shift(method: Callable, args: tuple, kwargs: dict, context: nn.module.InterceptorContext) -> Any:
        # The model's own convolutions only. A backbone's maps stay where pytorch-grad-cam puts them.
        if (
            isinstance(context.module, Conv)
            and len(context.module.path) == 1
            and (name := _layer_name(context))
        ):
            shifts[name] = _shift(context.module, args[0]) * round(side / args[0].shape[1])
        return method(*args, **kwargs)

    def measure(variables: dict, images: Array) -> None:
        with nn.intercept_methods(note_shift):
            outputs, final = read_layers(model, variables, images)
        shift = 0.0
        for name, output in outputs.items():
            shift += shifts.get(name, 0)
            if len(output) == len(images):  # Dual_Pachi's AB branch is one constant for all grey images
                stride = round(images.shape[1] / output.shape[1])
                cells = output.shape[1] - round(_ENLARGEMENT / stride)
                layers.append(Layer(name, stride, cells, any(output is x for x in final.values()), shift))

    jax.eval_shape(measure, variables, jax.ShapeDtypeStruct((2, side, side, channels), np.float32))
    return layers


def _shift(convolution: Conv, x: Array) -> float:
    """From the centre of the first cell to that of the first window, in the pixels of `x`."""
    span = (pair(convolution.size)[0] - 1) * convolution.dilation + 1
    (before, _), _ = explicit_padding(x, (span, span), convolution.stride, convolution.padding)
    return (span - convolution.stride) / 2 - before


def choose_layers(layers: Collection[Layer], wanted: str | None) -> list[Layer]:
    """A bare STAGE means that stage of every network that has it. None means each network's last map."""
    if wanted is None:
        return [_with_places(layer, layers) for layer in layers if layer.final and ":" not in layer.name]
    chosen = [layer for layer in layers if wanted in (layer.name, layer.name.partition(":")[2])]
    if not chosen:
        names = ", ".join(layer.name for layer in layers)
        raise UserError(f"This model has no layer {wanted!r}. Its layers are: {names}.")
    return chosen


def _with_places(last: Layer, layers: Collection[Layer]) -> Layer:
    """A single cell, as Inception leaves of a small image, shows no place: step back to a stage with more."""
    stages = [layer for layer in layers if layer.name.startswith(f"{last.name}:")]
    return next((layer for layer in reversed([*stages, last]) if layer.cells > 1), last)
