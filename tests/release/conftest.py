import shutil
from pathlib import Path

import pytest
from released import surroundings


@pytest.fixture
def samples(tmp_path):
    return shutil.copytree(Path(__file__).parent / "samples", tmp_path / "samples")


@pytest.fixture
def server(samples):
    with surroundings(samples) as fake:
        yield fake
