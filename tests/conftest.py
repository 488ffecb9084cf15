import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

REPOSITORY = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    cache = tempfile.TemporaryDirectory(prefix="chestxai-tests-")
    config.add_cleanup(cache.cleanup)
    os.environ["CHESTXAI_CACHE"] = cache.name


@pytest.fixture(scope="session")
def shared_data():
    folder = REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real sample data is not beside the checkout")
    return folder
