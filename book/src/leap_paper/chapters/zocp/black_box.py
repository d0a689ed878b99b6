"""`zocp` with its defaults against CMA-ES, on the black-box problems and on one budget."""

import warnings
from bisect import bisect_right
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from leap_core import zocp
from leap_core.errors import check_choice
from leap_core.functions.losses import FlatLoss
from leap_core.functions.lower import suitable_lower
from leap_core.functions.roughness import typical_size
from leap_core.seeds import derive_seed
from leap_paper.chapters.zocp.black_box_problems import PROBLEMS, BlackBoxProblem
from leap_paper.harness.parameters import SCALES, choices, integers
from leap_paper.records import versions
from leap_paper.records.job import Job, combined_version

METHOD_VERSION = 1
BUDGET = 3000  # evaluations of both losses together; a gradient in y counts as one
CHECKPOINTS = 20  # evenly spaced budgets at which the test score is recorded
SEEDS = "0,1,2"  # both methods were developed on seeds from 100 up
# The best of a grid on the development problems: the first step size as a share of the size of
# x0, and the tolerance of the lower solver.
CMA_STEP = 0.3
CMA_SOLVE_TOLERANCE = 0.2


class Answer(NamedTuple):
    """What a method would return if it were stopped after `evaluations`."""

    evaluations: int
    x: Tensor
    y: Tensor


def run_zocp(problem: BlackBoxProblem, seed: int, budget: int) -> list[Answer]:
    """Call `zocp` as a user would. Its probes count against the budget."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        result = zocp(
            problem.upper, problem.lower, problem.x0, problem.y0, seed, max_evaluations=budget
        )
    answers = [Answer(step.evaluations, step.x, step.y) for step in result.history]
    evaluations = result.upper_evaluations + result.lower_evaluations
    return [*answers, Answer(evaluations, result.x, result.y)]


def run_cma_es(
    problem: BlackBoxProblem,
    seed: int,
    budget: int,
    step: float = CMA_STEP,
    tolerance: float = CMA_SOLVE_TOLERANCE,
) -> list[Answer]:
    """CMA-ES on F(x, φ(x)), with `zocp`'s lower solver and a warm start for every solve.

    Its answer is the mean of its search distribution. The first answer is the starting point.
    """
    import cma

    x_shape = problem.x0.shape
    y_shape = problem.y0.shape
    upper = FlatLoss("upper", problem.upper, x_shape, y_shape)
    lower_loss = FlatLoss("lower", problem.lower, x_shape, y_shape)
    x = problem.x0.flatten()
    generator = torch.Generator().manual_seed(derive_seed(seed, "probing"))
    lower = suitable_lower(lower_loss, x, problem.y0.flatten(), generator)
    y = lower.first_solve(x)

    options = {"seed": seed + 1, "verbose": -9}  # its seed 0 would mean the time of day
    strategy = cma.CMAEvolutionStrategy(x.numpy(), step * typical_size(x), options)
    answers = []
    while (evaluations := upper.evaluations + lower_loss.evaluations) <= budget:
        answers.append(Answer(evaluations, x.view(x_shape), y.view(y_shape)))
        candidates = strategy.ask()
        values = []
        for candidate in map(torch.tensor, candidates):
            values.append(upper.value(candidate, lower.solve(candidate, y, tolerance=tolerance)))
        strategy.tell(candidates, values)
        x = torch.tensor(strategy.result.xfavorite)
        y = lower.solve(x, y, tolerance=tolerance)
    return answers


METHODS = {"ZoCP": run_zocp, "CMA-ES": run_cma_es}


def checkpoints(budget: int) -> list[int]:
    """Return the budgets at which runs are scored, from 0."""
    return [budget * index // CHECKPOINTS for index in range(CHECKPOINTS + 1)]


def draw_problem(name: str, seed: int) -> BlackBoxProblem:
    return PROBLEMS[name](torch.Generator().manual_seed(seed))


def start_score(problem: BlackBoxProblem) -> float:
    """Return the test score at x0, with the lower problem solved."""
    loss = FlatLoss("lower", problem.lower, problem.x0.shape, problem.y0.shape)
    x0 = problem.x0.flatten()
    lower = suitable_lower(loss, x0, problem.y0.flatten(), torch.Generator().manual_seed(0))
    return problem.test_score(problem.x0, lower.first_solve(x0).view_as(problem.y0))


def score_curve(problem: BlackBoxProblem, answers: list[Answer], budget: int) -> list[float]:
    """Return the test score of the last answer within each checkpoint."""
    evaluations = [answer.evaluations for answer in answers]
    first_score = start_score(problem)
    scores = []
    for checkpoint in checkpoints(budget):
        count = bisect_right(evaluations, checkpoint)
        score = problem.test_score(*answers[count - 1][1:]) if count else first_score
        scores.append(round(score, 4))
    return scores


def compare(name: str, seeds: list[int], budget: int) -> dict[str, Any]:
    """Return each method's curve of test scores for each seed. A seed also draws the data."""
    curves: dict[str, list[list[float]]] = {method: [] for method in METHODS}
    for seed in seeds:
        for method, run in METHODS.items():
            answers = run(draw_problem(name, seed), seed, budget)
            curves[method].append(score_curve(draw_problem(name, seed), answers, budget))
    return curves


def jobs(scale: str, names: object = "all", seeds: object = None) -> list[Job]:
    """One job for each problem. The paper has no such experiment, so its scale is the laptop's."""
    is_smoke = check_choice("scale", scale, SCALES) == "smoke"
    chosen_seeds = integers("seeds", ("0" if is_smoke else SEEDS) if seeds is None else seeds)
    chosen_names = choices("problem", names, PROBLEMS)
    if is_smoke and names == "all":
        chosen_names = ["word_hints"]
    budget = 400 if is_smoke else BUDGET
    listed_seeds = ",".join(map(str, chosen_seeds))
    settings = {"seeds": chosen_seeds, "budget": budget, "scale": "smoke" if is_smoke else "laptop"}
    return [
        Job(
            "zocp",
            f"black_box-{name}-seeds{listed_seeds}",
            combined_version(METHOD_VERSION, versions.SOLVER),
            {"black_box": name, **settings},
            partial(compare, name, chosen_seeds, budget),
            f"papermill book/zocp.ipynb out.ipynb -p problem {name} -p seeds {listed_seeds}",
        )
        for name in chosen_names
    ]
