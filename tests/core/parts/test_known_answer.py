"""The language models' own solver settings, on a quadratic problem whose solution is known."""

import math
from dataclasses import replace

import pytest
import torch

from leap_app.defaults import RECIPE
from leap_core.problem import Recipe
from leap_core.solver import Solver
from leap_core.written.adapter import LanguageAdapter
from leap_paper.chapters.zocp.families import family

NEW_RUNS = Recipe(**RECIPE)
Q = family("Q", 4)
UNIT = math.sqrt(NEW_RUNS.y_rate / 0.15)  # of y: the problem is scaled to the recipe's rate
STIFFNESS = 0.25  # of g


class Quadratic:
    """Its lower problem is solved exactly."""

    def __init__(self, recipe):
        self.recipe, self.radius = recipe, recipe.radius

    def begin_round(self, x, generator):
        self.anchor, self.phi = x, UNIT * Q.response(x)

    def lower_solve(self, y0, tilt):
        return self.phi if tilt is None else self.phi + torch.linalg.solve(STIFFNESS * Q.A, tilt)

    def draw(self, generator):
        return None

    def paired_losses(self, batch, x, offsets, y, cuts):
        points = torch.stack([x + offsets, x - offsets], dim=1)
        return torch.stack([Q.upper(points, y / UNIT), *(self.term(c, points) for c in cuts)])

    def cut_drift(self, batch, x, cuts):
        return torch.stack([self.term(cut, x) - self.term(cut, self.anchor) for cut in cuts])

    def upper_gradient(self, batch, x, y):
        return Q.D * (y / UNIT - Q.b) / UNIT

    def term(self, cut, x):
        return cut.term(lambda y: STIFFNESS * UNIT**2 * Q.lower(x, y / UNIT))


class SolvedLikeTheAdapter(Quadratic):
    def __init__(self, recipe):
        # AdamW works weight by weight. Each of these four stands for a million equal ones.
        wide = {"damping": 1000 * recipe.damping, "adapter_rate": 1000 * recipe.adapter_rate}
        super().__init__(replace(recipe, **wide))

    def gradient(self, _, y):
        return STIFFNESS * Q.A @ (y - self.phi)

    def lower_solve(self, y0, tilt):
        rows = [None] * self.recipe.lower_steps * self.recipe.batch
        return LanguageAdapter.solve(self, rows, y0, tilt, self.recipe)


def error(problem, seed=0):
    """The largest relative error of x over the last ten of a hundred rounds."""
    start, solution, errors = torch.zeros(4, dtype=torch.float64), Q.solution(), []
    solver = Solver(problem, start, start, problem.recipe.solver_settings(True, True), seed)
    for _ in range(100):
        solver.run_round()
        errors.append(float((solver.x - solution).norm() / solution.norm()))
    return max(errors[-10:])


@pytest.mark.parametrize("seed", [0, 1])
def test_new_runs_reach_the_solution_and_one_cut_does_not(seed):
    settings = NEW_RUNS.solver_settings(True, True)
    assert settings.gaussian and settings.carry_y and settings.x_optimizer == "adamw"
    assert error(Quadratic(NEW_RUNS), seed) < 0.01
    assert error(Quadratic(replace(NEW_RUNS, max_cuts=1)), seed) > 0.05


def test_what_is_left_with_the_adapters_solve_comes_from_its_few_steps():
    assert error(SolvedLikeTheAdapter(NEW_RUNS)) < 0.1
    assert error(SolvedLikeTheAdapter(replace(NEW_RUNS, lower_steps=64))) < 0.01
