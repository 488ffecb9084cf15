"""timm's safetensors files as Flax variables. Every tensor must be accounted for."""

from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError

from chestxai_jax.backbones.base import Architecture, Backbone
from input_pipeline import UserError

_TIMM_LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}
_KERNEL_AXES = (2, 3, 1, 0)  # (out, in, height, width) to (height, width, in, out)


def weights_file(architecture: Architecture, local: str = "") -> Path:
    """`local` is a file, or a folder of files named as the repositories are. Without it, download."""
    name = architecture.repository.split("/")[1] + ".safetensors"
    if local:
        path = Path(local).expanduser()
        path = path / name if path.is_dir() else path
        if not path.is_file():
            raise UserError(f"model.weights: there is no file {path}.")
        return path

    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(architecture.repository, "model.safetensors"))
    except Exception as error:  # Its HTTP client's errors share no narrower base.
        raise UserError(
            f"Could not download the weights {architecture.repository}: {error}\n"
            "Run `chestxai prepare` on a machine with a network; or save the repository's model.safetensors as "
            f"FOLDER/{name} and pass --config.model.weights=FOLDER; or pass --config.model.pretrained=False."
        ) from error


def load_weights(architecture: Architecture, file: Path) -> dict:
    """The whole backbone's variables, as {collection: {stage: ...}}."""
    try:
        tensors = safetensors.numpy.load_file(file)
    except SafetensorError as error:
        raise UserError(f"{file} is not a safetensors file: {error}") from error
    tensors = {
        name: tensor.transpose(_KERNEL_AXES) if tensor.ndim == len(_KERNEL_AXES) else tensor
        for name, tensor in tensors.items()
        if not name.startswith(architecture.classifier) and not name.endswith(".num_batches_tracked")
    }
    images = jax.ShapeDtypeStruct((1, 96, 96, 3), np.float32)
    shapes = flatten_dict(
        jax.eval_shape(lambda x: Backbone(architecture).init(jax.random.key(0), x, False), images)
    )
    # A path is (collection, stage, timm's modules..., leaf).
    paths = {".".join([*path[2:-1], _TIMM_LEAVES[path[-1]]]): path for path in shapes}
    faults = {
        "missing": paths.keys() - tensors.keys(),
        "unused": tensors.keys() - paths.keys(),
        "misshapen": {
            name for name in paths.keys() & tensors.keys() if tensors[name].shape != shapes[paths[name]].shape
        },
    }
    if any(faults.values()):
        found = "; ".join(
            f"{len(names)} {kind}, such as {min(names)}" for kind, names in faults.items() if names
        )
        raise UserError(f"{file} does not hold the tensors of {architecture.repository}: {found}.")
    return unflatten_dict({path: tensors[name].astype(np.float32) for name, path in paths.items()})
