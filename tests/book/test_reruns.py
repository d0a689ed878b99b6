"""A chapter that is run with other parameters, as its reader sees it in plain Jupyter."""

import csv
import re

import nbformat
import papermill
import pytest

from leap_paper.harness.notebooks import book_notebooks
from leap_paper.records import store
from leap_paper.report import exports
from leap_paper.report.display import NO_COMMENTARY
from leap_paper.report.scores import by_dataset, by_method


@pytest.fixture(scope="module")
def rerun(offline, tmp_path_factory):
    """With no data at hand, it shows the committed records."""

    def run(name, **parameters):
        out = tmp_path_factory.mktemp(name) / "out.ipynb"
        with pytest.MonkeyPatch.context() as patch:
            for variable in ("JUPYTER_PATH", "HF_HOME", "HF_HUB_OFFLINE"):
                patch.setenv(variable, offline[variable])
            papermill.execute_notebook(book_notebooks()[name], out, parameters, progress_bar=False)
        return out

    return run


@pytest.fixture(scope="module")
def copa(rerun):
    return rerun("understanding", dataset="copa")


def said(notebook):
    outputs = (o for cell in nbformat.read(notebook, 4).cells for o in cell.get("outputs", []))
    return " ".join(" ".join(o.get("data", {}).get("text/markdown", "") for o in outputs).split())


def test_it_speaks_only_of_the_set_that_it_ran(copa):
    text = said(copa)
    assert "The cloud's reply matters on COPA," in text and NO_COMMENTARY in text
    assert not re.search("SST-2|SQuAD|FELM|MRPC|targets", text)


def test_a_parameter_that_changes_no_record_still_ends_the_commentary(rerun):
    text = said(rerun("routing", clouds="local", delay_ms=5000))
    assert "delay of 5000 ms" in text and NO_COMMENTARY in text
    assert "works by knowing the set" not in text


def test_its_tables_and_figures_can_be_exported(copa, tmp_path):
    written = exports.extract(copa, tmp_path)
    (table,) = tmp_path.glob("*-table-5-*.csv")
    (line,) = csv.DictReader(table.open())
    copa_records = by_dataset(store.committed_records(["understanding"]))["copa"]
    sandwich = by_method(copa_records)["sandwich-written"]
    assert (line["set"], line["Sandwiched Tuning"]) == ("COPA", f"{sandwich.score:.1f}")
    assert all(path.with_suffix(".tex") in written for path in tmp_path.glob("*.csv"))
    assert [path.read_bytes()[:5] for path in tmp_path.glob("*.pdf")] == [b"%PDF-"] * 2
