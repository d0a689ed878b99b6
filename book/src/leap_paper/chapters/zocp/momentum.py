"""What the cuts buy: the loop with cuts and with a hypergradient, each with momentum or without."""

import math
import random
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor

from leap_core.solver import Cut, NonFiniteError, Settings, Solver, variance_factor
from leap_paper.chapters.zocp.against_printed import SELECTION_SEED, generator
from leap_paper.records import versions
from leap_paper.records.job import Job, combined_version

METHOD_VERSION = 1
UPPERS = 4200  # the budget of one run, in evaluations of the upper loss or its gradient
TRIALS = 90  # of each hyperparameter search
SEEDS = range(5)
FLOOR = 1e-12  # a smaller gap is reported as this
_CEILING = 1e3  # a larger gap, or a run that diverges, is reported as this
METHODS = ("cuts", "cuts with momentum", "hypergradient", "hypergradient with momentum")
# The hyperparameters, by their names in the records:
#   pace      a factor on the learning rate of x
#   steps     the steps in each round
#   rounds    the share of the budget of lower solves that is used, capped at 1
#   tail      the share of the rounds, from the end, over which x is averaged
#   pull      a factor on the penalty ρ, searched only with cuts
#   friction  1 minus the momentum, searched only with momentum
_RANGES = {"pace": (0.03, 10.0), "steps": (1.0, 16.0), "rounds": (0.1, 1.5), "tail": (0.01, 0.6)}
_START = {"pace": 0.7, "steps": 2.0, "rounds": 1.0, "tail": 0.05, "pull": 4.0}
Chosen = dict[str, float]
Ranges = dict[str, tuple[float, float]]


class Quadratic:
    """F = (‖x − a‖² + ‖y − b‖²)/2 and g = ‖y − Jx‖²/2, as a problem for `Solver`.

    The lower solves are exact. The singular values of J run from 0.1 to `steepest`.
    """

    radius = 0.1

    def __init__(self, n: int, steepest: float, noise: float, seed: int) -> None:
        self.rng = generator(seed)
        self.noise = noise
        left, right = torch.linalg.qr(self._normal(2, n, n)).Q
        self.J = left * torch.logspace(-1, math.log10(steepest), n) @ right
        self.H = torch.eye(n) + self.J.T @ self.J  # the Hessian of F(x, φ(x))
        a, b = self._normal(2, n)
        best = torch.linalg.solve(self.H, a + b @ self.J)
        scale = (best @ self.H @ best / 2).sqrt()  # makes the gap at x = 0 equal to 1
        self.a = a / scale
        self.b = b / scale
        self.best = best / scale

    def gap(self, x: Tensor) -> float:
        """Return the optimality gap: F(x, φ(x)) minus its minimum."""
        return float((x - self.best) @ self.H @ (x - self.best) / 2)

    def begin_round(self, x: Tensor, generator: torch.Generator) -> None:
        self.anchor = x

    def lower_solve(self, y0: Tensor, tilt: Tensor | None) -> Tensor:
        return self.J @ self.anchor + (0 if tilt is None else tilt)

    def draw(self, generator: torch.Generator) -> None:
        return None

    def paired_losses(
        self, batch: None, x: Tensor, offsets: Tensor, y: Tensor, cuts: Sequence[Cut]
    ) -> Tensor:
        points = torch.stack([x + offsets, x - offsets], dim=1)
        values = ((points - self.a).square().sum(-1) + (y - self.b).square().sum()) / 2
        noisy = values + self.noise * self._normal(*values.shape)
        return torch.stack([noisy, *(-points @ (cut.normal @ self.J) for cut in cuts)])

    def cut_drift(self, batch: None, x: Tensor, cuts: Sequence[Cut]) -> Tensor:
        return torch.stack([cut.normal for cut in cuts]) @ (self.J @ (self.anchor - x))

    def upper_gradient(self, batch: None, x: Tensor, y: Tensor) -> Tensor:
        return y - self.b + self.noise * self._normal(len(y))

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.rng, dtype=torch.float64)


@torch.inference_mode()
def run(regime: dict[str, Any], side: str, chosen: Chosen, seed: int) -> float:
    """Run the solver, and return the optimality gap at the mean x of the last rounds.

    `side` is "cuts" or "hypergradient", and `chosen` holds the hyperparameters. The seed draws the
    problem too.
    """
    n = regime["n"]
    has_cuts = side == "cuts"
    problem = Quadratic(n, regime["steepest"], regime["noise"], seed)

    # Fit the rounds and the directions into both budgets. A step costs two evaluations for each
    # direction and one gradient, so at least three.
    steps = round(chosen["steps"])
    solves_per_round = 3 if has_cuts else 2
    rounds = round(min(1, chosen["rounds"]) * regime["solves"] / solves_per_round)
    rounds = min(rounds, UPPERS // (3 * steps))
    directions = (UPPERS // (rounds * steps) - 1) // 2

    squared_slope = regime["steepest"] ** 2  # ‖J‖²
    rho = chosen.get("pull", 1) / (1 + squared_slope)
    if has_cuts:
        curvature = 1 + squared_slope * (2 * rho)
        x_rate = chosen["pace"] / (variance_factor(n, directions) * curvature)
    else:
        curvature = 1 + squared_slope
        x_rate = chosen["pace"] / (variance_factor(n, directions) * curvature * steps)
    settings = Settings(
        directions=directions,
        steps=steps,
        tilt=1.0,
        tolerance=0.0,
        max_cuts=2,
        coupling="cuts" if has_cuts else "hypergradient",
        x_rate=x_rate,
        y_rate=1 / (1.2 + 2 * rho),
        penalty=rho,
    )
    solver = Solver(problem, 0 * problem.a, 0 * problem.a, settings, seed)

    momentum = 1 - chosen.get("friction", 1)
    path = [solver.x.clone()] * 2  # twice, so that the first round has no momentum
    previous_y = solver.y
    try:
        for _ in range(rounds):
            solver.x += momentum * (path[-1] - path[-2])
            current_y = solver.y
            solver.y = current_y + momentum * (current_y - previous_y)
            previous_y = current_y
            solver.run_round()
            path.append(solver.x.clone())
        averaged_rounds = math.ceil(chosen["tail"] * rounds)
        gap = problem.gap(torch.stack(path[-averaged_rounds:]).mean(dim=0))
    except NonFiniteError:
        gap = math.inf
    return _three_digits(max(gap, FLOOR)) if gap < _CEILING else _CEILING


def _three_digits(value: float) -> float:
    return float(f"{value:.3g}")


def _search(error: Callable[[Chosen], float], ranges: Ranges, start: Chosen, trials: int) -> Chosen:
    """Random local search: perturb a few hyperparameters at a time, and keep what is better."""
    rng = random.Random(0)
    best = start
    best_error = error(start)
    for trial in range(trials):
        candidate = dict(best)
        # The standard deviation of a perturbation, as a share of the range on a log scale.
        width = 0.3 * (1 - trial / trials) + 0.04
        for name in rng.sample(list(ranges), rng.randint(1, 3)):
            low, high = ranges[name]
            value = best[name] * (high / low) ** rng.gauss(0, width)
            candidate[name] = _three_digits(min(max(value, low), high))
        if best_error > FLOOR:
            candidate_error = error(candidate)
            if candidate_error < best_error:
                best = candidate
                best_error = candidate_error
    return best


def compute(regime: dict[str, Any]) -> dict[str, Any]:
    """Tune each of `METHODS` on one seed, and return its settings and its gaps on `SEEDS`.

    The search with momentum starts from the best settings without it.
    """
    results = {}
    for side in ("cuts", "hypergradient"):
        ranges = dict(_RANGES)
        if side == "cuts":
            ranges["pull"] = (0.3, 50.0)
        start = {name: _START[name] for name in ranges}
        for method in (side, f"{side} with momentum"):
            error = partial(run, regime, side, seed=SELECTION_SEED)
            best = _search(error, ranges, start, regime["trials"])
            errors = [run(regime, side, best, seed) for seed in SEEDS]
            results[method] = {"settings": best, "errors": errors}
            # Prepare the search with momentum.
            ranges = ranges | {"friction": (0.03, 1.0)}
            start = best | {"friction": 0.6, "pace": 0.6 * best["pace"]}
    return results


def jobs(scale: str) -> list[Job]:
    """Return a job for each dimension, slope of φ, noise level and budget of lower solves."""
    smoke = scale == "smoke"
    regime_jobs = []
    for n, steepest, noise, solves in product((10, 100), (1, 10), (0, 0.01), (60, 300)):
        regime: dict[str, Any] = {
            "n": n,
            "steepest": steepest,
            "noise": noise,
            "solves": solves,
            "trials": 2 if smoke else TRIALS,
            "scale": "smoke" if smoke else "laptop",
        }
        regime_jobs.append(
            Job(
                "zocp",
                f"momentum-{n}-{steepest}-{noise}-{solves}",
                combined_version(METHOD_VERSION, versions.SOLVER),
                regime,
                partial(compute, regime),
                "leap reproduce zocp",
            )
        )
    return regime_jobs[:1] if smoke else regime_jobs
