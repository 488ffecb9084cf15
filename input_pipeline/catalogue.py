"""Each file's content hash and header, remembered so that a second start opens no image."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from input_pipeline.cache import cache_dir
from input_pipeline.images import explained, read_header
from input_pipeline.journal import Journal
from input_pipeline.parallel import map_in_order, with_progress
from input_pipeline.pictures import Header, Unreadable

_FORMAT = 1  # raise it when `Header` or the way that it is read changes
_FILES_PER_COMMIT = 2048


@dataclass(frozen=True)
class Entry:
    content: str
    header: Header


def describe(paths: Iterable[str]) -> dict[str, Entry | Unreadable]:
    """The entry of every file, or the reason that it has none."""
    journal = Journal(cache_dir("store") / f"files-v{_FORMAT}.journal")
    described: dict[str, Entry | Unreadable] = {}
    keys = {}
    for path in dict.fromkeys(paths):
        try:
            keys[path] = _version_key(path)
        except Unreadable as error:
            described[path] = Unreadable(str(error))

    new = [path for path, key in keys.items() if key not in journal]
    results = zip(new, with_progress(map_in_order(_read, new), len(new), "Reading headers"), strict=True)
    while some := dict(islice(results, _FILES_PER_COMMIT)):
        described |= some
        good = {keys[path]: entry for path, entry in some.items() if isinstance(entry, Entry)}
        journal.add({key: [entry.content, vars(entry.header)] for key, entry in good.items()})

    for path, key in keys.items():
        if path not in described:
            content, header = journal[key]
            described[path] = Entry(content, Header(**header))
    return described


def _version_key(path: str) -> str:
    with explained():
        status = os.stat(path)  # noqa: PTH116 (twice as quick, and a second start does little else)
    # The change time gives away a file replaced by one of equal size and modification time.
    version = f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return hashlib.sha256(version.encode()).hexdigest()[:32]


def _read(path: str) -> Entry | Unreadable:
    try:
        header = read_header(path)
        digest = hashlib.sha256()
        with explained(), Path(path).open("rb") as stream:
            while block := stream.read(2**20):
                digest.update(block)
    except Unreadable as error:
        return Unreadable(str(error))
    return Entry(digest.hexdigest()[:32], header)
