"""The paper's algorithm, and the comparison that it stands in."""

from itertools import islice

import pytest
import torch
from torch.func import grad

from leap_core import InputError, zocp
from leap_core.functions.losses import FlatLoss
from leap_core.printed import Printed
from leap_paper.chapters.zocp.against_printed import (
    SELECTION_SEED,
    Alternating,
    generator,
    run_algorithm,
    run_repaired,
    score_path,
    tune,
)
from leap_paper.chapters.zocp.families import family

ZERO = torch.zeros(2, dtype=torch.float64)


def F(x, y):
    return (x * y).sin().sum() + (y - x.flip(0)).square().sum() + x.square().sum()


@pytest.mark.parametrize("start", ["y", "variable"])
def test_the_cut_is_the_tangent_of_h(start):
    at_x, at_y = torch.randn(2, 2, generator=generator(0), dtype=torch.float64)

    def h(x, y):
        begin = y if start == "variable" else at_y
        return (y - begin + 0.3 * grad(F, 1)(x, begin)).square().sum()

    axes = 2**0.5 * torch.eye(2, dtype=torch.float64)  # on these, Eq. 4 is the gradient
    loss = FlatLoss("lower", F, at_x.shape, at_y.shape)
    _, value, cut = Printed(0.1, 0.3, 0.01, start=start).tangent(loss, at_x, at_y, at_y, axes)
    torch.testing.assert_close(cut[:4], torch.cat(grad(h, (0, 1))(at_x, at_y)), rtol=1e-6, atol=0)
    torch.testing.assert_close(value, h(at_x, at_y))
    torch.testing.assert_close(cut[:4] @ torch.cat([at_x, at_y]) + cut[4], value - 0.01)


def test_a_violated_cut_raises_its_multiplier():
    losses = family("Q", 2).losses()
    rounds = Printed(0.01, 0.3, period=1)(*losses, ZERO, ZERO + 1, generator(0))
    (*_, h, new), (*_, risen) = islice(rounds, 2)
    assert h > 0.1 and new.tolist() == [0] and risen[0] > 0


def test_zocp_runs_it_and_checks_its_end():
    one, two = family("ONE", 2), family("Q", 2)
    no_cuts = Printed(0.03, 0.3, tolerance=1e3)
    result = zocp(one.upper, one.upper, ZERO, ZERO, rounds=60, algorithm=no_cuts)
    assert result.algorithm == "Printed"
    assert result.converged and one.error(result.x, result.y) < 1e-5
    with pytest.warns(RuntimeWarning, match="from the solution"):
        assert not zocp(two.upper, two.lower, ZERO, ZERO, rounds=5, algorithm=no_cuts).converged


def test_a_wrong_setting_is_named():
    with pytest.raises(InputError, match="`period` must be positive"):
        Printed(0.1, 0.1, period=0)
    with pytest.raises(InputError, match="start"):
        Printed(0.1, 0.1, start="x")


def test_alternating_steps_solve_the_papers_problem_and_no_bilevel_one():
    one, two = (run_algorithm(family(name, 2), Alternating(0.03), 2000, 0) for name in ("ONE", "Q"))
    assert one["to_target"] and two["error"] > 0.5


def test_a_swing_through_the_solution_does_not_count():
    problem = family("Q", 1)
    x, y = problem.optimum[:1], problem.optimum[1:]
    path = [((1 + e) * x, (1 + e) * y, 0, i) for i, e in enumerate([0.5] * 99 + [1e-4, 0.5, 0.5])]
    assert score_path(problem, path, 101) == {"error": 0.5, "to_target": None, "most_cuts": 0}


def test_settings_are_chosen_on_a_seed_that_is_not_reported():
    def run(settings, seed):
        best = 0.01 if seed == SELECTION_SEED else 1
        return {"error": abs(settings["rate"] - best), "to_target": None}

    found = tune(run, {"rate": (1e-3, 10)}, 40, [0])
    assert found["settings"]["rate"] == pytest.approx(0.01, rel=0.3)
    assert found["runs"][0]["error"] > 0.9


@pytest.mark.parametrize(("name", "n"), [("Q", 2), ("Q", 10), ("FLAT", 2), ("NL", 2), ("RAND", 2)])
def test_the_repaired_loop_converges_where_the_losses_differ(name, n):
    outcome = run_repaired(family(name, n), 60_000, seed=7)
    assert outcome["error"] <= 1e-6 and outcome["most_cuts"] == 2
