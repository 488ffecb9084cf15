from dataclasses import replace

import numpy as np
import pytest
from markdown_it import MarkdownIt
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from chestxai_jax.cli.main import main
from chestxai_jax.evaluation.bootstrap import score
from chestxai_jax.evaluation.comparison import compare as compare_saved
from chestxai_jax.evaluation.saved import Saved
from input_pipeline import read_table, write_table
from tests.evaluation.simulated import as_frame, clustered
from tests.evaluation.stand_in import read_json

BASE = clustered(0, 200, most_images=1)


def noisier(predictions, seed, spread):
    """Another model on the same images, whose extra noise is shared within a patient."""
    noise = np.random.default_rng(seed).lognormal(
        0, spread, (predictions.n_patients, len(predictions.classes))
    )
    noisy = predictions.probabilities * noise[predictions.patients]
    return replace(
        predictions, probabilities=noisy / noisy.sum(axis=1, keepdims=True), predicted=noisy.argmax(axis=1)
    )


@pytest.fixture
def compare(tmp_path):
    def command(*frames, flags=()):
        paths = [tmp_path / f"model{number}/predictions.csv" for number in range(len(frames))]
        for frame, path in zip(frames, paths, strict=True):
            write_table(frame, path)
        main(["compare", *(str(path.parent) for path in paths), f"--out={tmp_path / 'out'}", *flags])
        return read_json(tmp_path / "out/comparison.json")

    return command


def test_three_models_on_their_common_images(compare, tmp_path, capsys):
    models = [BASE, noisier(BASE, 1, 1), noisier(BASE, 2, 4)]
    first, second, third = map(as_frame, models)
    result = compare(first, second[10:].sample(frac=1, random_state=0), third.assign(seen=third.index >= 195))

    assert result["n"] == 185
    assert [run["n_excluded"] for run in result["runs"].values()] == [15, 5, 15]
    assert "15 of model0, 5 of model1, 15 of model2" in capsys.readouterr().out
    right = [(model.predicted == model.labels)[10:195] for model in models]
    assert read_table(tmp_path / "out/comparison.csv")["accuracy"].astype(float).tolist() == [
        r.mean() for r in right
    ]

    pairs = [(right[0], right[1]), (right[0], right[2]), (right[1], right[2])]
    expected = [mcnemar([[0, (a & ~b).sum()], [(b & ~a).sum(), 0]]).pvalue for a, b in pairs]
    rows = read_table(tmp_path / "out/differences.csv").query("score == 'accuracy'")
    assert rows["difference"].astype(float).tolist() == pytest.approx([a.mean() - b.mean() for a, b in pairs])
    assert rows["mcnemar_p"].astype(float).tolist() == pytest.approx(expected)
    assert rows["mcnemar_p_holm"].astype(float).tolist() == pytest.approx(
        multipletests(expected, method="holm")[1]
    )
    auc_tests = result["differences"][1]["tests"]["macro_auc"]
    assert auc_tests["delong"]["p_holm"] < 0.01 > auc_tests["bootstrap"]["p_holm"]


def test_clustered_images_get_the_paired_bootstrap_alone(compare):
    frame = as_frame(clustered(0, 100))
    result = compare(frame.drop(columns="patient"), frame)
    (pair,) = result["differences"]
    assert result["n_patients"] == 100
    assert all(set(tests) == {"bootstrap"} for tests in pair["tests"].values())
    # Paired: a model differs from itself by far less than its own score is uncertain.
    assert (
        np.ptp(pair["intervals"]["accuracy"]) < np.ptp(result["runs"]["model0"]["intervals"]["accuracy"]) / 2
    )
    assert pair["tests"]["accuracy"]["bootstrap"]["p"] == 1
    assert pair["intervals"]["accuracy"][0] < 0 < pair["intervals"]["accuracy"][1]
    for run in result["runs"].values():
        assert run["intervals"] == score(clustered(0, 100))["intervals"]


@pytest.mark.slow
def test_the_paired_bootstrap_rejects_equal_models_one_time_in_twenty():
    p_values = []
    for seed in range(600):
        study = clustered(seed, 150)
        models = {str(number): Saved(noisier(study, [seed, number], 1.5), [], False) for number in range(2)}
        (pair,) = compare_saved(models, 500)["differences"]
        p_values.append([tests["bootstrap"]["p"] for tests in pair["tests"].values()])
    assert np.mean(np.less(p_values, 0.05), axis=0) == pytest.approx(0.05, abs=0.025)


def test_a_baseline_with_short_windows_paths_and_lower_case_classes_lines_up(compare):
    ours = as_frame(BASE).replace({"COVID": "Zoster"}).rename(columns={"p_COVID": "p_Zoster"})
    theirs = ours.replace({"Normal": "normal"}).rename(columns={"p_Normal": "p_normal"})[::-1]
    result = compare(theirs.assign(file=theirs["file"].str.replace("/scans/", "..\\scans\\")), ours)
    assert result["n"] == 200
    assert result["differences"][0]["accuracy"] == result["differences"][0]["macro_auc"] == 0


def test_runs_from_two_machines_line_up_by_content(compare):
    here = as_frame(BASE).assign(content=[f"hash{number // 2}" for number in range(200)])
    result = compare(here, here.assign(file=here["file"].str.replace("/scans/", "/mnt/other/"))[::-1])
    assert (result["n"], result["differences"][0]["macro_auc"]) == (200, 0)


def test_names_stay_text_and_notes_reach_every_table(compare, tmp_path):
    names = ["=1+1|<b>_x_</b>", r"[50%] \input{x} & $y$"]
    frame = as_frame(BASE)
    compare(frame.assign(synthetic="yes"), frame, flags=[f"--name={name}" for name in names])
    out = tmp_path / "out"
    assert read_table(out / "comparison.csv")["run"].tolist() == names
    assert "\n'=1+1" in (out / "comparison.csv").read_text()
    rendered = MarkdownIt().enable("table").render((out / "comparison.md").read_text())
    assert "<td>=1+1|&lt;b&gt;_x_&lt;/b&gt;</td>" in rendered
    assert r"{[}50\%{]} \textbackslash{}input\{x\} \& \$y\$ & " in (out / "comparison.tex").read_text()
    assert all("Synthetic data" in file.read_text() for file in out.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.assign(file="/other" + frame["file"] + "x"), "share no labelled image"),
        (lambda frame: frame.assign(label="Normal"), "label .* differently"),
        (lambda frame: as_frame(clustered(0, 200, n_classes=2)), "the same classes"),
    ],
)
def test_tables_that_cannot_be_compared(compare, change, message):
    with pytest.raises(SystemExit, match=message):
        compare(as_frame(BASE), change(as_frame(BASE)))


def test_a_file_name_that_fits_two_images_is_refused(compare):
    frame = as_frame(BASE)[:2]
    with pytest.raises(SystemExit, match="matches several images"):
        compare(frame.assign(file=["/a/1.png", "/b/1.png"]), frame.assign(file=["1.png", "2.png"]))
