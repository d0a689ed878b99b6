"""The measures of the solver's chapter."""

import pytest

from leap_paper.chapters.zocp import black_box, momentum, smooth
from leap_paper.chapters.zocp.published import problems, vector


@pytest.mark.parametrize("name", problems())
def test_a_published_response_solves_the_lower_problem(name):
    problem = problems()[name]
    x = 0.9 * vector(problem.x0)
    y = problem.response(x).clone().requires_grad_()
    problem.lower(x, y).backward()
    assert y.grad.norm() < 1e-5 and problem.gap(vector(problem.x0)) == 1


def test_a_shifted_problem_is_judged_in_its_own_coordinates():
    run = smooth.solve(problems()["MitsosBarton2006Ex321"], seed=0, is_shifted=True)
    assert (run["outcome"], run["algorithm"]) == ("solved", "LBFGS")


@pytest.mark.parametrize("method", black_box.METHODS)
def test_each_method_learns_within_its_budget(method):
    problem = black_box.draw_problem("word_hints", 100)
    answers = black_box.METHODS[method](problem, 100, 700)
    scores = black_box.score_curve(problem, answers, 700)
    assert 600 < answers[-1].evaluations <= 700 and scores[-1] > scores[0] + 0.1


def test_momentum_speeds_the_hypergradient_where_phi_is_steep():
    regime = {"n": 10, "steepest": 10, "noise": 0, "solves": 60}
    plain = {"pace": 1, "steps": 1, "rounds": 1, "tail": 0.01}
    slow, fast = (
        momentum.run(regime, "hypergradient", each, 0)
        for each in (plain, plain | {"friction": 0.25})
    )
    assert fast < slow / 5
