"""`zocp` with its defaults on the published problems, which are smooth, so that it runs L-BFGS."""

import warnings
from functools import partial
from typing import Any

import torch
from torch import Tensor

from leap_core import zocp
from leap_core.errors import check_choice
from leap_core.seeds import derive_seed
from leap_paper.chapters.zocp.published import Published, problems, vector
from leap_paper.harness.parameters import SCALES
from leap_paper.records.job import Job

METHOD_VERSION = 2
SEED = 10  # `zocp` was developed on these problems, with other seeds
SOLVED_GAP = 1e-4  # the share of the first gap that a solution may leave
SHIFT = 3.0  # the standard deviation of a shift, in each entry of x and y


def solve(problem: Published, seed: int, is_shifted: bool) -> dict[str, Any]:
    """Run `zocp`, and judge its result by the problem's known lower solution.

    Most published solutions lie at the origin, which a solver could favour by accident. A shifted
    problem is the same one, start and bounds included, moved by a random vector in x and in y.
    """
    x0 = vector(problem.x0)
    y0 = vector(problem.y0)
    generator = torch.Generator().manual_seed(derive_seed(seed, "shift"))
    scale = SHIFT if is_shifted else 0.0
    x_shift = scale * torch.randn(x0.shape, generator=generator, dtype=x0.dtype)
    y_shift = scale * torch.randn(y0.shape, generator=generator, dtype=y0.dtype)
    bounds = tuple(end + x_shift for end in problem.bounds) if problem.bounds else None
    with warnings.catch_warnings(action="ignore"):
        result = zocp(
            lambda x, y: problem.upper(x - x_shift, y - y_shift),
            lambda x, y: problem.lower(x - x_shift, y - y_shift),
            x0 + x_shift,
            y0 + y_shift,
            seed,
            bounds=bounds,
        )
    x = result.x - x_shift
    return {
        "outcome": _outcome(problem, x, result.y - y_shift),
        "gap": float(f"{problem.gap(x):.2g}"),
        "converged": result.converged,
        "algorithm": result.algorithm,
        "evaluations": result.upper_evaluations + result.lower_evaluations,
    }


def _outcome(problem: Published, x: Tensor, y: Tensor) -> str:
    """Classify an end point. It is a "wrong y" if g has a lower minimum at that x."""
    lowest = float(problem.lower(x, problem.response(x)))
    if float(problem.lower(x, y)) > lowest + 1e-8 * (1 + abs(lowest)):
        return "wrong y"
    gap = problem.gap(x)
    if abs(gap) <= SOLVED_GAP:
        return "solved"
    axes = torch.eye(len(x))
    neighbours = x + 1e-3 * torch.cat([axes, -axes])
    if problem.bounds:
        neighbours = neighbours.clamp(*problem.bounds)
    is_local_minimum = min(map(problem.gap, neighbours)) >= gap - 1e-8
    return "local minimum" if is_local_minimum else "no minimum"


def compute(name: str) -> dict[str, Any]:
    problem = problems()[name]
    return {"published": solve(problem, SEED, False), "shifted": solve(problem, SEED, True)}


def jobs(scale: str) -> list[Job]:
    """One job for each problem."""
    is_smoke = check_choice("scale", scale, SCALES) == "smoke"
    settings = {"seed": SEED, "shift": SHIFT, "scale": "smoke" if is_smoke else "laptop"}
    return [
        Job(
            "zocp",
            f"published-{name.replace(' ', '_')}",
            METHOD_VERSION,
            {"problem": name, **settings},
            partial(compute, name),
            "leap reproduce zocp",
        )
        for name in (["MacalHurter1997"] if is_smoke else problems())
    ]
