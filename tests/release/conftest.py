import lzma
import shutil
from pathlib import Path

import pytest
from released import surroundings


@pytest.fixture
def samples(tmp_path):
    """A copy of the stored samples, with the compressed files as their release wrote them."""
    copy = shutil.copytree(Path(__file__).parent / "samples", tmp_path / "samples")
    for packed in list(copy.rglob("*.xz")):
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
        packed.unlink()
    return copy


@pytest.fixture
def server(samples):
    with surroundings(samples) as fake:
        yield fake
