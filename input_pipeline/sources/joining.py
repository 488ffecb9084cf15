"""From a cell of a label table to files: by path, name, folder or DICOM tag, and never by order."""

import os
import posixpath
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
        """Where no file has the tag at all, as after an export to PNG, the cells are taken for names."""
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
            inside = [posixpath.join(*pair).replace("\\", "/") for pair in zip(folders, paths, strict=True)]
            if any(found := list(map(self._direct, inside))):
                paths, direct = inside, found
        matches = [Match([file] if file else [], "" if file else "no such file") for file in direct]

        alike = defaultdict(list)
        for row, path in enumerate(paths):
            alike[path.partition("/")[0] if _is_absolute(path) else None].append(row)
        for drive, rows in alike.items():
            sought = [row for row in rows if not direct[row]]
            in_place = any(direct[row].startswith(self._root) for row in rows)
            # Where some absolute paths are right, the rest are missing, unless a root says they have moved.
            if drive is not None and len(sought) < len(rows) and (in_place or not self._moved):
                continue
            searched = self._search_all([paths[row] for row in sought], whole=in_place)
            for row, match in zip(sought, searched, strict=True):
                matches[row] = match or matches[row]
        return matches

    def _search_all(self, paths: list[str], whole: bool) -> list[Match | None]:
        """Paths from another machine lose leading folders, unless `whole`, until some lead to files.

        All lose equally many, so that a missing COVID/1.png is never taken to be Normal/1.png.
        """
        parted = [[name for name in path.split("/") if name not in ("", ".")] for path in paths]
        for dropped in range(1 if whole else max(map(len, parted), default=0)):
            found = [self._search("/".join(names[dropped:])) for names in parted]
            if any(found):
                return found
        return [None] * len(paths)

    def mask_path(self, mask: str, cell: str, file: str) -> str:
        """Where a table's mask is, given that its `cell` has led to `file`: a mask moves with its image."""
        mask, cell = mask.replace("\\", "/"), cell.replace("\\", "/")
        if not mask or (direct := self._direct(mask)):
            return mask and direct
        return self._direct(posixpath.join(file, posixpath.relpath(mask, cell or "."))) or mask

    def _direct(self, cell: str) -> str:
        # os.path, because pathlib would double the time that a long table takes.
        file = absolute(os.path.join(self._root, cell))  # noqa: PTH118
        return file if os.path.isfile(split_frame(file)[0]) else ""  # noqa: PTH113

    def _search(self, ending: str) -> Match | None:
        """The one file, or the one folder's files, whose path ends so."""
        path, frame = (ending, None) if _comparable(ending) in self._endings else split_frame(ending)
        places = self._endings.get(_comparable(path))
        if not places:
            return None
        if len(places) > 1:
            return Match([], f"could be any of {quoted(sorted(places)[:3])}: give more of the path")
        (images,) = places.values()
        return Match([self._scan.path(image) + ("" if frame is None else f"#{frame}") for image in images])

    @cached_property
    def _endings(self) -> dict[str, dict[str, list[str]]]:
        """For each ending of a path, with or without suffix: the files and folders, and their images."""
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
