"""A mapping on disk that only grows, that processes can share, and that survives a kill at any moment."""

import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock


class Journal:
    """One line for each entry: checksum, key, JSON. A line that a crash has torn fails its checksum."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock = FileLock(f"{path}.lock")
        self._entries: dict[bytes, bytes] = {}
        self._read_to = 0
        path.touch(mode=0o600)
        self.refresh()

    def __contains__(self, key: str) -> bool:
        return key.encode() in self._entries

    def __getitem__(self, key: str) -> Any:
        return json.loads(self._entries[key.encode()])

    def refresh(self) -> None:
        """Take in what has been added since the last look."""
        with self.path.open("rb") as stream:
            stream.seek(self._read_to)
            for line in stream:
                if not line.endswith(b"\n"):
                    break
                self._read_to += len(line)
                checksum, _, entry = line[:-1].partition(b" ")
                if entry and checksum == b"%x" % zlib.crc32(entry):
                    key, _, value = entry.partition(b" ")
                    self._entries[key] = value

    def add(self, values: Mapping[str, Any]) -> None:
        """Keys hold no white space."""
        entries = [f"{key} {json.dumps(value)}".encode() for key, value in values.items()]
        with self.lock, self.path.open("ab") as stream:
            # The first newline ends whatever a killed writer left.
            stream.write(b"\n" + b"".join(b"%x %s\n" % (zlib.crc32(entry), entry) for entry in entries))
            stream.flush()
            os.fsync(stream.fileno())
        self.refresh()
