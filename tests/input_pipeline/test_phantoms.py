import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from input_pipeline import write_table
from input_pipeline.phantoms import CLASSES, make_phantom

LABELS = list(CLASSES) * 60


def accuracy(features):
    return cross_val_score(make_pipeline(StandardScaler(), LogisticRegression()), features, LABELS).mean()


@pytest.mark.parametrize("corner_mark", [False, True])
def test_texture_tells_the_class_and_a_thumbnail_does_only_with_a_mark(corner_mark):
    random = np.random.default_rng(0)
    images = np.array([make_phantom(label, 96, random, corner_mark).image for label in LABELS], float)
    roughness = [np.abs(np.diff(images, 2, axis)).mean(axis=(1, 2)) for axis in (1, 2)]
    assert accuracy(np.transpose(roughness)) > 0.9
    thumbnail = accuracy(images.reshape(-1, 8, 12, 8, 12).mean(axis=(2, 4)).reshape(-1, 64))
    assert thumbnail > 0.9 if corner_mark else thumbnail < 0.45


def test_lesions_lie_inside_the_lungs():
    for label in CLASSES:
        phantom = make_phantom(label, 96, np.random.default_rng(0))
        assert phantom.lesions.any() == (label != "Clear")
        assert not (phantom.lesions & ~phantom.lungs).any()


def test_the_source_says_that_it_is_synthetic_even_through_a_manifest(load, tmp_path):
    dataset = load("phantoms")
    assert dataset.counts().loc["Clear"].tolist() == [140, 30, 30, 200]
    write_table(dataset.manifest, tmp_path / "manifest.csv")
    for loaded in (dataset, load(tmp_path / "manifest.csv", split=False)):
        assert loaded.synthetic
        assert [note.split(":")[0] for note in loaded.notes] == ["Synthetic data"]
