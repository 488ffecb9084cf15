"""An audit in plain words, as a page and as lines for the terminal."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from chestxai_jax.evaluation.audit import FOUND, NOT_FOUND, SHORTCUT_AUC, STRONG_AUC, UNCLEAR
from chestxai_jax.report.page import write_json, write_page
from chestxai_jax.report.score_tables import Table, aligned
from chestxai_jax.report.text import sample_size, scored
from input_pipeline.wording import printable

Audit = Mapping[str, Any]

VERDICTS = {
    FOUND: "Yes: this score could come from shortcuts. The class can be told without looking at the lungs, "
    "so a high score here does not show that the model recognises disease. Test it on another source.",
    UNCLEAR: "The checks cannot tell. None found a shortcut, but they do not rule out a strong one either. "
    "More test images would settle it.",
    NOT_FOUND: "These checks found no shortcut. They cannot see every kind, so a test on images from another "
    "source is still the best evidence.",
}
RESULT_WORDS = {FOUND: "SHORTCUT", UNCLEAR: "unclear", NOT_FOUND: "no sign"}


class Finding(NamedTuple):
    title: str
    scores: Mapping[str, Any]
    result: str
    meaning: str  # of a shortcut, if one is found


def _findings(audit: Audit) -> list[Finding]:
    checks = audit["checks"]
    hidden = "lungs" if checks["lungs_blanked"]["blanked"] == "lung masks" else "centre"
    wording = {
        "lungs_blanked": (
            f"The model, with the {hidden} blanked",
            f"Its probabilities still follow the class, so it uses what lies outside the {hidden}. "
            "The AUC shows this even where blanking pushes every call to one class.",
        ),
        "borders": (
            "Borders alone",
            "The outer tenth of each side gives the class away: look for marks, text, framing or body size.",
        ),
        "file_properties": (
            "File properties alone",
            "Width, height, format or bit depth gives the class away: the classes were saved differently.",
        ),
        "thumbnail": (
            "An 8x8 thumbnail alone",
            "The classes differ in overall brightness or shape. That may be exposure or build, but it may "
            "also be widespread disease, so it does not count towards the verdict.",
        ),
    }
    findings = [
        Finding(title, checks[name], _result(checks[name], name), meaning)
        for name, (title, meaning) in wording.items()
    ]
    meaning = (
        "Class follows this column, so a model can score by recognising it instead of the disease. "
        "That is harmless only if the column records the diagnosis itself."
    )
    columns = audit["columns"].items()
    return findings + [Finding(f'The column "{name}" alone', c, _result(c), meaning) for name, c in columns]


def _result(check: Mapping[str, Any], name: str = "") -> str:
    return "caution" if name == "thumbnail" and check["result"] == FOUND else RESULT_WORDS[check["result"]]


def _table(audit: Audit) -> Table:
    def row(title: str, result: str, scores: Mapping[str, Any]) -> list[str]:
        return [title, result, scored(scores, "balanced_accuracy", ".1%"), scored(scores, "macro_auc")]

    return Table(
        ["Class predicted by", "Result", "Balanced accuracy", "Macro ROC AUC"],
        [
            row("The model, on whole images", "", audit["model"]),
            *(row(finding.title, finding.result, finding.scores) for finding in _findings(audit)),
            ["Guessing", "", f"{audit['chance']:.1%}", "0.500"],
        ],
    )


def _explanations(audit: Audit) -> list[str]:
    lines = []
    for title, scores, _, meaning in _findings(audit):
        if scores["result"] == FOUND:
            label, clearest = max(scores["per_class"].items(), key=lambda item: item[1]["auc"])
            lines.append(
                f"{title}. {meaning} {label} stands out most, with an AUC of {scored(clearest, 'auc')}."
            )
    return lines


def write_audit(folder: Path, audit: Audit) -> None:
    counts = [
        Table(
            [column, *audit["classes"]],
            [[value, *map("{:,}".format, row)] for value, row in check["counts"].items()],
        )
        for column, check in audit["columns"].items()
    ]
    write_page(
        "audit.html",
        folder / "audit.html",
        title="Could the score come from shortcuts?",
        notes=audit["notes"],
        audit=audit,
        verdict=VERDICTS[audit["result"]],
        verdict_style={FOUND: "bad", UNCLEAR: "note", NOT_FOUND: "good"}[audit["result"]],
        checks=_table(audit),
        explanations=_explanations(audit),
        counts=counts,
        limits=(SHORTCUT_AUC, STRONG_AUC),
    )
    write_json(folder / "audit.json", audit)


def terminal_audit(audit: Audit) -> str:
    heading = f"Checks on the run's {audit['split']} part: {sample_size(audit)}, with 95% intervals"
    paragraphs = [*_explanations(audit), VERDICTS[audit["result"]], *audit["notes"]]
    wrapped = (textwrap.fill(printable(paragraph), 110) for paragraph in paragraphs)
    return "\n\n".join(["\n".join([heading, *aligned(_table(audit))]), *wrapped])
