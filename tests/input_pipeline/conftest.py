import zlib

import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from input_pipeline import DataConfig, load_dataset


@pytest.fixture
def write_images(tmp_path):
    """Writes a different noise picture for each relative path, and returns their folder."""

    def write(*names, folder=tmp_path / "data"):
        for name in names:
            noise = np.random.default_rng(zlib.crc32(name.encode())).integers(0, 256, (40, 40), np.uint8)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(noise).save(folder / name)
        return folder

    return write


@pytest.fixture
def write_dicom(tmp_path):
    def write(values, name="image.dcm", photometric="MONOCHROME2", bits=None, compress=None, **tags):
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
        dataset.set_pixel_data(values, photometric, bits or 8 * values.itemsize)
        dataset.update(tags)
        if compress:
            dataset.compress(compress)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        dataset.save_as(path, enforce_file_format=True)
        return path

    return write


@pytest.fixture
def load():
    def load(*sources, split=True, **settings):
        config = DataConfig(sources=tuple(map(str, sources)), **{"image_size": 16, **settings})
        return load_dataset(config, split=split)

    return load


@pytest.fixture
def by_name():
    """One column of a manifest, by the last `depth` parts of each file's path."""

    def by_name(dataset, column, depth=1):
        names = ["/".join(file.split("/")[-depth:]) for file in dataset.manifest["file"]]
        return dict(zip(names, dataset.manifest[column], strict=True))

    return by_name


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CHESTXAI_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"
