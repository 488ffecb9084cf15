"""The report's figures, sized for one column of a manuscript."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator

from chestxai_jax.evaluation.table import Predictions
from chestxai_jax.report.page import data_uri, write_text
from chestxai_jax.report.text import number
from input_pipeline import atomic_write
from input_pipeline.wording import printable

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
# Matplotlib's own font has no Chinese, Japanese or Korean; class names may.
FALLBACK_FONTS = {"Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS"}
STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "savefig.dpi": 300,
    "text.parse_math": False,  # a class name with dollar signs stays text
    "text.usetex": False,
}
MAX_COUNTED_CLASSES = 24  # past this, a confusion matrix has no room for its counts
MAX_LEGEND = 16
UNIT_RANGE = (-0.02, 1.02)
CAPTIONS = {
    "learning_curves": "Loss and validation accuracy by epoch. The dotted line marks the epoch kept.",
    "confusion_matrix": "Images by true and predicted class, shaded by their share of the true class.",
    "roc": "ROC curve of each class against the rest.",
    "precision_recall": "Precision against recall for each class, with its average precision (AP).",
    "reliability": "How often the model is right against how sure it says it is. Larger dots hold more "
    "images; below the diagonal the model is too sure. ECE is the expected calibration error.",
}


@dataclass(frozen=True)
class SavedFigure:
    name: str
    caption: str
    uri: str


def write_figures(
    folder: Path,
    scored: Predictions,
    metrics: Mapping[str, Any],
    history: pd.DataFrame | None,
    kept_epoch: int,
) -> list[SavedFigure]:
    """Write each figure as PDF and PNG, and their captions with the notes that must go with them."""
    folder.mkdir(parents=True, exist_ok=True)
    fonts = ["DejaVu Sans", *sorted(FALLBACK_FONTS.intersection(font_manager.get_font_names()))]
    saved = []
    with mpl.rc_context(STYLE | {"font.family": fonts}):
        for name, figure in _figures(scored, metrics, history, kept_epoch):
            if metrics["synthetic"]:
                figure.suptitle("SYNTHETIC DATA", color="#b3261e", fontsize=8)
            for suffix in ("png", "pdf"):
                with atomic_write(folder / f"{name}.{suffix}") as temporary:
                    figure.savefig(temporary, format=suffix)
                figure.set_layout_engine("none")  # laying out once is enough, and is half of the time
            uri = data_uri((folder / f"{name}.png").read_bytes(), "image/png")
            saved.append(SavedFigure(name, CAPTIONS[name], uri))
    # An overwritten result may have had figures that this one lacks.
    for name in CAPTIONS.keys() - {figure.name for figure in saved}:
        for suffix in ("png", "pdf"):
            (folder / f"{name}.{suffix}").unlink(missing_ok=True)
    lines = [*metrics["notes"], *(f"{figure.name}: {figure.caption}" for figure in saved)]
    write_text(folder / "captions.txt", "\n".join(map(printable, lines)))
    return saved


def _figures(
    scored: Predictions, metrics: Mapping[str, Any], history: pd.DataFrame | None, kept_epoch: int
) -> Iterator[tuple[str, Figure]]:
    yield "confusion_matrix", confusion_figure(np.array(metrics["confusion_matrix"]), scored.classes)
    yield "roc", roc_figure(scored, metrics)
    yield "precision_recall", precision_recall_figure(scored, metrics)
    yield "reliability", reliability_figure(metrics)
    if history is not None and len(history):
        yield "learning_curves", learning_figure(history, kept_epoch)


def _square(side: float = 4.0, **settings: Any) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(side, 0.9 * side), layout="constrained")
    return figure, figure.add_subplot(**settings)


def _label(name: str, width: int) -> str:
    return textwrap.fill(printable(name), width, max_lines=3, placeholder="…")


def _legend(axes: Axes, place: Any) -> None:
    # Left to find the labels itself, Matplotlib drops those that start with an underscore.
    lines = list(axes.lines)
    if 0 < len(lines) <= MAX_LEGEND:
        axes.legend(lines, [str(line.get_label()) for line in lines], loc=place)


def confusion_figure(matrix: np.ndarray, classes: Sequence[str]) -> Figure:
    figure, axes = _square(
        min(max(4.0, 1.5 + 0.5 * len(classes)), 12.0), xlabel="Predicted class", ylabel="True class"
    )
    shares = matrix / matrix.sum(axis=1, keepdims=True).clip(min=1)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(matrix) if len(classes) <= MAX_COUNTED_CLASSES else ():
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(
            column + 0.5, row + 0.5, f"{count:,}", ha="center", va="center", color=colour, in_layout=False
        )
    centres, labels = np.arange(len(classes)) + 0.5, [_label(name, 16) for name in classes]
    axes.set_xticks(centres, labels)
    if max(map(len, classes)) * len(classes) > 36:
        for label in axes.get_xticklabels():
            label.set(rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(centres, labels)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


def threshold_counts(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """True and false positives at each threshold, from the highest down."""
    level = np.unique(-scores, return_inverse=True)[1]
    return np.bincount(level, truth).cumsum(), np.bincount(level, ~truth).cumsum()


def _class_curves(
    scored: Predictions, metrics: Mapping[str, Any], score: str, abbreviation: str
) -> Iterator[tuple[np.ndarray, np.ndarray, dict[str, Any]]]:
    """The counts and line style of each class whose `score` is defined."""
    styles = STYLE["axes.prop_cycle"]()
    for name, truth, scores, style in zip(
        scored.classes, scored.truth.T, scored.probabilities.T, styles, strict=False
    ):
        value = metrics["per_class"][name][score]
        if value is not None:
            label = f"{_label(name, 24)} ({abbreviation} {number(value)})"
            yield *threshold_counts(truth, scores), style | {"label": label}


def roc_figure(scored: Predictions, metrics: Mapping[str, Any]) -> Figure:
    figure, axes = _square(xlabel="1 - specificity", ylabel="Sensitivity", xlim=UNIT_RANGE, ylim=UNIT_RANGE)
    for hits, alarms, style in _class_curves(scored, metrics, "auc", "AUC"):
        axes.plot(np.r_[0, alarms / alarms[-1]], np.r_[0, hits / hits[-1]], **style)
    _legend(axes, "lower right")
    _diagonal(axes)
    return figure


def precision_recall_figure(scored: Predictions, metrics: Mapping[str, Any]) -> Figure:
    figure, axes = _square(
        xlabel="Recall (sensitivity)", ylabel="Precision", xlim=UNIT_RANGE, ylim=UNIT_RANGE
    )
    for hits, alarms, style in _class_curves(scored, metrics, "average_precision", "AP"):
        precision = hits / (hits + alarms)
        axes.step(np.r_[0, hits / hits[-1]], np.r_[precision[0], precision], where="pre", **style)
    _legend(axes, "lower left")
    return figure


def reliability_figure(metrics: Mapping[str, Any]) -> Figure:
    figure, axes = _square(xlabel="Stated confidence", ylabel="Share right", xlim=UNIT_RANGE, ylim=UNIT_RANGE)
    scaled = (metrics["fitted_on_validation"] or {}).get("calibration")
    curves = {"As predicted": metrics["calibration"], **({"With temperature": scaled} if scaled else {})}
    for name, calibration in curves.items():
        bins = pd.DataFrame(calibration["reliability"])
        label = f"{name} (ECE {number(calibration['ece'])})"
        areas = 10 + 200 * bins["n"] / bins["n"].sum()
        axes.scatter(bins["confidence"], bins["accuracy"], areas, alpha=0.7, label=label, clip_on=False)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), markerscale=0.6)
    _diagonal(axes)
    return figure


def learning_figure(history: pd.DataFrame, kept_epoch: int) -> Figure:
    figure = Figure(figsize=(8, 2.9), layout="constrained")
    loss, accuracy = figure.subplots(1, 2)
    loss.plot(history["epoch"], history["train_loss"], marker=".", label="Training")
    loss.plot(history["epoch"], history["val_loss"], marker=".", label="Validation")
    loss.legend()
    accuracy.plot(history["epoch"], history["val_accuracy"], marker=".", color=COLOURS[1])
    for axes, name in ((loss, "Loss"), (accuracy, "Validation accuracy")):
        axes.set(xlabel="Epoch", ylabel=name)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.axvline(kept_epoch, color="grey", linestyle=":", linewidth=1)
    return figure


def _diagonal(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], color="#bbbbbb", linestyle="--", linewidth=0.8, zorder=0)
