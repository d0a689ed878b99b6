import multiprocessing

import pytest

from leap_core import solver
from proofs import derived
from proofs.mutation import record, runner
from proofs.mutation.__main__ import main
from proofs.mutation.mutants import mutants_of, transplant

needs_fork = pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"
)


def test_each_number_and_operator_is_changed_once():
    lines = [
        mutant.name.partition("return ")[2] for mutant in mutants_of(derived, ("loop_factor",))
    ]
    assert lines == ["2 - sigma / 2", "1 + sigma / 2", "1 - sigma * 2", "1 - sigma / 3"]


@needs_fork
def test_a_mutant_reaches_a_dataclasss_default_and_stays_in_its_fork():
    def default_cap(mutant):
        transplant(mutant.module, mutant.source)
        return solver.Settings(1, 1, 1.0).max_cuts

    (mutant,) = mutants_of(solver, ("Settings.max_cuts",))
    sound = solver.Settings(1, 1, 1.0).max_cuts
    assert runner.in_fork(default_cap, mutant) == sound + 1
    assert solver.Settings(1, 1, 1.0).max_cuts == sound


@needs_fork
def test_a_looser_bound_survives_an_inequality_and_is_caught_on_resuming(
    monkeypatch, tmp_path, capsys
):
    def run_with(name):
        monkeypatch.setattr(runner, "CHECKS", {name: checks[name]})
        return main(["--only", "derived.loop_factor", "--record", str(path)])

    checks, path = runner.CHECKS, tmp_path / "record.json"
    monkeypatch.setattr(runner, "warm_up", lambda: None)
    assert run_with("loop.checks.constants") == 1
    assert "return 1 - sigma / 3" in capsys.readouterr().err

    assert run_with("loop.checks.constants_are_derived") == 0
    catchers = {name[-13:]: check for name, (_, check) in record.read_outcomes(path).items()}
    assert catchers["1 - sigma / 3"] == "loop.checks.constants_are_derived"
    assert catchers["1 - sigma * 2"] == "loop.checks.constants"  # it was not tried again


def test_the_recorded_survivors_are_exactly_those_with_a_reason():
    assert sorted(record.survivors(record.read_outcomes())) == sorted(record.read_reasons())
