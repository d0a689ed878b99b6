import os
import subprocess
import sys

import nbformat
import papermill
import pytest
from fake_endpoint import FakeEndpoint

from leap_core import LeapError
from leap_paper.harness import notebooks
from leap_paper.records.store import committed_dir, records_in

NOTEBOOKS = notebooks.book_notebooks()
# The strict build still runs these, from the committed records.
LONG = ["understanding", "speed", "tools", "zocp", "index", "method"]
LONG += [name for name in NOTEBOOKS if name.startswith("proofs/")]
LONG += ["predict", "gpt4", "learning", "strong"]
LONG += ["routing", "dialogue"]  # test_golden.py runs their jobs at smoke scale too
LONG += ["quickstart"]  # `test_reproduce_resumes` runs it at smoke scale too


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_it_has_one_parameters_cell_and_no_outputs(name):
    cells = nbformat.read(NOTEBOOKS[name], 4).cells
    assert sum("parameters" in cell.metadata.get("tags", []) for cell in cells) == 1
    assert not any(cell.get("outputs") for cell in cells)


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_it_has_no_value_that_only_the_built_book_fills_in(name):
    assert "{glue" not in NOTEBOOKS[name].read_text()


@pytest.fixture
def reproduce(offline, tmp_path):
    def run(name):
        command = [sys.executable, "-m", "leap_app", "reproduce", name, "--scale", "smoke"]
        environment = offline | {"LEAP_RUNS_DIR": str(tmp_path)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def warm(offline, tmp_path, monkeypatch):
    """For notebooks that this process starts."""
    monkeypatch.setenv("JUPYTER_PATH", offline["JUPYTER_PATH"])
    monkeypatch.setenv("LEAP_RUNS_DIR", str(tmp_path))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.long] * (name in LONG)) for name in NOTEBOOKS]
)
def test_it_runs_at_smoke_scale_and_leaves_the_data_alone(name, reproduce, tmp_path):
    before = records_in(committed_dir())
    reproduce(name)
    assert (tmp_path / "notebooks" / "smoke" / f"{name}.ipynb").exists()
    assert all(record.settings["scale"] == "smoke" for record in records_in(tmp_path))
    assert records_in(committed_dir()) == before


def test_reproduce_resumes(reproduce, tmp_path):
    assert "4 runs, 4 of them to compute" in reproduce("book/quickstart.ipynb")
    next(tmp_path.glob("selected/*.json")).unlink()
    assert "4 runs, 1 of them to compute" in reproduce("quickstart")


@pytest.mark.long
def test_reproduce_skips_what_cannot_be_had_and_finishes_the_rest(warm, tmp_path, capsys):
    notebooks.reproduce(["dialogue", "index"], "laptop")
    printed = capsys.readouterr().out
    assert (
        "Skipped dialogue: The Twitter support data" in printed and "Skipped index" not in printed
    )
    with pytest.raises(LeapError, match="Nothing was reproduced"):
        notebooks.reproduce(["dialogue"], "laptop")


@pytest.mark.long
def test_reproduce_gives_its_options_to_the_notebooks_that_take_them(warm, tmp_path, tiny, capsys):
    with FakeEndpoint(lambda prompt: "One") as server:
        options = {"cloud": server.model, "base_url": server.url, "edge": tiny(causal=True)}
        notebooks.reproduce(["routing", "zocp"], "smoke", device="cpu", **options)
    routed = [record for record in records_in(tmp_path) if record.experiment == "routing"]
    assert routed and all(options.items() <= record.settings.items() for record in routed)
    assert "zocp.ipynb (it takes no device, cloud, base_url, edge)" in capsys.readouterr().out


@pytest.mark.long
def test_plain_papermill_shows_the_cost(tmp_path):
    command = [
        sys.executable,
        "-m",
        "papermill",
        NOTEBOOKS["understanding"],
        tmp_path / "out.ipynb",
    ]
    command += ["-p", "scale", "smoke", "-p", "methods", "manual", "-p", "seeds", "0,1"]
    command += ["-p", "dataset", "sst2"]
    environment = os.environ | {"LEAP_RUNS_DIR": str(tmp_path)}
    del environment["PYTEST_CURRENT_TEST"]  # a kernel that sees it handles its output differently
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "2 runs, 2 of them to compute" in done.stderr


def test_a_misspelt_parameter_stops_the_notebook(warm, tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="Did you mean 'budget'"):
        papermill.execute_notebook(NOTEBOOKS["tools"], tmp_path / "out.ipynb", {"budjet": 200})
