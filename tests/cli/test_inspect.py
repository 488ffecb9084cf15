import shutil

import pytest
from PIL import Image

from chestxai_jax.cli.main import main
from input_pipeline import DataConfig, load_dataset, read_table
from input_pipeline.phantoms import write_phantoms


@pytest.fixture
def data(tmp_path):
    return write_phantoms(tmp_path / "data", per_class=5, size=96, seed=0)


@pytest.fixture
def inspect(tmp_path, capsys):
    def inspect(source, *flags):
        main(
            [
                "inspect",
                f"--data={source}",
                f"--out={tmp_path / 'out'}",
                "--config.data.image_size=32",
                *flags,
            ]
        )
        page = (tmp_path / "out/inspect.html").read_text("utf-8")
        return capsys.readouterr().out, page, read_table(tmp_path / "out/manifest.csv")

    return inspect


def test_clean_data_gives_the_split_that_training_would_use(data, inspect):
    printed, page, manifest = inspect(data)
    assert "Ready to train." in printed
    assert "96 x 96      15" in printed
    assert "the split is per image" in printed and "the split is per image" in page
    assert page.count("<img") == 15
    trained_on = load_dataset(DataConfig(sources=(str(data),), image_size=32)).manifest
    assert manifest[["file", "label", "split"]].equals(trained_on[["file", "label", "split"]])


def test_every_kind_of_finding_is_shown_and_the_manifest_trains(data, inspect, tmp_path):
    rows = [f"{path.relative_to(data)},{path.parent.name},train" for path in sorted(data.glob("*/*"))]
    (data / "cut.png").write_bytes(b"\x89PNG")
    Image.new("L", (8, 8)).save(data / "black.png")
    Image.open(data / "Clear/Clear-0000.png").save(data / "leak.jpg")
    Image.open(data / "Clear/Clear-0001.png").save(data / "disputed.jpg")
    rows += ["cut.png,Clear,train", "black.png,Clear,train", "gone.png,Clear,train"]
    rows += ["leak.jpg,Clear,test", "disputed.jpg,Nodular,train"]
    (data / "t.csv").write_text("\n".join(["file,label,split", *rows]))

    printed, page, manifest = inspect(data / "t.csv")
    kinds = ["Unreadable files", "Blank pictures", "Rows without a file", "Leaks", "Duplicates"]
    for heading in (*kinds, "Duplicates with conflicting labels"):
        assert f"{heading} (1)" in printed and f"{heading} (1)" in page
    assert "Training would stop. 3 images cannot be used" in printed
    excluded = {file.rpartition("/")[2] for file in manifest["file"][manifest["split"] == "excluded"]}
    assert excluded == {"cut.png", "black.png", "gone.png", "Clear-0000.png"}

    again = load_dataset(DataConfig(sources=(str(tmp_path / "out/manifest.csv"),), image_size=32))
    assert again.manifest["split"].equals(manifest["split"])


def test_images_without_classes_are_still_shown(data, inspect):
    (data / "Clear/empty.png").touch()
    printed, page, _ = inspect(data / "Clear")
    assert "empty.png: the file is empty" in printed
    assert "Training would stop. None of the 6 images has a class" in printed
    assert page.count("<img") == 5


def test_names_stay_text(data, inspect, tmp_path):
    shutil.move(data / "Clear", data / "=<b>\x1b[2J")
    printed, page, manifest = inspect(data)
    assert "\x1b" not in printed
    assert "<b>" not in page
    assert ",'=<b>" in (tmp_path / "out/manifest.csv").read_text()
    assert manifest["label"][0] == "=<b>\x1b[2J"


def test_neither_a_result_nor_an_input_is_overwritten(data, inspect, tmp_path):
    inspect(data)
    with pytest.raises(SystemExit, match="--overwrite"):
        inspect(data)
    with pytest.raises(SystemExit, match="is an input"):
        inspect(tmp_path / "out/manifest.csv", "--overwrite")


@pytest.mark.parametrize(
    ("source", "count"),
    [("formats/png", 30), ("formats/dicom", 6), ("formats/covid_qu_ex", 12), ("lesions", 50)],
)
def test_real_folders_that_cannot_be_trained_on(shared_data, inspect, source, count):
    printed, _, manifest = inspect(shared_data / source)
    assert (manifest["content"] != "").sum() == len(manifest) == count
    assert "Unreadable" not in printed
    assert "Training would stop" in printed
