"""The algorithm as printed, tuned for each problem, against alternating steps and the loop."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from leap_core.errors import check_choice
from leap_core.functions.losses import FlatLoss
from leap_core.functions.run import Algorithm
from leap_core.printed import READINGS, Printed
from leap_core.solver import gaussian, two_point
from leap_paper.chapters.zocp.convergence import METHOD_VERSION, ROUNDS
from leap_paper.chapters.zocp.families import Family, family
from leap_paper.chapters.zocp.race import Outcome, generator, race, spent, tuned
from leap_paper.chapters.zocp.stages import Run
from leap_paper.harness.parameters import SCALES
from leap_paper.records.job import Job

PROBLEMS = (("ONE", 10, 30_000), ("Q", 2, 10_000), ("Q", 10, 30_000))
TRIALS, SEEDS = 40, (0, 1, 2)
# Whole numbers are rounded, and `project` is on above 1.
RANGES = {
    "rate": (1e-3, 0.2),
    "lower_rate": (0.02, 2.0),
    "tolerance": (1e-8, 1e2),
    "period": (2, 500),
    "max_cuts": (1, 100),
    "project": (0.5, 2),
}


@dataclass(frozen=True)
class Alternating:
    """Eq. 9 and 10 with no cuts. x descends the upper loss, and y the lower."""

    rate: float

    def __call__(
        self, upper: FlatLoss, lower: FlatLoss, x: Tensor, y: Tensor, rng: torch.Generator
    ) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
        radius = Printed.radius
        while True:
            for z in gaussian(Printed.period, x, rng):
                pair = upper.values(torch.stack([x + radius * z, x - radius * z]), y)
                x = x - self.rate * two_point(z[None], pair[None], radius)
                y = y - (move := self.rate * lower.y_gradient(x, y))
            yield x, y, move @ move, x.new_zeros(0)


def jobs(scale: str) -> list[Job]:
    if check_choice("scale", scale, SCALES) == "smoke":
        return [_job(name, 2, 300, 2, [0], "smoke") for name in ("ONE", "Q")]
    return [_job(*problem, TRIALS, list(SEEDS), "laptop") for problem in PROBLEMS]


def _job(name: str, n: int, budget: int, trials: int, seeds: list[int], scale: str) -> Job:
    settings = {"family": name, "n": n, "budget": budget, "trials": trials, "seeds": seeds}
    settings |= {"ranges": {key: list(ends) for key, ends in RANGES.items()}, "scale": scale}
    compute = partial(compare, family(name, n), budget, trials, seeds)
    return Job(
        "zocp", f"printed-{name}-n{n}", METHOD_VERSION, settings, compute, "leap reproduce zocp"
    )


def compare(problem: Family, budget: int, trials: int, seeds: list[int]) -> dict[str, Any]:
    def printed(start: Any, settings: dict[str, float], seed: int) -> Outcome:
        whole = {"period", "max_cuts", "directions"}
        chosen: dict[str, Any] = {k: round(v) if k in whole else v for k, v in settings.items()}
        chosen["project"] = settings["project"] > 1
        return follow(problem, Printed(**chosen, start=start), budget, seed)

    def alternating(settings: dict[str, float], seed: int) -> Outcome:
        return follow(problem, Alternating(**settings), budget, seed)

    results = {start: tuned(partial(printed, start), RANGES, trials, seeds) for start in READINGS}
    free = RANGES | {"directions": (2, 200)}
    return results | {
        "many directions": tuned(partial(printed, "variable"), free, trials, seeds),
        "alternating": tuned(alternating, {"rate": RANGES["rate"]}, max(2, trials // 5), seeds),
        "zocp": {"runs": [_ours(problem, budget, seed) for seed in seeds]},
    }


@torch.inference_mode()
def follow(problem: Family, algorithm: Algorithm, budget: int, seed: int) -> Outcome:
    losses, zero = problem.losses(), torch.zeros_like(problem.a)
    rounds = algorithm(*losses, zero, zero, generator(seed))
    return race(problem, ((x, y, len(held), spent(*losses)) for x, y, _, held in rounds), budget)


def _ours(problem: Family, budget: int, seed: int) -> Outcome:
    """Nothing is tuned, and its surveys count against the budget."""
    zero = torch.zeros_like(problem.a)
    run = Run(*problem.losses(), zero, zero, seed)
    run.minimise(ROUNDS)
    path = ((each.x, each.y, len(each.multipliers), each.evaluations) for each in run.history)
    return race(problem, path, budget)
