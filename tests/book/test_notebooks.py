import os
import subprocess
import sys

import nbformat
import papermill
import pytest

from leap_paper.harness.notebooks import book_notebooks
from leap_paper.records.store import committed_dir, records_in

NOTEBOOKS = book_notebooks()


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_it_has_one_parameters_cell_and_no_outputs(name):
    cells = nbformat.read(NOTEBOOKS[name], 4).cells
    assert sum("parameters" in cell.metadata.get("tags", []) for cell in cells) == 1
    assert not any(cell.get("outputs") for cell in cells)


def reproduce(name, runs):
    command = [sys.executable, "-m", "leap_core", "reproduce", name, "--scale", "smoke"]
    environment = os.environ | {"LEAP_RUNS_DIR": str(runs), "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_it_runs_at_smoke_scale_and_leaves_the_data_alone(name, tmp_path):
    before = records_in(committed_dir())
    reproduce(name, tmp_path)
    assert (tmp_path / "notebooks" / "smoke" / f"{name}.ipynb").exists()
    assert all(record.settings["scale"] == "smoke" for record in records_in(tmp_path))
    assert records_in(committed_dir()) == before


def test_reproduce_resumes(tmp_path):
    assert "3 runs, 3 of them to compute" in reproduce("book/quickstart.ipynb", tmp_path)
    records_in(tmp_path)[0].path.unlink()
    assert "3 runs, 1 of them to compute" in reproduce("quickstart", tmp_path)


def test_plain_papermill_shows_the_cost(tmp_path):
    command = [sys.executable, "-m", "papermill", NOTEBOOKS["nlu"], tmp_path / "out.ipynb"]
    command += ["-p", "scale", "smoke", "-p", "methods", "manual", "-p", "seeds", "0,1"]
    command += ["-p", "dataset", "sst2"]
    environment = os.environ | {"LEAP_RUNS_DIR": str(tmp_path)}
    del environment["PYTEST_CURRENT_TEST"]  # a kernel that sees it handles its output differently
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "2 runs, 2 of them to compute" in done.stderr


def test_a_misspelt_parameter_stops_the_notebook(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="Did you mean 'budget'"):
        papermill.execute_notebook(NOTEBOOKS["nlu"], tmp_path / "out.ipynb", {"budjet": 200})
