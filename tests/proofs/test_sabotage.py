import pytest

from proofs.__main__ import main
from proofs.loop.checks import rounds
from proofs.parameters import Parameters
from proofs.sabotage import SABOTAGES
from proofs.suite import name_of, run_check


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", SABOTAGES)
def test_each_sabotage_is_caught(findings, name, seed):
    sabotage = SABOTAGES[name]
    assert not findings[name_of(sabotage.caught_by)].is_our_error
    assert sabotage.finding(Parameters(seed=seed)).is_our_error


def test_the_command_fails_under_sabotage_and_leaves_the_solver_sound(capsys):
    assert main(["--sabotage", "no-merge"]) == 1
    assert "proofs.loop.checks.revision_keeps_the_pull" in capsys.readouterr().err
    assert main(["--chapter", "loop"]) == 0


def test_a_check_that_cannot_end_gives_a_verdict():
    def endless():
        raise RuntimeError("The gap is still above its target.")

    assert run_check(endless, Parameters()).is_our_error


def test_the_watched_rounds_add_merge_and_drop_cuts():
    seen = rounds(Parameters())
    assert {len(each.opened.U) for _, each in seen} == {1, 2, 3, 4}
    assert any(len(each.before.U) == loop.cap and not each.dropped for loop, each in seen)
    assert any(each.dropped for _, each in seen)
