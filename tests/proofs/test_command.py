import json
import subprocess
import sys

import pytest

from leap_core import solver
from proofs import report
from proofs.__main__ import main

QUICK = ["--chapter", "variance", "--samples", "1000", "--json"]


def test_the_command_covers_every_equation_and_imports_no_language_model():
    command = [sys.executable, "-X", "importtime", "-m", "proofs", "--json", "--samples", "1000"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    entries = json.loads(done.stdout)
    assert {entry["equation"] for entry in entries} == {None, *range(1, 17), *range(18, 45)}
    assert all({"verdict", "claimed", "measured"} <= entry.keys() for entry in entries)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "sympy" in imported and not imported & {"transformers", "PEPit"}


def test_the_seed_and_the_samples_decide_the_draws(capsys):
    def sampled(*arguments):
        assert main([*QUICK, *arguments]) == 0
        return [e for e in json.loads(capsys.readouterr().out) if e["method"] == "sampled"]

    first = sampled("--seed", "1")
    assert first == sampled("--seed", "1") != sampled("--seed", "2")
    more = sampled("--seed", "1", "--samples", "16000")
    assert sum(e["tolerance"] for e in more) < sum(e["tolerance"] for e in first) / 2


def test_a_broken_estimator_fails_the_command(monkeypatch, capsys):
    monkeypatch.setattr(solver, "slopes", lambda pairs, radius: pairs[..., 0] / (2 * radius))
    assert main(QUICK) == 1
    assert "proofs.ours.variance.mean" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--samples", "10"], "from 1,000"),
        (["--seed", "-1"], "`seed` must be"),
        (["--n", "0"], "`n` must be"),
        (["--chapter", "varience"], "variance"),
    ],
)
def test_a_wrong_argument_is_explained(capsys, arguments, message):
    with pytest.raises(SystemExit) as stopped:
        main(arguments)
    assert stopped.value.code == 2 and message in capsys.readouterr().err


def test_the_text_gives_each_verdict_with_its_reason(findings):
    text = report.as_text(findings)
    lines = [line.split()[:3] for line in text.splitlines()]
    assert ["Eq.", "44", "false"] in lines and ["Eq.", "22", "holds"] in lines
    assert "claimed ≤ 28, measured 66 (exact)" in text
    assert text.count("Needs:") == report.tally(findings)[0]["conditional"]
