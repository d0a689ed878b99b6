"""`zocp` and three rivals on the published problems, with upper evaluations and solves counted."""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from leap_core import zocp
from leap_core.functions.losses import DOMAIN_ERRORS, FlatLoss
from leap_core.functions.lower import Lower
from leap_paper.chapters.zocp.published import Published, problems, vector
from leap_paper.chapters.zocp.race import generator
from leap_paper.records.job import Job

METHOD_VERSION = 1
NOISE = 0.01  # as a share of the first gap
TARGETS = {0.0: (1e-4,), NOISE: (1e-2, 1e-3)}  # shares of the first gap
SWEEPS = 100  # a method has this many upper evaluations for each of n + 1 dimensions
_WEIGHT = 1e3  # of the lower loss, in the penalty method


class _Spent(BaseException):
    pass


class Tally:
    """One run. A method `offer`s the point that it would return if it were stopped there."""

    def __init__(self, problem: Published, noise: float, seed: int) -> None:
        self.problem, self.seed, self.targets = problem, seed, TARGETS[noise]
        self.sigma, self.rng = noise * (problem.ends[1] - problem.ends[0]), generator(seed)
        self.x0, self.y = vector(problem.x0), vector(problem.y0)
        self.lower = FlatLoss("lower", problem.lower, self.x0.shape, self.y.shape)
        self.inner = Lower(self.lower, self.y, generator(seed), None)
        self.inner.probe_length = 1e-6
        self.uppers, self.lowest = 0, math.inf
        # For each target, the upper evaluations and lower solves after which it stayed within it.
        self.reached: list[list[int] | None] = [None] * len(self.targets)

    def upper(self, x: Tensor, y: Tensor) -> Tensor:
        """The value has noise, and so has each entry of the gradient in y."""
        self.uppers += 1
        if self.uppers > SWEEPS * (len(self.x0) + 1):
            raise _Spent
        noise = self.sigma * torch.randn(1 + len(y), generator=self.rng, dtype=y.dtype)
        return self.problem.upper(x, y) + noise[0] + noise[1:] @ (y - y.detach())

    def offer(self, x: Tensor, solves: int | None = None) -> None:
        gap = abs(self.problem.gap(x))
        spent = [self.uppers, self.inner.solves if solves is None else solves]
        pairs = zip(self.reached, self.targets, strict=True)
        self.reached = [(first or spent) if gap <= target else None for first, target in pairs]
        if all(self.reached) and not self.sigma:
            raise _Spent

    def nested(self, point: np.ndarray, offers: bool = True) -> float:
        """F at a lower solve that starts from the last. The solver is that of `zocp`."""
        x = vector(point[: len(self.x0)])
        try:
            self.y = self.inner.solve(x, self.y)
        except DOMAIN_ERRORS:
            return 1e30
        if (value := float(self.upper(x, self.y))) < self.lowest and offers:
            self.lowest = value
            self.offer(x)
        return value if math.isfinite(value) else 1e30

    @property
    def bounds(self) -> list[tuple[float, float]] | None:
        return [self.problem.bounds] * len(self.x0) if self.problem.bounds else None


def ours(tally: Tally) -> None:
    p = tally.problem
    ends = zocp(
        *(tally.upper, p.lower, tally.x0, tally.y, tally.seed),
        bounds=p.bounds,
        callback=lambda each: tally.offer(each.x, each.lower_solves),
    )
    tally.offer(ends.x, ends.lower_solves)


def cobyqa(tally: Tally) -> None:
    optimize.minimize(tally.nested, tally.problem.x0, method="COBYQA", bounds=tally.bounds)


def cma_es(tally: Tally) -> None:
    """It needs two numbers at least. With noise its answer is its mean, and not its luckiest."""
    import cma

    n, options = len(tally.x0), {"seed": tally.seed + 1, "verbose": -9}
    options |= {"bounds": list(tally.problem.bounds)} if tally.problem.bounds else {}  # type: ignore[dict-item]
    strategy = cma.CMAEvolutionStrategy((tally.problem.x0 * 2)[: max(n, 2)], 0.5, options)
    while not strategy.stop():
        points = strategy.ask()
        strategy.tell(points, [tally.nested(point, not tally.sigma) for point in points])
        if tally.sigma:
            tally.offer(vector(strategy.result.xfavorite[:n]))


def penalty(tally: Tally) -> None:
    """L-BFGS on min_y (F + λg) − λ min_z g (Kwon et al., 2023), with differences in x.

    The minimum in y is taken by one step of linearising F, which spares upper evaluations.
    """
    radius, inner = 0.2 if tally.sigma else 1e-5, tally.inner
    above = FlatLoss("upper", tally.upper, tally.x0.shape, tally.y.shape)

    def with_slope(point: np.ndarray) -> tuple[float, list[float]]:
        x = vector(point)
        try:
            z = tally.y = inner.solve(x, tally.y)
            value, pull = above.value_and_gradient(x, z)
            y = inner.solve(x, z, -pull / _WEIGHT)
        except DOMAIN_ERRORS:
            return 1e30, [0.0] * len(x)

        def at(x: Tensor) -> float:
            return float(above(x, y) + _WEIGHT * (tally.lower(x, y) - tally.lower(x, z)))

        axes = radius * torch.eye(len(x), dtype=x.dtype)
        return value, [(at(x + axis) - at(x - axis)) / (2 * radius) for axis in axes]

    optimize.minimize(
        *(with_slope, tally.problem.x0),
        method="L-BFGS-B",
        jac=True,
        bounds=tally.bounds,
        callback=lambda x: tally.offer(vector(x)),
        options={"ftol": 0, "gtol": 1e-9},
    )


METHODS: dict[str, Callable[[Tally], None]] = {
    "zocp": ours,
    "COBYQA": cobyqa,
    "CMA-ES": cma_es,
    "penalty": penalty,
}


def cost(method: str, problem: Published, noise: float, seed: int) -> list[list[int] | None]:
    tally = Tally(problem, noise, seed)
    with suppress(_Spent), warnings.catch_warnings(action="ignore"):
        METHODS[method](tally)
    return tally.reached


def verdict(problem: Published, seed: int) -> dict[str, Any]:
    """A whole run by default settings, and what it says of itself."""
    start = vector(problem.x0), vector(problem.y0)
    with warnings.catch_warnings(action="ignore"):
        end = zocp(problem.upper, problem.lower, *start, seed, bounds=problem.bounds)
    beside = end.x + 1e-3 * torch.cat([axes := torch.eye(len(end.x)), -axes])
    beside = beside.clamp(*problem.bounds) if problem.bounds else beside
    best_lower = float(problem.lower(end.x, problem.response(end.x)))
    return {
        "gap": float(f"{problem.gap(end.x):.2g}"),
        "converged": end.converged,
        "feasible": float(problem.lower(end.x, end.y)) <= best_lower + 1e-8 * (1 + abs(best_lower)),
        "local": min(map(problem.gap, beside)) >= problem.gap(end.x) - 1e-8,
        "spent": [end.upper_evaluations, end.lower_solves],
    }


def jobs(scale: str, seeds: tuple[int, ...] = (10, 11, 12)) -> list[Job]:
    """`zocp` was developed on these problems, with other seeds."""

    def compute(name: str) -> dict[str, Any]:
        problem = problems()[name]
        found: dict[str, Any] = {"n": len(problem.x0)}
        for key, noise in (("exact", 0.0), ("noisy", NOISE)):
            found[key] = {m: [cost(m, problem, noise, seed) for seed in seeds] for m in METHODS}
        return found | {"verdicts": [verdict(problem, seed) for seed in seeds]}

    names, seeds = (["MacalHurter1997"], seeds[:1]) if scale == "smoke" else (problems(), seeds)
    shared = {"seeds": list(seeds), "scale": "smoke" if scale == "smoke" else "laptop"}
    return [
        Job(
            *("zocp", f"published-{name.replace(' ', '_')}", METHOD_VERSION),
            *({"problem": name, **shared}, partial(compute, name), "leap reproduce zocp"),
        )
        for name in names
    ]
