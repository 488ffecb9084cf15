"""Maps for HTML pages: those in cases.html, and several runs' side by side."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

import chestxai_jax
from chestxai_jax.explain.drawing import overlay
from chestxai_jax.explain.explainer import Explainer
from chestxai_jax.report.page import picture_uri, write_page
from chestxai_jax.runs import Run
from input_pipeline import UserError, find_images, read_image

if TYPE_CHECKING:
    from chestxai_jax.predictor import Predictor

MAX_IMAGES = 200
_SIDE = 320


def case_maps(
    predictor: "Predictor", pictures: Sequence[np.ndarray], classes: Sequence[int]
) -> list[tuple[np.ndarray, bool]]:
    """Each input under its Grad-CAM map for the given class, and whether any place supports that class."""
    explanations = Explainer(predictor).explain(pictures, classes)
    return [
        (overlay(picture, each.heat), each.supported)
        for picture, each in zip(pictures, explanations, strict=True)
    ]


def write_side_by_side(path: Path, runs: Mapping[str, Run], images: Sequence[str]) -> None:
    """A row for each image, and a column for each run's Grad-CAM map of the class that it predicts."""
    first = next(iter(runs.values())).preprocessing
    files = find_images(images, first)
    if len(files) > MAX_IMAGES:
        raise UserError(f"--maps draws at most {MAX_IMAGES} images on a page; these are {len(files):,}.")
    pictures = {file: _thumbnail(read_image(file, None, window=first.window)) for file in files}
    rows: dict[str, list[dict[str, Any]]] = {file: [] for file in files}
    for name, run in runs.items():
        for file, each in Explainer(chestxai_jax.load(run.path)).explain_files(files, _refuse):
            uri = picture_uri(overlay(pictures[file], each.heat, run.preprocessing.resize), _SIDE)
            answer = {"predicted": run.classes[each.explained], "confidence": each.probabilities.max()}
            rows[file].append({"run": name, "uri": uri, "supported": each.supported, **answer})
    synthetic = [name for name, run in runs.items() if run.synthetic]
    write_page(
        "maps.html",
        path,
        title="Where each run looks",
        notes=[f"{name} was trained on synthetic phantoms." for name in synthetic],
        rows=[(file, picture_uri(pictures[file], _SIDE), maps) for file, maps in rows.items()],
    )


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    picture.thumbnail((_SIDE, _SIDE))
    return np.atleast_3d(np.asarray(picture))


def _refuse(error: UserError) -> None:
    raise error
