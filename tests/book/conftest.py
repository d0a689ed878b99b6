import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest


@pytest.fixture(scope="session")
def offline(tmp_path_factory):
    """The environment of a command whose notebooks get warm kernels, and can reach no model."""
    jupyter, hub = tmp_path_factory.mktemp("jupyter"), tmp_path_factory.mktemp("hub")
    changes = {"JUPYTER_PATH": str(jupyter), "HF_HOME": str(hub), "HF_HUB_OFFLINE": "1"}
    script = [sys.executable, "-P", str(Path(__file__).with_name("warm_kernels.py"))]
    with TemporaryDirectory() as short:  # a socket's path has a limit of about 100 bytes
        address = f"{short}/socket"
        launch = [*script, "launch", address, "-f", "{connection_file}"]
        specification = jupyter / "kernels" / "python3" / "kernel.json"
        specification.parent.mkdir(parents=True)
        specification.write_text(json.dumps({"argv": launch, "language": "python"}))
        serve, environment = [*script, "serve", address], os.environ | changes
        with subprocess.Popen(serve, env=environment, stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout.readline() == b"ready\n"
                yield environment
            finally:
                server.terminate()
