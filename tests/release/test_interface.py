"""What released programs use. A break of any of it needs its upgrade step in CHANGELOG.md."""

import inspect
import json
import os
import re
import subprocess
import sys

import nbformat
import pytest
import torch
import typer
from released import NEW_ROWS, URL

import leap_core
from leap_app import cli
from leap_app.endpoint.access import Key
from leap_core.storage import cache_dir
from leap_paper.harness.grid import plan
from leap_paper.harness.notebooks import book_notebooks
from proofs.__main__ import main as proofs

# The number of arguments, the flags that take a value, and the switches.
COMMANDS = {
    "tune": (
        1,
        "input label out template cloud base-url edge budget ledger seed test device",
        "dry-run",
    ),
    "predict": (2, "base-url budget cloud-share ledger device", "edge-only"),
    "reproduce": (1, "scale scheduler", ""),
    "verify": (1, "sample minutes seed", ""),
    "bench": (0, "device scale", "json"),
    "results": (0, "", ""),
    "promote": (1, "", ""),
}
TUNING = (
    "dataset methods seeds cloud base_url edge budget rounds learning_rate estimator signal "
    "edge_prompt device"
)
PARAMETERS = {  # besides scale and recompute
    **dict.fromkeys(["understanding", "tools"], TUNING),
    "quickstart": "methods seeds cloud base_url budget device",
    **dict.fromkeys(["index", "method"], ""),
    "dialogue": "seeds cloud base_url device methods budget",
    "decomposition": "seeds cloud base_url device methods dataset edge",
    "routing": "seeds cloud base_url edge device delay_ms",
    "zocp": "seeds problem",
    "speed": "device",
    **{f"proofs/{name}": "n d batch samples seed" for name in ("index", "verdicts", "theorems")},
}
DATA_SETS = {
    "nlu": "sst2 mrpc tweets_hate wiki_toxic felm boolq wic copa swag squad drop",
    "tools": "ape210k float_arithmetic float_comparison character_counting",
}
METHODS = (
    "majority manual manual-calibrated manual+tool cot icl opro edge-only untuned hint-only "
    "adapter-only alternating sandwich"
)
WHERE = {"base_url": None, "ledger": None, "device": "auto"}
HOW = {"budget": None, "edge_only": False, "cloud_share": None}
COLUMNS = ["--input", "text", "--label", "mood"]


@pytest.fixture
def leap(monkeypatch, capsys):
    """Runs the command, and gives its exit status, standard output and standard error."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["leap", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return run


def assert_takes(function, positional, defaults):
    parameters = inspect.signature(function).parameters
    assert list(parameters)[: len(positional.split())] == positional.split()
    assert {name: parameters[name].default for name in defaults} == defaults
    inspect.signature(function).bind(**dict.fromkeys(positional.split()))  # no more is required


@pytest.mark.parametrize("name", COMMANDS)
def test_commands_and_flags(name):
    count, flags, switches = COMMANDS[name]
    parameters = typer.main.get_command(cli.application()).commands[name].params
    options = {flag[2:]: each for each in parameters for flag in each.opts if flag[:2] == "--"}
    assert sum(each.param_type_name == "argument" for each in parameters) == count
    assert not any(options[flag].is_flag for flag in flags.split())
    assert all(options[flag].is_flag for flag in switches.split())
    assert {flag for flag, each in options.items() if each.required} <= {"input", "label", "out"}


def test_the_proofs_flags_and_keys(capsys):
    sizes = ["--seed", "1", "--samples", "2000", "--n", "3", "--d", "2", "--batch", "2"]
    assert proofs(["--json", "--chapter", "smoothness", *sizes]) == 0
    keys = {"equation", "verdict", "statement", "example", "repair", "check"}
    assert keys <= json.loads(capsys.readouterr().out)[0].keys()


@pytest.mark.parametrize("name", PARAMETERS)
def test_notebook_parameters(name):
    cells = nbformat.read(book_notebooks()[name], 4).cells
    (cell,) = (cell for cell in cells if "parameters" in cell.metadata.get("tags", []))
    declared = set(re.findall(r"^(\w+) =", cell.source, re.MULTILINE))
    assert {"scale", "recompute", *PARAMETERS[name].split()} <= declared


@pytest.mark.parametrize("chapter", DATA_SETS)
def test_data_sets_and_methods(chapter):
    unsuited = "manual+tool" if chapter == "nlu" else "manual-calibrated"
    datasets, methods = DATA_SETS[chapter].split(), set(METHODS.split()) - {unsuited}
    runs = plan(chapter, ",".join(datasets), ",".join(methods), "paper", "0,1")
    assert {run.job().settings["dataset"] for run in runs} == set(datasets)
    assert {run.job().settings["method"] for run in runs} == methods


@pytest.mark.parametrize(
    "given",
    [
        {"estimator": "sampled", "signal": "logprobs", "learning_rate": 0.0001},
        *({"edge_prompt": name} for name in ("default", "open", "chat", "note")),
    ],
)
def test_parameter_values(given):
    (run,) = plan("nlu", "sst2", "sandwich", "smoke", **given)
    assert {name: getattr(run, name) for name in given} == given


def test_functions(samples):
    optional = dict.fromkeys(["template", "cloud", "edge", "test"])
    assert_takes(
        leap_core.tune, "data inputs label out", WHERE | optional | {"budget": 2500, "seed": 0}
    )
    assert_takes(leap_core.load, "folder", WHERE)
    rates = dict.fromkeys(["x_rate", "y_rate", "lower_rate"])
    assert_takes(leap_core.zocp, "upper lower x0 y0 seed", rates | {"seed": 0, "rounds": 2000})
    tuned = leap_core.load(samples / "local")
    assert_takes(tuned.predict, "rows", HOW)
    assert_takes(tuned.stream, "rows", HOW)
    assert issubclass(leap_core.InputError, leap_core.LeapError)
    assert issubclass(leap_core.InputError, ValueError)


def test_the_result_of_zocp():
    with pytest.warns(match="round"):
        result = leap_core.zocp(
            lambda x, y: ((x - 1) ** 2 + y**2).sum(),
            lambda x, y: ((y - x) ** 2).sum(),
            torch.zeros(2, 1),
            torch.zeros(2, 1),
            rounds=2,
        )
    assert result.x.shape == result.y.shape == (2, 1) and result.converged is False
    for name in ("x", "y", "upper", "distance", "multipliers", "evaluations"):
        assert hasattr(result.history[-1], name)


def test_the_keys_of_a_dry_run(leap, samples):
    arguments = ["tune", samples / "rows.csv", *COLUMNS, "--out", samples / "new", "--dry-run"]
    printed = json.loads(leap(*arguments)[1])
    keys = "rows kind labels splits sample_prompt phases most_calls estimated_tokens"
    assert set(keys.split()) <= printed.keys()
    assert all({"most_calls", "estimated_tokens"} <= p.keys() for p in printed["phases"].values())


def test_the_keys_of_a_new_written_run(leap, samples, server):
    cloud = ["--cloud", server.model, "--base-url", URL]
    options = ["--out", samples / "new", "--hints", "written", "--budget", 60]
    status, printed, _ = leap("tune", samples / "rows.csv", *COLUMNS, *options, *cloud)
    tuned, released = (
        leap_core.load(samples / "new", base_url=URL),
        leap_core.load(samples / "local"),
    )
    assert status == 0 and printed == tuned.summary() + "\n"
    assert released.report.keys() <= tuned.report.keys()
    assert released.report["methods"].keys() <= tuned.report["methods"].keys()
    assert released.report["curve"][0].keys() <= tuned.report["curve"][0].keys()
    assert {"answer", "hint", "reply", "outcome", "shortened"} <= next(
        tuned.stream(NEW_ROWS)
    ).keys()


def test_the_columns_of_the_results(leap):
    columns = (
        "experiment,dataset,method,variant,estimator,signal,template,seed,metric,headline,value,"
        "rows,paid_calls,seconds,cpu_seconds,cloud,edge,key"
    )
    assert leap("results")[1].startswith(columns)


def test_the_keys_of_the_benchmark(leap):
    figures = json.loads(leap("bench", "--json", "--scale", "smoke", "--device", "cpu")[1])
    ratios = "perturbation_speedup perturbation_overhead step_memory cloud_speedup call_savings"
    assert {*ratios.split(), "details", "device", "hardware"} <= figures.keys()
    assert "rows" in figures["details"]


def test_exit_statuses(leap, samples, server, monkeypatch):
    predict = ["predict", samples / "endpoint", samples / "rows.csv", "--base-url", URL]
    status, printed, errors = leap(*predict, "--budget", 0)
    assert (status, printed) == (1, "") and "budget" in errors
    assert leap(*predict, "--cloud-share", 2)[:2] == leap(*predict, "--no-such-flag")[:2] == (2, "")
    status, printed, _ = leap(*predict, "--edge-only")
    assert status == 0 and len([json.loads(line)["answer"] for line in printed.splitlines()]) == 60

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("leap_app.storage.folder.read_manifest", interrupt)
    assert leap(*predict)[0] == 130


def test_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "second")
    assert Key("https://api.openai.com/v1").reveal() == "second"
    assert Key(URL).reveal() != "second"  # the one promise withdrawn: it leaked the key
    monkeypatch.setenv("LEAP_API_KEY", "first")
    assert Key("https://api.openai.com/v1").reveal() == Key(URL).reveal() == "first"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert str(cache_dir()) == os.environ["LEAP_CACHE_DIR"]
    monkeypatch.delenv("LEAP_CACHE_DIR")
    assert cache_dir() == tmp_path / "leap"
    monkeypatch.delenv("THP_MEM_ALLOC_ENABLE")
    shown = "import os, leap_core; print(os.environ['THP_MEM_ALLOC_ENABLE'])"
    assert subprocess.check_output([sys.executable, "-c", shown], text=True) == "1\n"
