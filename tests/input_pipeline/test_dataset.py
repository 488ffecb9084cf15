import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from input_pipeline import DataConfig, Preprocessing, UserError, decode_images, find_images, write_table


@pytest.fixture
def folder(write_images):
    return write_images(*(f"{label}/{number}.png" for label in "ABC" for number in range(4)))


@pytest.fixture
def spoiled(folder):
    (folder / "A/cut.png").write_bytes((folder / "A/0.png").read_bytes()[:200])
    Image.new("L", (9, 9), 255).save(folder / "B/white.png")
    (folder / "D").mkdir()
    (folder / "D/volume.nii.gz").write_bytes(b"\x1f\x8b")
    return folder


def test_bad_files_stop_a_run_and_are_all_listed(spoiled, load):
    with pytest.raises(UserError) as error:
        load(spoiled)
    for part in (
        "3 of 15",
        "cut.png: cannot be read",
        "white.png: the picture is blank",
        "volume.nii.gz: not a",
    ):
        assert part in str(error.value)
    assert "--config.data.skip_bad=True" in str(error.value)


def test_skipped_files_are_counted_and_stay_out(spoiled, load, tmp_path):
    dataset = load(spoiled, skip_bad=True)
    assert dataset.classes == ["A", "B", "C"]
    assert dataset.labels[dataset.rows("excluded")].tolist() == [0, 1, -1]
    assert "Left out as bad: 3 images (unreadable files: 2; blank pictures: 1)." in dataset.notes
    write_table(dataset.manifest, tmp_path / "manifest.csv")
    assert load(tmp_path / "manifest.csv").manifest.equals(dataset.manifest)
    outside = load(tmp_path / "manifest.csv", split=False)
    assert np.array_equal(
        outside.pixels[np.arange(12)], dataset.pixels[dataset.manifest["split"] != "excluded"]
    )


def test_prediction_gets_the_stores_pixels_and_every_error(spoiled, write_dicom, load):
    write_dicom(np.random.default_rng(0).integers(0, 256, (40, 9, 9, 3), np.uint8), "data/C/clip", "RGB")
    dataset = load(spoiled, split=False, skip_bad=True, frames=2, resize="pad")
    files = find_images([spoiled, spoiled / "A/0.png", spoiled / "gone.png"], dataset.preprocessing)
    decoded = dict(decode_images(files, dataset.preprocessing))
    assert list(decoded) == files
    bad = [Path(file).name for file, result in decoded.items() if isinstance(result, UserError)]
    assert bad == ["cut.png", "white.png", "volume.nii.gz", "gone.png"]
    assert np.array_equal([decoded[file] for file in dataset.manifest["file"]], dataset.pixels[np.arange(14)])


def test_a_folder_without_images_is_an_error(tmp_path):
    with pytest.raises(UserError, match="no images in"):
        find_images([tmp_path], Preprocessing())


def test_select_rename_and_merge(folder, load):
    assert load(folder, classes=("C", "A")).classes == ["A", "C"]
    merged = load(folder, rename=("A=Sick", "C=Sick"))
    assert (merged.classes, merged.labels.tolist()) == (["B", "Sick"], [1] * 4 + [0] * 4 + [1] * 4)
    assert len(load(folder, where=("File!=*/0.png", "label=A|B")).manifest) == 6


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"classes": ("A", "Z")}, "names 'Z', but the data has only 'A', 'B', 'C'"),
        ({"classes": ("A",)}, "two classes or more"),
        ({"rename": ("A",)}, "OLD=NEW"),
        ({"where": ("view=PA",)}, "names the column 'view'"),
        ({"where": ("view",)}, "COLUMN=VALUE"),
        ({"window": "lungs"}, "data.window"),
        ({"resize": "fit"}, "data.resize"),
        ({"counts": (5, 1)}, "data.counts"),
        ({"val_fraction": 0.5, "test_fraction": 0.5}, "data.test_fraction"),
        ({"folds": 3, "fold": 3}, "data.fold "),
        ({"patient_pattern": "("}, "not a regular expression"),
        ({"root": "/no/such/folder"}, "--data-root"),
    ],
)
def test_wrong_settings_are_named(folder, load, settings, cause):
    with pytest.raises(UserError, match=cause):
        load(folder, **settings)


def test_config_survives_json_and_the_command_line():
    config = DataConfig(sources=("a", "b"), counts=(30, 3, 3))
    assert DataConfig(**json.loads(json.dumps(asdict(config)))) == config
    assert DataConfig(sources=("a", "b"), counts=("30", "3", "3")) == config


def test_imports_stay_light():
    heavy = "{'jax', 'chestxai_jax', 'pydicom', 'scipy', 'sklearn', 'kagglehub', 'tensorflow_datasets'}"
    script = f"from input_pipeline import *; import sys; print(sorted({heavy} & set(sys.modules)))"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[2], text=True
    )
    assert printed == "[]\n"
