import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from input_pipeline import UserError, read_image
from input_pipeline.images import frame_ids

GREY = np.random.default_rng(0).integers(0, 256, (30, 44), np.uint8)
GREY[0, :2] = 0, 255
COLOUR = np.dstack([GREY, GREY[::-1], GREY[:, ::-1]])
DEEP = GREY.astype(np.uint16)


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [("png", mode) for mode in ("L", "LA", "P", "RGB", "RGBA")]
    + [("tif", mode) for mode in ("L", "LA", "P", "RGB", "RGBA", "CMYK")]
    + [("bmp", "L"), ("bmp", "RGB"), ("webp", "RGB"), ("webp", "RGBA"), ("gif", "L")],
)
def test_a_grey_picture_is_the_same_however_it_was_saved(tmp_path, suffix, mode):
    Image.fromarray(GREY).convert(mode).save(tmp_path / f"a.{suffix}", lossless=True)
    expected = np.asarray(Image.fromarray(GREY).resize((16, 16), Image.Resampling.BILINEAR))
    assert_array_equal(read_image(tmp_path / f"a.{suffix}", 16), expected[..., None], strict=True)


@pytest.mark.parametrize("suffix", ["jpg", "webp"])
def test_a_lossy_file_equals_a_png_of_its_pixels_and_stays_grey(tmp_path, suffix):
    Image.fromarray(GREY).resize((900, 700)).convert("RGB").save(tmp_path / f"a.{suffix}")
    Image.open(tmp_path / f"a.{suffix}").convert("L").save(tmp_path / "a.png")
    pixels = read_image(tmp_path / f"a.{suffix}", 64)
    assert pixels.shape == (64, 64, 1)
    assert_allclose(pixels, read_image(tmp_path / "a.png", 64), atol=1)


@pytest.mark.parametrize("scale", [257, 16], ids=["16 bits", "12 bits in 16"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_deep_png_spans_its_own_range(tmp_path, scale, channels):
    layers = [DEEP * scale] * (1 if channels < 3 else 3) + [np.full_like(DEEP, 65535)] * (1 - channels % 2)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack(layers).squeeze()))
    assert_array_equal(read_image(tmp_path / "a.png", None), GREY[..., None])


@pytest.mark.parametrize(
    ("samples", "options", "expected"),
    [
        (DEEP * 16, {"compression": "lzw"}, GREY),
        (DEEP * 16, {"byteorder": ">"}, GREY),
        (DEEP * 16, {"photometric": "miniswhite"}, 255 - GREY),
        (GREY, {"photometric": "miniswhite"}, 255 - GREY),
        (DEEP.astype(np.int16) * 8 - 1024, {}, GREY),
        (DEEP.astype(np.uint32) + 2**31, {}, GREY),
        (GREY / 255, {}, GREY),
        (np.where(GREY == 7, np.nan, GREY).astype(np.float32), {}, np.where(GREY == 7, 0, GREY)),
        (COLOUR.astype(np.uint16) * 16, {"photometric": "rgb"}, COLOUR),
        (
            COLOUR.transpose(2, 0, 1) * np.uint16(16),
            {"photometric": "rgb", "planarconfig": "separate"},
            COLOUR,
        ),
        (GREY > 127, {"photometric": "minisblack"}, 255 * (GREY > 127)),
    ],
)
def test_tiff(tmp_path, samples, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", samples, **options)
    assert_array_equal(read_image(tmp_path / "a.tif", None), np.atleast_3d(expected))


@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(2, GREY[:, ::-1]), (3, GREY[::-1, ::-1]), (5, GREY.T), (6, np.rot90(GREY)), (8, np.rot90(GREY, -1))],
)
@pytest.mark.parametrize("kind", ["png", "webp", "tif", "deep.png", "deep.tif", "jpg"])
def test_orientation_is_applied_once(tmp_path, orientation, stored, kind):
    exif = Image.Exif()
    exif[0x0112] = orientation
    samples = stored * np.uint16(16) if "deep" in kind else stored
    lossless = {"jpg": {"quality": 100}, "webp": {"lossless": True}}.get(kind, {})
    Image.fromarray(samples).save(tmp_path / f"a.{kind}", exif=exif, **lossless)
    assert_allclose(read_image(tmp_path / f"a.{kind}", None)[..., 0], GREY, atol=2 * (kind == "jpg"))


def test_what_is_transparent_is_black(tmp_path):
    Image.fromarray(np.array([[[200, 0], [200, 128], [200, 255]]], np.uint8)).save(tmp_path / "alpha.png")
    assert read_image(tmp_path / "alpha.png", None).ravel().tolist() == [0, 100, 200]
    Image.fromarray(np.array([[90, 200]], np.uint8)).convert("P").save(tmp_path / "key.png", transparency=90)
    assert read_image(tmp_path / "key.png", None).ravel().tolist() == [0, 200]


def test_stretch_pad_and_crop(tmp_path):
    wide = np.tile(np.repeat(np.array([50, 100, 100, 150], np.uint8), 4), (8, 1))
    Image.fromarray(wide).save(tmp_path / "a.png")
    assert_array_equal(read_image(tmp_path / "a.png", 16)[..., 0], np.tile(wide, (2, 1)))
    assert_array_equal(
        read_image(tmp_path / "a.png", 16, resize="pad")[..., 0], np.pad(wide, ((4, 4), (0, 0)))
    )
    assert_array_equal(read_image(tmp_path / "a.png", 8, resize="crop"), np.full((8, 8, 1), 100))


def test_content_decides_the_format(tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "a.dcm", "PNG")
    assert_array_equal(read_image(tmp_path / "a.dcm", None), COLOUR)


@pytest.mark.parametrize("suffix", ["tif", "png", "webp"])
def test_frames(tmp_path, suffix):
    first, second = Image.fromarray(GREY), Image.fromarray(255 - GREY)
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=[second], lossless=True)
    assert_array_equal(read_image(f"{tmp_path}/a.{suffix}#1", None)[..., 0], 255 - GREY)
    with pytest.raises(UserError, match="no frame 2"):
        read_image(f"{tmp_path}/a.{suffix}#2", None)


@given(st.integers(2, 500), st.integers(0, 40))
def test_sampled_frames_are_distinct_and_spread(count, wanted):
    frames = [int(file[2:]) for file in frame_ids("a", count, wanted)]
    assert len(set(frames)) == min(wanted or count, count)
    assert np.diff([0, *frames, count - 1]).max() <= count / len(frames) + 1
    assert 0 <= frames[0] <= frames[-1] < count


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "webp"])
def test_a_file_cut_short_is_an_error(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(GREY).save(path)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(UserError, match=f"a.{suffix}: cannot be read"):
        read_image(path, 16)


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"<html>", "not a PNG"), (None, "no such file")]
)
def test_the_cause_is_named(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        read_image(tmp_path / "a.png", 16)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9_000, 12_000, 60_000])
def test_a_huge_picture_is_refused_by_its_header(tmp_path, side):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    png = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    (tmp_path / "a.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    with pytest.raises(UserError, match="past the limit of 80,000,000 pixels"):
        read_image(tmp_path / "a.png", 16)


def test_png_suite_agrees_with_libpng(shared_data):
    paths = sorted((shared_data / "formats/png").glob("*.png"))
    assert len(paths) == 30
    for path in paths:
        samples = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
        unit = samples / np.iinfo(samples.dtype).max
        colours, alpha = (unit[..., :-1], unit[..., -1:]) if samples.shape[2] in (2, 4) else (unit, 1)
        if samples.dtype == np.uint16:
            colours = (colours - colours.min()) / np.ptp(colours)
        expected = colours * alpha
        assert np.abs(read_image(path, None) - 255 * expected).max() < 1.5, path.name
