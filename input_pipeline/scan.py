"""Finding the images in a folder, and telling them from masks and litter."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.images import first_bytes, is_dicom
from input_pipeline.wording import counted, quoted

_READABLE = "png jpg jpeg jpe jfif tif tiff bmp webp gif jp2 pgm ppm dcm dicom ima"
_UNSUPPORTED = "nii nii.gz mha mhd nrrd heic heif avif jxl mp4 avi mov"  # to be reported, not passed over
_IMAGE_SUFFIXES = tuple(f".{suffix}" for suffix in f"{_READABLE} {_UNSUPPORTED}".split())
_IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*")
_LITTER = {
    "__macosx",
    "__pycache__",
    "@eadir",
    "$recycle.bin",
    "system volume information",
    "lost+found",
    "thumbs.db",
    "desktop.ini",
    "dicomdir",
}
_MASK_FOLDER = re.compile(
    r"(.*\b)?masks?(\b.*)?|(lung|lesion|infection)? ?(masks?|segs?|segmentations?)"
    r"|gt|ground ?truths?|annotations?|seeds"
)
_MASK_FILE = re.compile(r"(?:(.+)[ _.-])?(?:mask|seg)(?:[ _-]?\d+)?|mask[ _-](.+)", re.IGNORECASE)


@dataclass
class Scan:
    """The files below `folder`, as sorted paths relative to it with `/` between their parts."""

    folder: str
    images: list[str] = field(default_factory=list)
    masks: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)

    def path(self, relative: str) -> str:
        return f"{self.folder.rstrip(os.sep)}{os.sep}{relative.replace('/', os.sep)}"

    def notes(self) -> list[str]:
        notes = []
        if self.masks:
            notes.append(f"Taken for masks, not for images: {counted(len(self.masks), 'file')}.")
        if self.others:
            kinds = quoted(sorted({_kind(name) for name in self.others}))
            notes.append(f"Passed over as not being images: {counted(len(self.others), 'file')} ({kinds}).")
        return notes


def scan_folder(folder: str) -> Scan:
    scan = Scan(folder)
    for relative in sorted(_walk(folder, "", frozenset())):
        parent, _, name = relative.rpartition("/")
        if not _is_image(scan.path(relative)):
            scan.others.append(relative)
        elif _in_mask_folder(parent) or _MASK_FILE.fullmatch(stem(name)):
            scan.masks.append(relative)
        else:
            scan.images.append(relative)
    return scan


def stem(name: str) -> str:
    """`name` without an image suffix. The last part of a DICOM UID is not one."""
    return name.rpartition(".")[0] if name.lower().endswith(_IMAGE_SUFFIXES) else name


def lung_masks(scan: Scan) -> dict[str, str]:
    """Each image's mask, if any: at the same path, with `masks` or `lung masks` in place of one folder."""
    found: dict[tuple[str, ...], str] = {}
    for mask in scan.masks:
        *folders, name = mask.split("/")
        marked = _MASK_FILE.fullmatch(stem(name))
        image_stem = (marked and (marked[1] or marked[2])) or stem(name)
        for depth, folder in enumerate(folders):
            key = (*folders[:depth], "", *folders[depth + 1 :], image_stem)
            kind = re.fullmatch(r"(lungs? ?)?masks?", _words(folder))
            if kind and (kind[1] or key not in found):
                found[key] = mask
    masks = {}
    for image in scan.images if found else ():
        *folders, name = image.split("/")
        for depth in range(len(folders)):
            if match := found.get((*folders[:depth], "", *folders[depth + 1 :], stem(name))):
                masks[image] = match
    return masks


def _kind(name: str) -> str:
    # Notes reach the report, which must show no part of a file's name.
    suffix = Path(name).suffix.lower()
    return suffix if re.fullmatch(r"\.[a-z]{1,4}", suffix) else "no extension"


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().lower()


@cache
def _in_mask_folder(parent: str) -> bool:
    # A wrapper such as "images and masks" holds both.
    names = [_words(part) for part in parent.split("/")]
    return any(
        _MASK_FOLDER.fullmatch(name) and not re.search(r"\b(and|with|without)\b", name) for name in names
    )


def _is_image(path: str) -> bool:
    if path.lower().endswith(_IMAGE_SUFFIXES):
        return True
    try:
        start = first_bytes(path)
    except OSError:
        return True  # reading it will name the cause
    return is_dicom(start) or start.startswith(_IMAGE_SIGNATURES)


def _walk(folder: str, prefix: str, ancestors: frozenset[tuple[int, int]]) -> Iterator[str]:
    """Follows links to folders, except back into one that it is already inside."""
    try:
        status = Path(folder).stat()
        entries = list(os.scandir(folder))
    except OSError as error:
        raise UserError(f"Cannot list the folder {folder}: {error.strerror}.") from error
    if (identity := (status.st_dev, status.st_ino)) in ancestors:
        return
    for entry in entries:
        if entry.name.startswith((".", "~$")) or entry.name.lower() in _LITTER:
            continue
        if re.search("[\ud800-\udfff]", entry.name):
            raise UserError(f"The name of {entry.path!a} is not valid UTF-8. Rename it.")
        if entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/", ancestors | {identity})
        elif entry.is_file() or entry.is_symlink():
            yield prefix + entry.name
