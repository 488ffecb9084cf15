"""Folders laid out as `[wrapper/][train/]class/[images/][patient/]file`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize

from input_pipeline.errors import UserError
from input_pipeline.manifest import FOLDER_PATIENT, Listing, new_rows, part_named
from input_pipeline.scan import Scan, lung_masks
from input_pipeline.tables import plain_name
from input_pipeline.wording import counted, quoted

_MEANINGLESS = {"images", "image", "imgs", "img", "png", "jpg", "jpeg", "dicom", "dicoms", "dcm"}


@dataclass(frozen=True)
class _Place:
    """A folder's path, cut at the first name that is a part of the split."""

    above: tuple[str, ...]
    part: str
    below: tuple[str, ...]


def list_class_folders(scan: Scan) -> Listing:
    if not scan.images:
        raise UserError(" ".join([f"There are no images in {scan.folder}.", *scan.notes()]))
    images = _without_nested_copy(scan)
    notes = scan.notes()
    if copies := len(scan.images) - len(images):
        notes.append(f"Passed over as a second copy of the folder inside itself: {counted(copies, 'file')}.")

    folders = [image.rpartition("/")[0] for image in images]
    places = {folder: _place(folder) for folder in set(folders)}
    names = _class_and_below(scan.folder, places)
    rows = new_rows(
        {
            "file": [scan.path(image) for image in images],
            "label": ["".join(names[folder][:1]) for folder in folders],
            "split": [places[folder].part for folder in folders],
            FOLDER_PATIENT: ["".join(names[folder][1:2]) for folder in folders],
        }
    )
    if masks := lung_masks(scan):
        rows["mask"] = [scan.path(masks[image]) if image in masks else "" for image in images]
    if inner := len(set(rows[FOLDER_PATIENT]) - {""}):
        notes.append(f"Taken for patients, where nothing else names one: {counted(inner, 'subfolder')}.")
    return Listing(rows, notes)


def _place(folder: str) -> _Place:
    names = [normalize("NFC", name).strip() for name in folder.split("/")]
    names = [name for name in names if name and plain_name(name) not in _MEANINGLESS]
    for depth, name in enumerate(names):
        if part := part_named(name):
            below = tuple(other for other in names[depth:] if part_named(other) != part)
            return _Place(tuple(names[:depth]), part, below)
    return _Place(tuple(names), "", ())


def _class_and_below(root: str, places: dict[str, _Place]) -> dict[str, tuple[str, ...]]:
    """For each folder, its names from the class down."""
    parted = [place for place in places.values() if place.part]
    wrappers = {place.above for place in parted}
    if len(wrappers) == 1 and any(place.below for place in parted):  # train/class
        depth = len(wrappers.pop())
        places = {folder: replace(place, above=place.above[depth:]) for folder, place in places.items()}
    elif any(place.below for place in parted):
        raise UserError(
            f"In {root}, each of {quoted(sorted('/'.join(names) for names in wrappers))} has its own split "
            "with folders inside, so they could be classes or separate data sets. "
            "Give each data set as its own --data, or give the classes in a label table."
        )
    names = {folder: place.above + place.below for folder, place in places.items()}
    while _has_wrapper(names.values()):
        names = {folder: below[1:] for folder, below in names.items()}
    return names


def _has_wrapper(paths: Iterable[tuple[str, ...]]) -> bool:
    paths = [names for names in paths if names]
    return len({names[0] for names in paths}) == 1 and any(len(names) > 1 for names in paths)


def _without_nested_copy(scan: Scan) -> list[str]:
    """Some archives unpack to `x/...` and again to `x/x/...`."""
    images, root_name = set(scan.images), Path(scan.folder).name

    def is_copy(image: str) -> bool:
        names = [root_name, *image.split("/")]
        for depth in range(1, len(names) - 1):
            if names[depth] == names[depth - 1]:
                outer = "/".join(names[1:depth] + names[depth + 1 :])
                return outer in images and size(outer) == size(image)
        return False

    def size(image: str) -> int:
        return Path(scan.path(image)).lstat().st_size

    return [image for image in scan.images if not is_copy(image)]
