from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chestxai_jax.evaluation.groups import group_names, groups_by, per_patient
from chestxai_jax.evaluation.options import Options
from chestxai_jax.evaluation.saved import write_predictions
from chestxai_jax.evaluation.summary import summarise
from chestxai_jax.evaluation.table import read_predictions
from input_pipeline import UserError
from tests.evaluation.simulated import clustered, from_calls, table_of

NAMES = st.text("aB1=+-@',;\"<>$\\ é肺_", min_size=1, max_size=6).filter(lambda name: name == name.strip())


@given(st.lists(NAMES, min_size=3, max_size=3, unique=True).map(sorted))
def test_predictions_round_trip_exactly_whatever_the_class_names(tmp_path_factory, classes):
    path = tmp_path_factory.mktemp("table") / "predictions.csv"
    written = replace(clustered(0, 8), classes=classes)
    write_predictions(path, written, synthetic=False)
    read = read_predictions(path)
    assert read.classes == classes
    for field in ("labels", "predicted", "probabilities", "patients", "seen"):
        np.testing.assert_array_equal(getattr(read, field), getattr(written, field))


@pytest.mark.parametrize(
    "text",
    [
        "file,label,p_a,p_b,patient\nx,b,0.25,0.75,007\ny,a,1,0,7\n",
        "\ufeffFile;Label;P_b;P_a;Patient ID\r\nx;B;0,75;0,25;007\r\n\r\ny;a;0;1;7\r\n",
        "Results\n,file,label,predicted,p_a,p_b,patient_id\n0,x,b,b,25%,75%,007\n1,y,a,,100%,0%,7\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    (tmp_path / "table.csv").write_text(text, encoding="utf-8")
    read = read_predictions(tmp_path / "table.csv")
    assert (read.classes, read.labels.tolist(), read.predicted.tolist()) == (["a", "b"], [1, 0], [1, 0])
    assert read.probabilities.tolist() == [[0.25, 0.75], [1, 0]]
    assert read.rows["patient"].tolist() == ["007", "7"]


def test_placeholder_ids_are_not_one_patient(tmp_path):
    (tmp_path / "table.csv").write_text("file,label,patient,p_a,p_b\nx,a,unknown,1,0\ny,a,unknown,1,0\n")
    assert read_predictions(tmp_path / "table.csv").n_patients == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label,p_a\nx,a,1", "p_<class> for each class"),
        ("file,label,p_a,p_b", "no rows"),
        ("file,label,p_a,p_b\nx,a,1,0\ny,a,2.3,-1.1", r"row 2 \(p_a '2.3'\) is not a probability"),
        ("file,label,p_a,p_b\nx,a,,1", "is not a probability"),
        ("file,label,p_a,p_b\nx,a,0.9,0.8", "do not add up to 1"),
        ("file,label,p_a,p_b\nx,a,1,0\nx,a,1,0", "repeats"),
        ("file,label,p_a,p_b\nx,0,1,0", "--map-class=0=a"),
        ("file,label,p_Clear,p_COVID,p_A\nx,covid-19,1,0,0", "--map-class=covid-19=COVID"),
        ("file,label,p_a,p_b,seen\nx,a,1,0,maybe", "true or false"),
    ],
)
def test_a_bad_table_gets_its_cause_named(tmp_path, text, message):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        read_predictions(tmp_path / "table.csv")


def test_a_patient_whose_label_changes_counts_once_for_each_label():
    probabilities = [[0.9, 0.1], [0.3, 0.7], [0.2, 0.8], [0.4, 0.6]]
    patients = per_patient(table_of([0, 0, 1, 0], probabilities, patient=["a", "a", "a", "b"]))
    np.testing.assert_allclose(patients.probabilities, [[0.6, 0.4], [0.2, 0.8], [0.4, 0.6]])
    assert (patients.labels.tolist(), patients.n_patients) == ([0, 1, 0], 2)


def test_measurements_are_banded_and_identifiers_are_not():
    ages = group_names(pd.Series([*map(str, range(5, 21)), ""], name="age"))
    assert list(ages.categories) == ["5 to 8", "9 to 12", "13 to 16", "17 to 20", "(blank)"]
    rows = pd.DataFrame({"patient": range(60), "born": range(19800101, 19800161)}).astype(str)
    for column in rows:
        with pytest.raises(UserError, match="has 60 values"):
            groups_by(rows, column)


def test_other_images_of_a_seen_patient_are_pointed_out():
    table = from_calls([0, 0, 1], [0, 0, 1], patient=["a", "a", "b"], seen=[True, False, False])
    metrics = summarise(table, None, Options())
    assert (metrics["n"], metrics["n_excluded"]) == (2, 1)
    assert "Of the same patients as those, so scores may be too good: 1 image." in metrics["notes"]


def test_a_class_map_renames_numbers_everywhere_but_leaves_the_models_own_calls(tmp_path):
    (tmp_path / "table.csv").write_text("file,label,predicted,p_a,p_b\nx,0,1,0.6,0.4\ny,b,b,0,1\n")
    read = read_predictions(tmp_path / "table.csv", {"0": "a", "1": "b", "b": "a"})
    assert (read.labels.tolist(), read.predicted.tolist()) == ([0, 0], [1, 1])
