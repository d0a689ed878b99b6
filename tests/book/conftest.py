import os

import pytest
from warm_kernels import serving


@pytest.fixture(scope="session")
def offline(tmp_path_factory):
    """The environment of a command whose notebooks get warm kernels, and can reach no model."""
    changes = {"HF_HOME": str(tmp_path_factory.mktemp("hub")), "HF_HUB_OFFLINE": "1"}
    with serving(os.environ | changes) as jupyter:
        yield os.environ | changes | {"JUPYTER_PATH": jupyter}
