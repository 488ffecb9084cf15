from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chestxai_jax.explain.names import find_companions, output_names
from input_pipeline import UserError


def test_only_equal_stems_are_renamed():
    files = ["/d/a/x.png", "/d/b/X.png", "/d/b/y.1.dcm#3", "/d/b/z.jpg", "/d/b/z.png", "/d/a_x.png"]
    assert list(output_names(files).values()) == ["a_x_2", "b_X", "y.1_frame3", "b_z", "b_z_2", "a_x"]


@given(st.lists(st.from_regex(r"/[ab]/[aA]/([aA]_)?[xX](_2)?\.(png|jpg)", fullmatch=True), unique=True))
def test_names_never_collide(files):
    assert len({name.casefold() for name in output_names(files).values()}) == len(files)


def companions(folder, images, present):
    for name in present:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    found = find_companions([str(folder.parent / image) for image in images], folder, "--masks")
    return [Path(path).relative_to(folder).as_posix() for path in found.values()]


@pytest.mark.parametrize(
    ("images", "present"),
    [
        (["1.jpg", "10.jpg", "Scan.dcm"], ["1.png", "10_mask.PNG", "scan.tif"]),
        (["a/x.png", "b/x.png"], ["a/x.png", "b/x.png"]),
        (["a/x.png", "b/x.png"], ["a_x.png", "b_x.png"]),
        (["clip.dcm#2"], ["clip_frame2.png"]),
    ],
)
def test_each_image_finds_its_own_file(tmp_path, images, present):
    assert companions(tmp_path / "m", images, present) == present


@pytest.mark.parametrize(
    ("images", "present", "message"),
    [
        (["x.png", "y.png"], ["x.png"], "y.png needs y.png"),
        (["a/x.png", "b/x.png"], ["x.png"], "would share"),
        (["x.png"], ["x.png", "x.tif"], "fits x.png and x.tif"),
        (["m/x.png"], ["x.png"], "no file for 1 image"),
        (["x.png"], [], "must name a folder"),
    ],
)
def test_no_file_is_guessed(tmp_path, images, present, message):
    with pytest.raises(UserError, match=message):
        companions(tmp_path / "m", images, present)
