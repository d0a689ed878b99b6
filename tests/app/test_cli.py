import csv
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from leap_paper.baselines.methods import METHODS
from leap_paper.datasets.tickets import tickets

ROOT = Path(__file__).parents[2]
ROWS = pd.DataFrame(tickets(60))
COLUMNS = ["--input", "text", "--label", "topic"]


def leap(*arguments):
    """The finished process, with the modules that it imported and its lines of errors."""
    command = [sys.executable, "-X", "importtime", "-m", "leap_app", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    lines = done.stderr.splitlines()
    done.imported = {
        line.split("|")[-1].strip() for line in lines if line.startswith("import time")
    }
    done.errors = [line for line in lines if not line.startswith("import time")]
    return done


def test_help_imports_nothing_heavy():
    done = leap("--help")
    assert "predict" in done.stdout and "typer" in done.imported
    assert not done.imported & {"torch", "pandas", "numpy", "openai"}


def test_the_version_is_the_packages():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert leap("--version").stdout == f"leap {version}\n"


def test_a_dry_run_is_the_same_for_any_format_and_loads_no_model(tmp_path):
    ROWS.to_csv(tmp_path / "clean.csv", index=False)
    ROWS.to_parquet(tmp_path / "rows.parquet")
    messy = ROWS.rename(columns={"text": " Text", "topic": "TOPIC"}).to_csv(index=False, sep=";")
    (tmp_path / "messy.csv").write_text("Export\n\n" + messy, encoding="utf-16", newline="\r\n")
    names = ("clean.csv", "rows.parquet", "messy.csv")
    runs = [
        leap("tune", tmp_path / n, *COLUMNS, "--out", tmp_path / "out", "--dry-run") for n in names
    ]
    printed = json.loads(runs[0].stdout)
    assert printed["rows"] == 60 and printed["labels"] == ROWS.topic.value_counts().to_dict()
    assert {run.stdout for run in runs} == {runs[0].stdout}
    assert not runs[0].imported & {"torch", "sklearn", "scipy.stats"}
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (ROWS.rename(columns={"topic": "team"}), (), "'topic'"),
        # Written hints cannot learn from a pile, so an empty label is an error there.
        (ROWS.assign(topic=ROWS.topic.mask(ROWS.index == 3)), ("--hints", "written"), "row 5"),
        (ROWS.assign(topic="same"), (), "one class"),
        (ROWS[:5], (), "Too few rows"),
    ],
)
def test_bad_rows_get_one_line_and_status_2_before_any_model(tmp_path, rows, options, cause):
    rows.to_csv(tmp_path / "rows.csv", index=False)
    done = leap("tune", tmp_path / "rows.csv", *COLUMNS, *options, "--out", tmp_path / "out")
    (line,) = done.errors
    assert done.returncode == 2 and cause in line and "torch" not in done.imported


def test_results_lists_every_method_that_suits_sst2():
    lines = csv.DictReader(leap("results").stdout.splitlines())
    main = [
        r
        for r in lines
        if (r["dataset"], r["variant"], r["metric"]) == ("sst2", "main", r["headline"])
    ]
    shown = {name: method for name, method in METHODS.items() if method.shown_on != "no table"}
    suited = {name for name, method in shown.items() if method.suits("sst2")}
    assert {line["method"] for line in main} == suited | {"sandwich-written"}
    assert all(r["rows"] == "500" and int(r["paid_calls"]) <= 1500 for r in main)


def test_results_lists_another_folder(tmp_path):
    printed = leap("results", "--folder", ROOT / "tests/release/samples/records").stdout
    assert {r["method"] for r in csv.DictReader(printed.splitlines())} == {"manual", "sandwich"}
    assert "holds no records" in leap("results", "--folder", tmp_path).errors[0]


def test_reproduce_names_the_valid_notebooks():
    done = leap("reproduce", "nul")
    assert done.returncode == 2 and "quickstart" in done.errors[0]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("calibrate --accuracy=0.9 --label=mood --dry-run", 0),
        ("calibrate --accuracy=95", 2),
        ("predict --edge-only --min-confidence=80", 2),
        ("predict", 2),  # the endpoint's address is missing
    ],
)
def test_serving_checks_its_flags_before_any_model(arguments, status):
    command, *options = arguments.split()
    samples = ROOT / "tests/release/samples"
    done = leap(command, samples / "endpoint", samples / "rows.csv", *options)
    assert done.returncode == status and "torch" not in done.imported
