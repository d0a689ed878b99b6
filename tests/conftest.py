import gc
import os
from pathlib import Path

import pytest

# Set before torch loads. One thread each lets two test processes share two cores.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# The tests expect a CPU's rounding, so "auto" must not find a GPU. `make gpu` lifts this.
if os.environ.get("LEAP_TEST_GPU") != "1":
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
for name in (
    "LEAP_DATA_DIR",
    "LEAP_API_KEY",
    "LEAP_HEADERS",
    "OPENAI_API_KEY",
    "LEAP_BOOK_RUNS",
    "LEAP_CLOUD_PRECISION",
):
    os.environ.pop(name, None)
# Many tests give a fake server one fixed reply, as a broken server has. test_broken_server.py
# turns the stop for that back on.
os.environ["LEAP_ALLOW_STREAKS"] = "1"
TESTS = Path(__file__).parent
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(TESTS / "startup"), os.environ.get("PYTHONPATH")])
)
gc.set_threshold(100_000)  # as in startup/sitecustomize.py

# Two processes take the files in this order. A long one that came last would leave a core idle.
LONGEST_FIRST = [
    "book/test_build.py",
    "book/test_notebooks.py",
    "app/tuning",
    "release",
    "proofs",
    "app/endpoint",
    "core/parts/test_real_models.py",
    "paper/test_cluster.py",
    "paper/test_packaging.py",
    "app/test_cli.py",
    "test_cuda.py",
]


def pytest_collection_modifyitems(items):
    def place(item):
        inside = (item.path.is_relative_to(TESTS / name) for name in LONGEST_FIRST)
        return [*inside, True].index(True)

    items.sort(key=place)
    gc.freeze()  # the libraries are loaded by now, and no later collection need visit them


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """No test touches the user's ledger, or the checkout's records."""
    os.environ["LEAP_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["LEAP_RUNS_DIR"] = str(tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="session")
def tiny(private_folders):
    from leap_paper.harness.smoke import tiny_model

    return tiny_model
