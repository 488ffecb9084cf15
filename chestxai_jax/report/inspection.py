"""The page of `chestxai inspect`. It shows pictures and paths, so it is for the data's owner alone."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chestxai_jax.report.page import picture_uri, write_page
from input_pipeline.inspection import COPIES_SHOWN, Inspection

_THUMBNAIL_SIDE = 160
_SAMPLES_PER_CLASS = 12
_MAX_CLASSES = 50
_MAX_GROUPS = 30
_MAX_LINES = 200


@dataclass(frozen=True)
class Thumbnail:
    uri: str
    file: str
    caption: str


def write_inspection_page(inspection: Inspection, path: Path) -> None:
    dataset = inspection.dataset
    manifest = dataset.manifest

    def thumbnails(rows: np.ndarray) -> list[Thumbnail]:
        return [
            Thumbnail(
                picture_uri(dataset.pixels[row], _THUMBNAIL_SIDE),
                manifest["file"][row],
                f"{Path(manifest['file'][row]).name}: {manifest['label'][row] or 'no class'}, "
                f"{manifest['split'][row]}",
            )
            for row in rows
        ]

    def spread(rows: np.ndarray) -> np.ndarray:
        return rows[np.unique(np.linspace(0, len(rows) - 1, _SAMPLES_PER_CLASS).astype(int))]

    by_class = manifest[inspection.pictured].groupby("label").groups
    groups = {"Conflicting labels": inspection.conflicts, "Duplicates": inspection.duplicates}
    write_page(
        "inspect.html",
        path,
        title="What would be trained on",
        notes=dataset.notes,
        inspection=inspection,
        preprocessing=dataset.preprocessing,
        counts=dataset.counts().reset_index(names="class"),
        max_lines=_MAX_LINES,
        copies={
            heading: (len(some), [thumbnails(group[:COPIES_SHOWN]) for group in some[:_MAX_GROUPS]])
            for heading, some in groups.items()
            if some
        },
        samples={
            label: thumbnails(spread(np.asarray(by_class[label]))) for label in list(by_class)[:_MAX_CLASSES]
        },
    )
