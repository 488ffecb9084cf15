"""The `data.*` settings, and the part of them that turns a file into pixels."""

import math
import re
from dataclasses import dataclass

from input_pipeline.errors import UserError

MAX_IMAGE_SIZE = 4096
RESIZE_MODES = ("stretch", "pad", "crop")
CT_WINDOWS = {"lung": (-600.0, 1500.0), "mediastinum": (40.0, 400.0), "bone": (400.0, 1800.0)}
JOIN_TAGS = (
    "AccessionNumber",
    "SOPInstanceUID",
    "SeriesInstanceUID",
    "StudyInstanceUID",
    "StudyID",
    "PatientID",
)


def _require(holds: bool, key: str, value: object, expected: str) -> None:
    if not holds:
        raise UserError(f"data.{key} is {value!r}, but must be {expected}.")


def window_bounds(window: str) -> tuple[float, float] | None:
    """The centre and width of a CT window in Hounsfield units; None for each file's own."""
    if window == "header":
        return None
    if window in CT_WINDOWS:
        return CT_WINDOWS[window]
    try:
        centre, width = map(float, window.split(","))
    except ValueError:
        centre = width = math.nan
    expected = f"{', '.join(CT_WINDOWS)}, header, or CENTRE,WIDTH with a width above 1"
    _require(math.isfinite(centre + width) and width > 1, "window", window, expected)
    return centre, width


@dataclass(frozen=True)
class Preprocessing:
    """All that turns a file into pixels. A run remembers it."""

    size: int = 224
    channels: int = 1
    resize: str = "stretch"
    window: str = "lung"
    frames: int = 8

    def __post_init__(self) -> None:
        _require(1 <= self.size <= MAX_IMAGE_SIZE, "image_size", self.size, f"from 1 to {MAX_IMAGE_SIZE}")
        _require(self.channels in (1, 3), "channels", self.channels, "1 (grey) or 3 (colour)")
        _require(self.resize in RESIZE_MODES, "resize", self.resize, f"one of {', '.join(RESIZE_MODES)}")
        _require(self.frames >= 0, "frames", self.frames, "a number of frames, or 0 for all")
        window_bounds(self.window)


@dataclass(frozen=True)
class DataConfig:
    """Every `data.*` key of the config."""

    sources: tuple[str, ...] = ("phantoms",)  # folders, label tables, named sets or tfds:NAME (--data)
    root: str = ""  # where a table's images, a named set or TFDS's folder are (--data-root)
    skip_bad: bool = False  # leave bad files and rows out, where the default is to stop

    image_size: int = 224  # the side of the square that the model sees
    channels: int = 0  # 1 grey, 3 colour, 0 colour only if most training images have it
    resize: str = "stretch"  # how a picture becomes square: stretch, pad or crop
    window: str = "lung"  # for CT: lung, mediastinum, bone, header, or CENTRE,WIDTH
    frames: int = 8  # evenly spaced frames taken from a multi-frame file; 0 takes all

    file_column: str = ""  # the column that names each row's file, folder or tag; "" goes by the header
    label_column: str = ""  # the column of classes; "" goes by the header
    patient_column: str = ""  # the column of patient ids; "" goes by the header
    split_column: str = ""  # the column of train, val and test; "" goes by the header
    join_tag: str = ""  # the DICOM tag that the file column holds, such as AccessionNumber
    patient_pattern: str = ""  # a regular expression whose first group is the patient in a file's name

    where: tuple[str, ...] = ()  # keep rows by COLUMN=A|B or COLUMN!=A|B
    rename: tuple[str, ...] = ()  # OLD=NEW; equal new names merge classes
    classes: tuple[str, ...] = ()  # the classes to keep, after renaming; () keeps all

    split_seed: int = 0  # moves the split, which the run's `seed` does not
    val_fraction: float = 0.15  # the share of images for validation, where the source sets none aside
    test_fraction: float = 0.15  # the same for testing
    counts: tuple[int, ...] = ()  # images per class as TRAIN,VAL,TEST, in place of the fractions
    folds: int = 0  # the number of cross-validation folds; 0 for one split
    fold: int = 0  # the fold that this run holds out, from 0
    resplit: bool = False  # set the source's own split aside
    ignore_patients: bool = False  # split per image, as the papers do

    def __post_init__(self) -> None:
        # JSON gives lists, and the command line gives the counts as text.
        for key in ("sources", "where", "rename", "classes", "counts"):
            value = getattr(self, key)
            items = (value,) if isinstance(value, str) else value
            object.__setattr__(self, key, tuple(str(item) for item in items))
        whole = all(count.strip().isdecimal() and int(count) > 0 for count in map(str, self.counts))
        _require(whole and len(self.counts) in (0, 3), "counts", self.counts, "TRAIN,VAL,TEST, each above 0")
        object.__setattr__(self, "counts", tuple(map(int, self.counts)))

        self.preprocessing()
        _require(bool(self.sources) and all(self.sources), "sources", self.sources, "one source or more")
        _require(self.join_tag in ("", *JOIN_TAGS), "join_tag", self.join_tag, f"in {', '.join(JOIN_TAGS)}")
        _require(0 < self.val_fraction < 1, "val_fraction", self.val_fraction, "between 0 and 1")
        room = 1 - self.val_fraction
        _require(
            0 < self.test_fraction < room, "test_fraction", self.test_fraction, f"between 0 and {room:g}"
        )
        _require(self.folds == 0 or self.folds >= 2, "folds", self.folds, "0, or 2 and up")
        _require(0 <= self.fold < max(self.folds, 1), "fold", self.fold, "from 0 and below data.folds")
        _require(not (self.folds and self.counts), "counts", self.counts, "empty when data.folds is set")
        try:
            re.compile(self.patient_pattern)
        except re.error as error:
            raise UserError(f"data.patient_pattern is not a regular expression: {error}.") from error

    def preprocessing(self) -> Preprocessing:
        """Grey where `channels` leaves the choice to the images."""
        return Preprocessing(self.image_size, self.channels or 1, self.resize, self.window, self.frames)
