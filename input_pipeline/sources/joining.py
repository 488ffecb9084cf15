"""From a cell of a label table to files: by path, name, folder or DICOM tag, and never by order."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple
from unicodedata import normalize

from input_pipeline.catalogue import Entry, describe
from input_pipeline.files import absolute, split_frame
from input_pipeline.scan import Scan, scan_folder, stem
from input_pipeline.wording import quoted


class Match(NamedTuple):
    files: list[str]
    problem: str = ""


class Finder:
    """Looks below `root` or, without one, below the table's own folder."""

    def __init__(self, root: str, table_folder: str) -> None:
        self._moved = bool(root)
        self._root = root or table_folder

    @cached_property
    def _scan(self) -> Scan:
        return scan_folder(self._root)

    @property
    def has_searched(self) -> bool:
        return "_scan" in vars(self)

    def count_unlisted(self, files: Iterable[str]) -> int:
        return len(set(map(self._scan.path, self._scan.images)) - {split_frame(file)[0] for file in files})

    def by_tag(self, cells: Sequence[str], tag: str) -> list[Match]:
        """Cells that no file has as its tag may still be the names of files or folders."""
        tagged = defaultdict(list)
        for path, entry in describe(map(self._scan.path, self._scan.images)).items():
            if isinstance(entry, Entry) and tag in entry.header.tags:
                tagged[entry.header.tags[tag]].append(path)
        if not tagged:
            return self.by_name(cells, None)
        missing = Match([], f"no DICOM file below {self._root} has this {tag}")
        return [Match(tagged[cell]) if cell in tagged else missing for cell in cells]

    def by_name(self, cells: Sequence[str], folders: Sequence[str] | None) -> list[Match]:
        """`folders` is a column that may hold each file's folder."""
        paths = [cell.replace("\\", "/") for cell in cells]
        direct = [self._direct(cell) or self._direct(path) for cell, path in zip(cells, paths, strict=True)]
        if folders:
            inside = (
                f"{folder}/{path}".replace("\\", "/") for folder, path in zip(folders, paths, strict=True)
            )
            direct = [self._direct(path) or file for path, file in zip(inside, direct, strict=True)]
        matches = [Match([file] if file else [], "" if file else "no such file") for file in direct]

        # Paths from another machine lose their leading folders. All that start alike lose equally many,
        # so that a missing COVID/1.png is never taken to be Normal/1.png.
        alike = defaultdict(list)
        for row, path in enumerate(paths):
            alike[path.partition("/")[0] if _is_absolute(path) else "."].append(row)
        for rows in alike.values():
            outside = [row for row in rows if not direct[row] or not direct[row].startswith(self._root)]
            sought = outside if self._moved else [row for row in rows if not direct[row]]
            if not sought or (len(sought) < len(rows) and _is_absolute(paths[rows[0]])):
                continue
            names = {row: [name for name in paths[row].split("/") if name not in ("", ".")] for row in sought}
            depths = range(max(map(len, names.values())) if len(sought) == len(rows) else 1)
            for dropped in depths:
                found = {row: self._search("/".join(names[row][dropped:])) for row in sought}
                if any(found.values()):
                    for row, match in found.items():
                        if match and (match.files or not direct[row]):
                            matches[row] = match
                    break
        return matches

    def _direct(self, cell: str) -> str:
        # os.path, because pathlib would double the time that a long table takes.
        file = absolute(os.path.join(self._root, cell))  # noqa: PTH118
        return file if os.path.isfile(split_frame(file)[0]) else ""  # noqa: PTH113

    def _search(self, ending: str) -> Match | None:
        """The one file, or the one folder's files, whose path ends so."""
        path, frame = split_frame(ending)
        places = self._endings.get(_comparable(path))
        if not places:
            return None
        if len(places) > 1:
            return Match([], f"could be any of {quoted(sorted(places)[:3])}: give more of the path")
        (images,) = places.values()
        return Match([self._scan.path(image) + ("" if frame is None else f"#{frame}") for image in images])

    @cached_property
    def _endings(self) -> dict[str, dict[str, list[str]]]:
        """For every ending of a path, with and without its suffix: the files and folders, and their images."""
        contents = defaultdict(list)
        for image in self._scan.images:
            names = image.split("/")
            for depth in range(len(names)):
                contents["/".join(names[: depth + 1])].append(image)
        endings: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for place, images in contents.items():
            names = _comparable(place).split("/")
            for depth in range(len(names)):
                ending = "/".join(names[depth:])
                endings[ending][place] = endings[stem(ending)][place] = images
        return endings


def _comparable(path: str) -> str:
    """Windows ignores case, and macOS stores accents apart from their letters."""
    return normalize("NFC", path).casefold()


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or path[1:3] == ":/"
