"""Paths, and writing to them safely."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_FRAME = re.compile(r"(.+)#([0-9]+)", re.DOTALL)


def absolute(path: str | Path) -> str:
    """Links stay unresolved: a link's own name and folder may be what gives an image its class."""
    return os.path.abspath(path)  # noqa: PTH100


def split_frame(file: str) -> tuple[str, int | None]:
    """`path#N` as `(path, N)`; any other `file` as `(file, None)`."""
    match = _FRAME.fullmatch(file)
    if match and not Path(file).exists():
        return match[1], int(match[2])
    return file, None


@contextmanager
def atomic_write(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, for a file or a folder, that becomes `path` only if the block finishes."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        if temporary.is_dir():
            shutil.rmtree(temporary)
        temporary.unlink(missing_ok=True)
