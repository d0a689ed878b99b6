import os

import pytest

# Set before torch loads. One thread each lets two test processes share two cores.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# The tests expect a CPU's rounding, so "auto" must not find a GPU. `make gpu` lifts this.
if os.environ.get("LEAP_TEST_GPU") != "1":
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
for name in ("LEAP_DATA_DIR", "LEAP_API_KEY", "OPENAI_API_KEY", "LEAP_BOOK_RUNS"):
    os.environ.pop(name, None)


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """No test touches the user's ledger, or the checkout's records."""
    os.environ["LEAP_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["LEAP_RUNS_DIR"] = str(tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="session")
def tiny(private_folders):
    from leap_paper.harness.smoke import tiny_model

    return tiny_model
