import base64
import io
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from input_pipeline import read_table


def pictures_in(page):
    encoded = re.findall(r'data:image/jpeg;base64,([^"]+)', page.read_text())
    return [
        np.asarray(Image.open(io.BytesIO(base64.b64decode(each))).convert("RGB"), int) for each in encoded
    ]


def test_each_mistake_stands_above_the_map_that_explain_draws(cli, trained_run, tmp_path):
    files = re.findall(r"<small>(.*)</small>", (trained_run / "cases.html").read_text())
    shown = pictures_in(trained_run / "cases.html")
    assert len(shown) == 2 * len(files) > 0
    cli("explain", trained_run, files[-1], f"--out={tmp_path}/out")
    expected = np.asarray(Image.open(next((tmp_path / "out").glob("*.png"))))
    assert np.abs(shown[-1] - expected).mean() < np.abs(shown[-2] - expected).mean() / 2


def test_compare_draws_each_runs_map_beside_the_image(cli, trained_run, tmp_path):
    other = shutil.copytree(trained_run, tmp_path / "<other>")
    maps = [f"--maps={file}" for file in read_table(trained_run / "predictions.csv")["file"][:2]]
    cli("compare", trained_run, other, *maps, "--resamples=100", f"--out={tmp_path}/out")
    page = tmp_path / "out" / "maps.html"
    assert [np.ptp(picture, axis=-1).max() > 30 for picture in pictures_in(page)] == [False, True, True] * 2
    assert "&lt;other&gt;" in page.read_text() and "<other>" not in page.read_text()

    with pytest.raises(SystemExit, match="not a run folder"):
        cli(
            "compare",
            trained_run,
            other / "predictions.csv",
            *maps,
            "--resamples=100",
            f"--out={tmp_path}/no",
        )
