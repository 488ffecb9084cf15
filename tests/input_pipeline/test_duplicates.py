import io

import numpy as np
import pytest
from PIL import Image

from input_pipeline import Seen
from input_pipeline.duplicates import MAX_DISTANCE, duplicate_groups, fingerprint
from input_pipeline.phantoms import make_phantom, write_phantoms


def fingerprints(pictures):
    return np.array([np.frombuffer(fingerprint(picture), np.uint8) for picture in pictures])


def resaved(picture, side=112, quality=70):
    picture.resize((side, side)).save(jpeg := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(jpeg)


def assert_only_the_copies_are_joined(pictures):
    originals, copies = np.split(duplicate_groups(fingerprints([*pictures, *map(resaved, pictures)])), 2)
    assert len(set(originals)) == len(pictures)
    assert (originals == copies).all()


def test_phantoms_and_their_copies():
    random = np.random.default_rng(0)
    assert_only_the_copies_are_joined(
        [Image.fromarray(make_phantom("Clear", 160, random).image) for _ in range(100)]
    )


def test_real_chests_and_their_copies(shared_data):
    paths = sorted((shared_data / "chest3/Normal").glob("*.jpg"))[::7]
    assert_only_the_copies_are_joined([Image.open(path).copy() for path in paths])


@pytest.mark.parametrize("flipped", [0, 40, 100, MAX_DISTANCE + 1])
def test_the_search_finds_what_comparing_all_pairs_would(flipped):
    random = np.random.default_rng(flipped)
    bits = random.integers(0, 2, (3000, 1024), np.uint8)
    copies = bits[:200] ^ random.permuted(np.tile(np.arange(1024) < flipped, (200, 1)), axis=1)
    groups = duplicate_groups(np.packbits(np.concatenate([bits, copies]), axis=1))
    assert len(set(groups[:3000])) == 3000
    assert (groups[:200] == groups[3000:]).sum() == (200 if flipped <= MAX_DISTANCE else 0)


def test_featureless_pictures_match_only_their_equals():
    ramps = [Image.fromarray(np.tile(np.arange(64, dtype=np.uint8) * slope, (64, 1))) for slope in (1, 2, 2)]
    assert duplicate_groups(fingerprints(ramps)).tolist() == [0, 1, 1]


def test_seen_knows_resaved_copies_under_other_settings(load, tmp_path):
    folder = write_phantoms(tmp_path / "own", per_class=2, size=128, seed=0)
    own = load(folder, split=False)
    (Seen.of(own, np.array([0])) | Seen.of(own, np.array([4]))).save(tmp_path / "seen.npz")

    (tmp_path / "outside/X").mkdir(parents=True)
    for number, file in enumerate(own.manifest["file"]):
        Image.open(file).resize((200, 150)).convert("RGB").save(tmp_path / f"outside/X/{number}.jpg")
    outside = load(tmp_path / "outside", split=False, image_size=24, resize="pad")
    for dataset in (own, outside):
        assert np.flatnonzero(Seen.load(tmp_path / "seen.npz").contains(dataset)).tolist() == [0, 4]
