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
UPPERS, TRIALS, SEEDS, FLOOR = 4200, 90, range(5), 1e-12
METHODS = ("cuts", "cuts with momentum", "hypergradient", "hypergradient with momentum")
_RANGES = {"pace": (0.03, 10.0), "steps": (1.0, 16.0), "rounds": (0.1, 1.5), "tail": (0.01, 0.6)}
_START = {"pace": 0.7, "steps": 2.0, "rounds": 1.0, "tail": 0.05, "pull": 4.0}
Chosen = dict[str, float]
Ranges = dict[str, tuple[float, float]]


class Quadratic:
    """F = (‖x − a‖² + ‖y − b‖²)/2 and g = ‖y − Jx‖²/2, with a first gap of 1 and exact solves."""

    radius = 0.1

    def __init__(self, n: int, steepest: float, noise: float, seed: int) -> None:
        self.rng, self.noise = generator(seed), noise
        left, right = torch.linalg.qr(self._normal(2, n, n)).Q
        self.J = left * torch.logspace(-1, math.log10(steepest), n) @ right
        self.H, (a, b) = torch.eye(n) + self.J.T @ self.J, self._normal(2, n)
        best = torch.linalg.solve(self.H, a + b @ self.J)
        self.a, self.b, self.best = (
            each / (best @ self.H @ best / 2).sqrt() for each in (a, b, best)
        )

    def gap(self, x: Tensor) -> float:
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
    """The gap at the mean of the last rounds. The seed draws the problem too."""
    n, steep, has_cuts = regime["n"], regime["steepest"] ** 2, side == "cuts"
    problem, steps = Quadratic(n, regime["steepest"], regime["noise"], seed), round(chosen["steps"])
    rounds = round(min(1, chosen["rounds"]) * regime["solves"] / (3 if has_cuts else 2))
    rounds = min(rounds, UPPERS // (3 * steps))
    directions, rho = (UPPERS // (rounds * steps) - 1) // 2, chosen.get("pull", 1) / (1 + steep)
    stiffness = 1 + steep * (2 * rho if has_cuts else 1)
    settings = Settings(
        *(directions, steps, 1.0, 0.0, 2),
        coupling="cuts" if has_cuts else "hypergradient",
        x_rate=chosen["pace"] / (variance_factor(n, directions) * stiffness * (has_cuts or steps)),
        y_rate=1 / (1.2 + 2 * rho),
        penalty=rho,
    )
    solver = Solver(problem, 0 * problem.a, 0 * problem.a, settings, seed)
    path, kept = [solver.x.clone()] * 2, 1 - chosen.get("friction", 1)
    last = solver.y
    try:
        for _ in range(rounds):
            solver.x += kept * (path[-1] - path[-2])
            solver.y, last = solver.y + kept * (solver.y - last), solver.y
            solver.run_round()
            path.append(solver.x.clone())
        gap = problem.gap(torch.stack(path[-math.ceil(chosen["tail"] * rounds) :]).mean(dim=0))
    except NonFiniteError:
        gap = math.inf
    return float(f"{max(gap, FLOOR):.3g}") if gap < 1e3 else 1e3


def _search(error: Callable[[Chosen], float], ranges: Ranges, start: Chosen, trials: int) -> Chosen:
    """From the start, it changes a few settings at a time and keeps what is better."""
    draw, best, least = random.Random(0), start, error(start)
    for trial in range(trials):
        tried, width = dict(best), 0.3 * (1 - trial / trials) + 0.04
        for name in draw.sample(list(ranges), draw.randint(1, 3)):
            low, high = ranges[name]
            value = best[name] * (high / low) ** draw.gauss(0, width)
            tried[name] = float(f"{min(max(value, low), high):.3g}")
        if least > FLOOR and (found := error(tried)) < least:
            best, least = tried, found
    return best


def compute(regime: dict[str, Any]) -> dict[str, Any]:
    """Each side has the same search, and then goes on from its best with momentum."""
    found = {}
    for side in METHODS[::2]:
        ranges = _RANGES | ({"pull": (0.3, 50.0)} if side == "cuts" else {})
        start = {name: _START[name] for name in ranges}
        for method in (side, f"{side} with momentum"):
            error = partial(run, regime, side, seed=SELECTION_SEED)
            start = _search(error, ranges, start, regime["trials"])
            errors = [run(regime, side, start, seed) for seed in SEEDS]
            found[method] = {"settings": start, "errors": errors}
            ranges = ranges | {"friction": (0.03, 1.0)}
            start = start | {"friction": 0.6, "pace": 0.6 * start["pace"]}
    return found


def jobs(scale: str) -> list[Job]:
    smoke, found = scale == "smoke", []
    for values in product((10, 100), (1, 10), (0, 0.01), (60, 300)):
        regime: dict[str, Any] = dict(
            zip(("n", "steepest", "noise", "solves"), values, strict=True)
        )
        regime |= {"trials": 2 if smoke else TRIALS, "scale": "smoke" if smoke else "laptop"}
        name = "momentum-" + "-".join(map(str, values))
        found.append(
            Job(
                "zocp",
                name,
                combined_version(METHOD_VERSION, versions.SOLVER),
                regime,
                partial(compute, regime),
                "leap reproduce zocp",
            )
        )
    return found[:1] if smoke else found
