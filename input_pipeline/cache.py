"""The user's cache folder: everything in it can be made again."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs

from input_pipeline.errors import UserError
from input_pipeline.files import absolute, atomic_write

# The Cache Directory Tagging convention: backup tools skip a folder with this file, and we clear no other.
_TAG = "CACHEDIR.TAG"
_TAG_TEXT = b"Signature: 8a477f597d28d172789f06886806bc55\n# Made by chestxai.\n"


def cache_root() -> Path:
    named = os.environ.get("CHESTXAI_CACHE")
    return Path(absolute(Path(named).expanduser())) if named else platformdirs.user_cache_path("chestxai")


def cache_dir(name: str) -> Path:
    """A subfolder of the cache that only its owner can read."""
    folder = cache_root() / name
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        if not any(folder.iterdir()):
            (folder / _TAG).write_bytes(_TAG_TEXT)
    except OSError as error:
        raise UserError(
            f"Cannot use the cache folder {folder}: {error.strerror}. Name another in CHESTXAI_CACHE."
        ) from error
    return folder


def cached_folder(folder: Path, fill: Callable[[Path], object]) -> Path:
    """`folder`, filled first by exactly one process if it is not there yet."""
    from filelock import FileLock

    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with atomic_write(folder) as temporary:
                temporary.mkdir()
                fill(temporary)
    return folder


def cache_sizes() -> dict[str, int]:
    """Bytes in each of our subfolders. Whatever else the cache folder holds is not ours."""
    ours = [tag.parent for tag in sorted(cache_root().glob(f"*/{_TAG}")) if tag.read_bytes() == _TAG_TEXT]
    return {folder.name: sum(path.lstat().st_size for path in folder.rglob("*")) for folder in ours}


def clear_cache(names: list[str]) -> None:
    known = cache_sizes()
    if unknown := [name for name in names if name not in known]:
        raise UserError(f"The cache has no part {unknown[0]!r}. It holds: {', '.join(known) or 'nothing'}.")
    for name in set(names):
        shutil.rmtree(cache_root() / name)
