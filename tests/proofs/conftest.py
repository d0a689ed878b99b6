import pytest

from proofs.parameters import Parameters
from proofs.suite import verify


@pytest.fixture(scope="session")
def findings():
    return verify(Parameters())
