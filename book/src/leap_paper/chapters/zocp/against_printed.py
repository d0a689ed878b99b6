"""The printed algorithm, tuned for each problem, against alternating steps and the repaired loop.

All of them get the same budget of evaluations, and start from x = y = 0.
"""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import torch
from torch import Tensor
from torch.autograd.functional import hessian

from leap_core.errors import check_choice
from leap_core.functions.losses import FlatLoss
from leap_core.functions.lower import Lower
from leap_core.functions.problem import FunctionProblem
from leap_core.functions.run import Algorithm
from leap_core.printed import READINGS, Printed
from leap_core.seeds import derive_seed
from leap_core.solver import NonFiniteError, Settings, Solver, gaussian, two_point
from leap_paper.chapters.zocp.families import Family, family
from leap_paper.harness.parameters import SCALES
from leap_paper.records import versions
from leap_paper.records.job import Job, combined_version

METHOD_VERSION = 4
PROBLEMS = ("ONE", "Q")
SIZE = 2  # of x and of y
BUDGET = 10_000
TRIALS = 40  # settings tried for each reading of the printed algorithm
SEEDS = (0, 1, 2)
SELECTION_SEED = 100  # settings are chosen on this seed, which no reported run has
TARGET = 1e-3  # the relative error at which evaluations are counted
SOLVED = 1e-6  # a run ends early at this error,
DIVERGED = 1e3  # or at this one
# Whole numbers are rounded, and `project` is on above 1.
RANGES = {
    "rate": (1e-3, 0.2),
    "lower_rate": (0.02, 2.0),
    "tolerance": (1e-8, 1e2),
    "period": (2, 500),
    "max_cuts": (1, 100),
    "project": (0.5, 2),
}

Outcome = dict[str, Any]
Rounds = Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]
Path = Iterable[tuple[Tensor, Tensor, int, int]]  # x, y, the number of cuts, evaluations so far


@dataclass(frozen=True)
class Alternating:
    """Eq. 9 and 10 with no cuts: x descends the upper loss, and y the lower."""

    rate: float

    def __call__(
        self, upper: FlatLoss, lower: FlatLoss, x: Tensor, y: Tensor, rng: torch.Generator
    ) -> Rounds:
        radius = Printed.radius
        while True:
            for z in gaussian(Printed.period, x, rng):
                pair = upper.values(torch.stack([x + radius * z, x - radius * z]), y)
                x = x - self.rate * two_point(z[None], pair[None], radius)
                y_step = self.rate * lower.y_gradient(x, y)
                y = y - y_step
            yield x, y, y_step @ y_step, x.new_zeros(0)


def generator(seed: int) -> torch.Generator:
    """Return the source of a run's random numbers."""
    return torch.Generator().manual_seed(derive_seed(seed, "race"))


def score_path(problem: Family, path: Path, budget: int) -> Outcome:
    """Follow `path` until the budget is spent, and return its final error and its cost.

    The error is the median over the run's last tenth, so that a swing through the solution does
    not count. `to_target` is the number of evaluations after which it stayed within `TARGET`.
    """
    curve = []
    most_cuts = 0
    try:
        for x, y, cuts, evaluations in path:
            error = problem.error(x, y)
            curve.append((evaluations, error))
            most_cuts = max(most_cuts, cuts)
            if evaluations >= budget or not SOLVED < error < DIVERGED:
                break
    except NonFiniteError:
        curve.append((budget, math.inf))

    spent, final_error = curve[-1]
    if SOLVED < final_error < DIVERGED:
        final_error = median(error for evaluations, error in curve if evaluations >= 0.9 * spent)
    to_target = None
    for evaluations, error in reversed(curve):
        if not error <= TARGET:
            break
        to_target = evaluations
    shown_error = float(f"{max(final_error, SOLVED):.3g}") if final_error < DIVERGED else DIVERGED
    return {"error": shown_error, "to_target": to_target, "most_cuts": most_cuts}


@torch.inference_mode()
def run_algorithm(problem: Family, algorithm: Algorithm, budget: int, seed: int) -> Outcome:
    """Score `Printed` or `Alternating`."""
    upper, lower = problem.losses()
    zero = torch.zeros_like(problem.a)
    path = (
        (x, y, len(multipliers), upper.evaluations + lower.evaluations)
        for x, y, _, multipliers in algorithm(upper, lower, zero, zero, generator(seed))
    )
    return score_path(problem, path, budget)


def run_repaired(problem: Family, budget: int, seed: int) -> Outcome:
    """Score `Solver` at its default rates. It is told the smoothness of F, and is not tuned."""
    zero = torch.zeros_like(problem.a)
    n = len(zero)
    joint_hessian = hessian(lambda xy: problem.upper(xy[:n], xy[n:]), torch.cat([zero, zero]))
    smoothness = float(torch.linalg.eigvalsh(joint_hessian)[-1])
    upper = FlatLoss("upper", problem.upper, zero.shape, zero.shape)
    lower = FlatLoss("lower", problem.lower, zero.shape, zero.shape)
    functions = FunctionProblem(upper, Lower(lower, zero, generator(seed), None), radius=1e-4)
    functions.lower.probe_length = 1.0  # the scale of y, which zeros do not show
    settings = Settings(n, steps=10, tilt=1e-3, tolerance=0.0, max_cuts=2, smoothness=smoothness)
    solver = Solver(functions, zero, zero, settings, seed)

    def path() -> Path:
        while True:
            solver.run_round()
            yield solver.x, solver.y, len(solver.cuts), upper.evaluations + lower.evaluations

    return score_path(problem, path(), budget)


def tune(
    run: Callable[[dict[str, float], int], Outcome],
    ranges: Mapping[str, tuple[float, float]],
    trials: int,
    seeds: Iterable[int],
) -> dict[str, Any]:
    """Choose the best of `trials` settings on `SELECTION_SEED`, and run it with each of `seeds`.

    The first setting is the middle of the ranges. Half are log-uniform draws, and the second half
    are random steps from the best so far.
    """
    rng = random.Random(derive_seed(SELECTION_SEED, "search"))
    best_settings: dict[str, float] = {}
    best_score = (math.inf, math.inf)
    for trial in range(trials):
        settings = {}
        for name, (low, high) in ranges.items():
            if trial < trials / 2:
                value = low * (high / low) ** (rng.random() if trial else 0.5)
            else:
                value = best_settings[name] * (high / low) ** rng.gauss(0, 0.12)
            settings[name] = float(f"{min(max(value, low), high):.3g}")
        outcome = run(settings, SELECTION_SEED)
        score = (outcome["error"], outcome["to_target"] or math.inf)
        if score < best_score:
            best_settings = settings
            best_score = score
    runs = [run(best_settings, seed) for seed in seeds]
    return {"settings": best_settings, "selection_error": best_score[0], "runs": runs}


def compare(problem: Family, budget: int, trials: int, seeds: list[int]) -> dict[str, Any]:
    """Return the tuned runs of each reading and of alternating steps, and the repaired loop's."""

    def printed(start: Any, settings: dict[str, float], seed: int) -> Outcome:
        arguments: dict[str, Any] = dict(settings, project=settings["project"] > 1)
        for name in {"period", "max_cuts", "directions"} & settings.keys():
            arguments[name] = round(settings[name])
        return run_algorithm(problem, Printed(**arguments, start=start), budget, seed)

    def alternating(settings: dict[str, float], seed: int) -> Outcome:
        return run_algorithm(problem, Alternating(**settings), budget, seed)

    results = {start: tune(partial(printed, start), RANGES, trials, seeds) for start in READINGS}
    with_directions = RANGES | {"directions": (2, 200)}
    results["many directions"] = tune(partial(printed, "variable"), with_directions, trials, seeds)
    results["alternating"] = tune(alternating, {"rate": RANGES["rate"]}, max(2, trials // 5), seeds)
    results["repaired"] = {"runs": [run_repaired(problem, budget, seed) for seed in seeds]}
    return results


def jobs(scale: str) -> list[Job]:
    """One job for the paper's problem, which has one loss, and one for a problem with two."""
    is_smoke = check_choice("scale", scale, SCALES) == "smoke"
    budget, trials, seeds = (300, 2, [0]) if is_smoke else (BUDGET, TRIALS, list(SEEDS))
    settings = {
        "n": SIZE,
        "budget": budget,
        "trials": trials,
        "seeds": seeds,
        "ranges": {name: list(ends) for name, ends in RANGES.items()},
        "scale": "smoke" if is_smoke else "laptop",
    }
    return [
        Job(
            "zocp",
            f"printed-{name}-n{SIZE}",
            combined_version(METHOD_VERSION, versions.SOLVER),
            {"family": name, **settings},
            partial(compare, family(name, SIZE), budget, trials, seeds),
            "leap reproduce zocp",
        )
        for name in PROBLEMS
    ]
