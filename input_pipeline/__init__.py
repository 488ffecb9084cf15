"""From files to pixels: source -> manifest -> store -> split. Imports neither JAX nor `chestxai_jax`."""

from importlib import import_module
from typing import TYPE_CHECKING

from input_pipeline.cache import cache_dir
from input_pipeline.config import DataConfig, Preprocessing
from input_pipeline.errors import UserError
from input_pipeline.files import atomic_write

if TYPE_CHECKING:
    from input_pipeline.dataset import Dataset, load_dataset
    from input_pipeline.images import read_image
    from input_pipeline.seen import Seen
    from input_pipeline.store import Pixels
    from input_pipeline.streaming import decode_images, find_images
    from input_pipeline.tables import read_table, write_table

__all__ = [
    "DataConfig",
    "Dataset",
    "Pixels",
    "Preprocessing",
    "Seen",
    "UserError",
    "atomic_write",
    "cache_dir",
    "decode_images",
    "find_images",
    "load_dataset",
    "read_image",
    "read_table",
    "write_table",
]

# These need NumPy or pandas, which `--help` should not wait for.
_MODULE_OF = {
    "Dataset": "dataset",
    "load_dataset": "dataset",
    "read_image": "images",
    "Seen": "seen",
    "Pixels": "store",
    "decode_images": "streaming",
    "find_images": "streaming",
    "read_table": "tables",
    "write_table": "tables",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
