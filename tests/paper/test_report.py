"""Exports, verdicts, and a reader's own records in the book."""

import csv
import io
import shutil
import subprocess
from dataclasses import replace

import matplotlib.pyplot as plt
import pandas as pd
import pytest

from leap_core import InputError
from leap_paper.chapters import claims
from leap_paper.records import store
from leap_paper.records.record import write_record
from leap_paper.report import display, exports, origins, pictures
from leap_paper.report.scores import Difference, by_method

WIN, TIE, LOSS = Difference(5, 1, 9), Difference(1, -3, 5), Difference(-5, -9, -1)
AWKWARD = pd.DataFrame(
    {
        "score, %": ["▲ +1.0 (-0.5 to +2.5)", "-3.5", "=1+1", "‖y − φ‖"],
        "[Tweets_Hate]": [r"\input{x} #1 & $5", "* ~^ <a>", "小明\n\n有", "long " * 20],
    }
)


def test_no_cell_of_a_csv_is_a_formula_and_a_number_stays_one():
    _, *lines = csv.reader(io.StringIO(exports.as_csv(AWKWARD)))
    assert [line[0] for line in lines] == ["▲ +1.0 (-0.5 to +2.5)", "-3.5", "'=1+1", "‖y − φ‖"]
    assert [line[1] for line in lines] == list(AWKWARD["[Tweets_Hate]"])


def test_latex_is_ascii_and_takes_no_command_from_a_cell():
    latex = exports.as_latex(AWKWARD, "100% of R&D")
    assert latex.isascii() and r"\input" not in latex and r"100\% of R\&D" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    latex = exports.as_latex(AWKWARD[::-1].iloc[:, ::-1], "100% of R&D")
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "t.tex").write_text(f"{start}\n{latex}\\end{{document}}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "t"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout[-1000:]


def test_a_file_that_is_no_notebook_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("[1]")
    with pytest.raises(InputError, match=r"notes\.txt is not a notebook"):
        exports.extract(tmp_path / "notes.txt", tmp_path)


def test_on_a_phone_panels_are_stacked_and_each_has_its_labels():
    figure, axes = plt.subplots(1, 2, sharey=True)
    axes[0].set_ylabel("Score")
    pictures.stack(figure)
    figure.draw_without_rendering()
    plt.close(figure)
    assert axes[0].get_position().y0 > axes[1].get_position().y1
    assert axes[1].get_ylabel() == "Score" and axes[1].get_yticklabels()


@pytest.mark.parametrize(
    ("gaps", "finding"),
    [
        ([], "**cannot tell**"),
        ([WIN, TIE], "**holds**, +3.0 (+0.2 to +5.8) points"),
        ([WIN, LOSS], "**cannot tell**, +0.0 (-2.8 to +2.8) points"),
        ([TIE, LOSS], "**does not hold**, -2.0 (-4.8 to +0.8) points"),
    ],
)
def test_a_verdict_comes_with_its_pooled_effect(gaps, finding):
    named = {f"set {number}": gap for number, gap in enumerate(gaps)}
    assert claims.understanding(named)[0].finding.startswith(finding)


@pytest.fixture
def ours(tmp_path, monkeypatch):
    """One committed record, in a clone that has no other."""
    committed = store.committed_records(["understanding"])
    (record,) = (r for r in committed if "wic-icl-main-seed0" in r.path.name)
    monkeypatch.setattr(store, "committed_dir", lambda: tmp_path / "committed")
    monkeypatch.setenv("LEAP_RUNS_DIR", str(tmp_path / "runs"))
    return stored(record, store.committed_dir())


def stored(record, folder, right=None, **settings):
    record = replace(record, settings=record.settings | settings)
    if right is not None:
        scores = [right] * len(record.results["test_scores"])
        record = replace(record, results=record.results | {"test_scores": scores})
    name = "wic-icl-{variant}-seed{seed}".format(**record.settings)
    write_record(record, path := folder / "understanding" / f"{name}-{record.key}.json")
    return replace(record, path=path)


def test_a_promoted_seed_joins_the_book_unless_the_seeds_are_named(ours):
    seventh = stored(ours, store.runs_dir(), seed=7)
    stored(ours, store.runs_dir(), seed=8, variant="budget=200", budget=200)
    assert store.with_further_seeds([ours]) == [ours]
    store.promote("understanding")
    assert store.with_further_seeds([ours]) == [ours, seventh]
    assert store.with_further_seeds([ours], seeds=0) == [ours]
    assert store.with_further_seeds([ours], recompute="resume") == [ours]


def test_a_build_takes_the_readers_records_and_shows_ours_beside_them(ours, monkeypatch):
    again = stored(ours, store.runs_dir(), right=1)
    other = stored(ours, store.runs_dir(), right=0, variant="big", cloud="org/big")
    monkeypatch.setenv("LEAP_BUILDING_BOOK", "1")
    assert store.book_records() == [ours]
    monkeypatch.setenv("LEAP_BOOK_RUNS", str(store.runs_dir()))
    assert store.book_records() == [other, again]

    tables = []
    monkeypatch.setattr(display, "show", lambda table, *texts: tables.append(table))
    origins.show([again])
    assert list(tables[0]["run"]) == ["wic, icl (big)", "wic, icl"]
    assert [score.split()[0] for score in tables[0]["yours"]] == ["0.0", "100.0"]
    assert set(tables[0]["ours"]) == {by_method([ours])["icl"].with_interval()}


def test_a_readers_run_with_an_earlier_default_is_not_averaged_with_ours(ours, monkeypatch):
    stored(ours, store.runs_dir(), cloud="org/earlier")
    stored(ours, store.runs_dir(), cloud="org/earlier", seed=7)
    eighth = stored(ours, store.runs_dir(), seed=8)
    monkeypatch.setenv("LEAP_BUILDING_BOOK", "1")
    monkeypatch.setenv("LEAP_BOOK_RUNS", str(store.runs_dir()))
    assert store.book_records() == [ours, eighth]


def test_the_book_takes_the_latest_version_of_a_run_whoever_made_it(ours, monkeypatch):
    later = stored(replace(ours, method_version=2), store.runs_dir())
    monkeypatch.setenv("LEAP_BUILDING_BOOK", "1")
    monkeypatch.setenv("LEAP_BOOK_RUNS", str(store.runs_dir()))
    assert store.book_records() == [later]
    ours.path.unlink()
    latest = stored(replace(ours, method_version=3), store.committed_dir())
    stored(later, store.runs_dir(), seed=7)
    assert store.book_records() == [latest]


def test_commentary_ends_when_a_result_changes(ours, monkeypatch):
    notes = []
    monkeypatch.setattr(display, "say", notes.append)
    assert not display.as_committed([ours], "")
    mark = notes.pop().split("`")[1]
    assert display.as_committed([ours], mark) and not notes
    assert not display.as_committed([stored(ours, store.runs_dir(), right=1)], mark)
