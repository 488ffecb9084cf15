"""What each image's results are called, and which file in a folder of seeds or masks is its own."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath

from input_pipeline import UserError
from input_pipeline.files import absolute, split_frame
from input_pipeline.scan import scan_folder, stem
from input_pipeline.wording import counted, listed

_COMPANION_SUFFIX = re.compile(r"[ _.-](masks?|seeds?|seg)$")


def _stem(file: str) -> str:
    path, frame = split_frame(file)
    return stem(Path(path).name) + ("" if frame is None else f"_frame{frame}")


def output_names(files: Sequence[str]) -> dict[str, str]:
    """Each file's stem. Equal stems gain their folder's name and, if still equal, a number.

    Case does not tell names apart, since on some file systems it does not.
    """
    stems = {file: _stem(file) for file in files}
    counts = Counter(name.casefold() for name in stems.values())
    taken = {name for name, count in counts.items() if count == 1}
    names, numbers = {}, Counter[str]()
    for file, name in stems.items():
        if counts[name.casefold()] > 1:
            name = base = f"{Path(file).parent.name}_{name}"
            while name.casefold() in taken:
                numbers[base] += 1
                name = f"{base}_{numbers[base] + 1}"
            taken.add(name.casefold())
        names[file] = name
    return names


def find_companions(files: Sequence[str], folder: Path, flag: str) -> dict[str, str]:
    """Each image's file in `folder`: by its output name, or by its stem and then the folders they share."""
    if not folder.is_dir():
        raise UserError(f"{flag} must name a folder, and {folder} is not one.")
    scan, images = scan_folder(absolute(folder)), set(files)
    by_stem: dict[str, dict[str, set[str]]] = defaultdict(dict)  # each file, with its folders
    for relative in (*scan.images, *scan.masks):
        if scan.path(relative) not in images:
            name = stem(PurePath(relative).name).casefold()
            for key in {name, _COMPANION_SUFFIX.sub("", name)}:
                by_stem[key][relative] = set(PurePath(relative).parent.parts)

    found, missing, unclear = {}, [], []
    for file, name in output_names(files).items():
        candidates = _nearest(file, by_stem[name.casefold()] or by_stem[_stem(file).casefold()])
        if not candidates:
            missing.append(f"{file} needs {_stem(file)}.png")
        elif len(candidates) > 1:
            unclear.append(f"{file} fits {' and '.join(candidates)}")
        else:
            found[file] = scan.path(candidates[0])
    uses = Counter(found.values())
    unclear += [f"{file} would share {own}" for file, own in found.items() if uses[own] > 1]
    if missing:
        raise UserError(
            f"{flag}: {folder} has no file for {counted(len(missing), 'image')}.\n{listed(missing)}"
        )
    if unclear:
        raise UserError(
            f"{flag}: the stems do not tell which file is whose. Give {folder} one file for each image, "
            f"in subfolders named as the images' are.\n{listed(unclear)}"
        )
    return found


def _nearest(file: str, candidates: dict[str, set[str]]) -> list[str]:
    """Those with the most folders in common with `file`, and then the fewest others."""
    own = set(Path(file).parent.parts)
    distances = {name: (-len(folders & own), len(folders - own)) for name, folders in candidates.items()}
    least = min(distances.values(), default=None)
    return [name for name, distance in distances.items() if distance == least]
