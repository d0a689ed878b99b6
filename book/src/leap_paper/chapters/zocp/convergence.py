"""ZoCP and two rivals on the test problems."""

from functools import partial
from typing import Any

import torch

from leap_core.errors import check_choice
from leap_core.optim.estimators import variance_factor
from leap_core.optim.function_problem import FlatLoss
from leap_core.optim.functions import minimise
from leap_core.optim.solver import Coupling
from leap_paper.chapters.zocp.families import FAMILIES, Family, family
from leap_paper.harness.parameters import SCALES, choices, integers
from leap_paper.records.store import Job

METHOD_VERSION = 1
SOLVERS: dict[str, Coupling] = {
    "ZoCP": "cuts",
    "alternating": "alternating",
    "hypergradient": "hypergradient",
}
ROUNDS = 3000
_CURVE_POINTS = 40


def jobs(names: object, sizes: object, seeds: object, scale: str) -> list[Job]:
    """The paper has no such experiment, so its scale is the laptop's."""
    smoke = check_choice("scale", scale, SCALES) == "smoke"
    sizes = ("2" if smoke else "2,10,50") if sizes is None else sizes
    seeds = ("0" if smoke else "0,1,2") if seeds is None else seeds
    return [
        _job(name, n, integers("seeds", seeds), "smoke" if smoke else "laptop")
        for name in choices("family", names, FAMILIES)
        for n in integers("n", sizes, least=1)
    ]


def _job(name: str, n: int, seeds: list[int], scale: str) -> Job:
    settings = {"family": name, "n": n, "seeds": seeds, "rounds": ROUNDS, "scale": scale}
    listed = ",".join(map(str, seeds))
    command = f"papermill book/zocp.ipynb out.ipynb -p family {name} -p n {n} -p seeds {listed}"

    def compute() -> dict[str, Any]:
        return {solver: [solve(name, n, solver, seed) for seed in seeds] for solver in SOLVERS}

    return Job("zocp", f"{name}-n{n}-seeds{listed}", METHOD_VERSION, settings, compute, command)


def solve(name: str, n: int, solver: str, seed: int) -> dict[str, Any]:
    """From x = y = 0. The error is ‖(x, y) − (x*, y*)‖ / ‖(x*, y*)‖."""
    problem, zero = family(name, n, seed), torch.zeros(n, dtype=torch.float64)
    flat = partial(FlatLoss, x_shape=zero.shape, y_shape=zero.shape, batched=True)
    upper, lower = flat("upper", problem.upper), flat("lower", problem.lower)
    x_rate = _safe_rate(problem) if solver == "hypergradient" else None
    result = minimise(upper, lower, zero, zero, seed, ROUNDS, SOLVERS[solver], x_rate)
    x_star = problem.solution()
    optimum = torch.cat([x_star, problem.response(x_star)])
    stride = max(1, len(result.history) // _CURVE_POINTS)
    shown = [*result.history[:-1:stride], result.history[-1]]
    errors = [float((torch.cat([p.x, p.y]) - optimum).norm() / optimum.norm()) for p in shown]
    return {
        "errors": [float(f"{error:.3g}") for error in errors],
        "evaluations": [point.evaluations for point in shown],
        "rounds": len(result.history),
        "converged": result.converged,
    }


def _safe_rate(problem: Family) -> float:
    """From the true curvature of F(x, φ(x)), which ZoCP is not told.

    With the probed rate, which sees only F, hypergradient descent diverges on RAND.
    """
    n, jacobian = len(problem.a), problem.J * (1 + problem.wiggle)
    curvature = torch.linalg.matrix_norm(jacobian.T * problem.D @ jacobian, ord=2)
    return 1 / (variance_factor(n, min(10, n)) * (problem.omega + float(curvature)))
