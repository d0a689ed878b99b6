"""`zocp`: the solver for a problem given as two functions."""

import math
import warnings
from dataclasses import dataclass

import torch
from torch import Tensor

from leap_core.errors import InputError
from leap_core.optim.estimators import variance_factor
from leap_core.optim.function_problem import FlatLoss, FunctionProblem, Loss
from leap_core.optim.probing import curvature, settling_steps
from leap_core.optim.solver import Coupling, Settings, Solver
from leap_core.seeds import derive_seed

_WINDOW = 10  # rounds over which x and y must stand still


@dataclass(frozen=True)
class Progress:
    """One round of `Result.history`."""

    x: Tensor
    y: Tensor
    upper: float  # F(x, y)
    distance: float  # ‖y − φ(x̄)‖
    multipliers: list[float]
    evaluations: int  # of both functions so far, probing included


@dataclass(frozen=True, repr=False)
class Result:
    x: Tensor
    y: Tensor
    converged: bool
    history: list[Progress]

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        return f"Result(x={self.x}, y={self.y}, {state} after {len(self.history)} rounds)"


def zocp(
    upper: Loss,
    lower: Loss,
    x0: Tensor,
    y0: Tensor,
    seed: int = 0,
    *,
    rounds: int = 2000,
    x_rate: float | None = None,
    y_rate: float | None = None,
    lower_rate: float | None = None,
) -> Result:
    """Minimise upper(x, y) over x, where y minimises lower(x, ·).

    Args:
        upper, lower: take tensors (x, y) and return a scalar tensor. x is reached through values
            alone, and y through autograd.
        x0, y0: the start, of any two shapes. Use float64 for the last digits.
        seed: fixes every random direction.
        rounds: the most rounds. The run ends earlier once x and y stand still, and warns if not.
        x_rate, y_rate, lower_rate: step sizes, found by probing when left out.

    Example:
        >>> upper = lambda x, y: (x**2 + (y - 2) ** 2).sum()
        >>> lower = lambda x, y: ((y - x) ** 2).sum()
        >>> round(zocp(upper, lower, torch.zeros(1), torch.zeros(1)).x.item(), 2)
        1.0
    """
    x0, y0 = _starting_point(x0, "x0"), _starting_point(y0, "y0")
    rates = {"x_rate": x_rate, "y_rate": y_rate, "lower_rate": lower_rate}
    for name, value in {"rounds": rounds, **rates}.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"`{name}` must be positive and finite, not {value!r}.")
    result = minimise(
        FlatLoss("upper", upper, x0.shape, y0.shape),
        FlatLoss("lower", lower, x0.shape, y0.shape),
        x0.flatten(), y0.flatten(), seed, rounds, "cuts", x_rate, y_rate, lower_rate,
    )  # fmt: skip
    if not result.converged:
        warnings.warn(f"zocp was still moving after {rounds} rounds.", RuntimeWarning, stacklevel=2)
    return result


def minimise(
    upper: FlatLoss,
    lower: FlatLoss,
    x0: Tensor,
    y0: Tensor,
    seed: int,
    rounds: int,
    coupling: Coupling = "cuts",
    x_rate: float | None = None,
    y_rate: float | None = None,
    lower_rate: float | None = None,
) -> Result:
    """Probe, then run rounds until x and y stand still. ZoCP's rivals come through here too."""
    precision = max(torch.finfo(x0.dtype).eps, torch.finfo(y0.dtype).eps)
    # Both lengths balance rounding against the curvature that a central difference ignores.
    radius, reach = precision ** (1 / 4), precision ** (1 / 6)
    generator = torch.Generator(x0.device).manual_seed(derive_seed(seed, "probing"))
    n, directions = len(x0), min(10, len(x0))

    def lower_gradient(y: Tensor) -> Tensor:
        return lower.y_gradient(x0, y)

    def upper_gradient(point: Tensor) -> Tensor:
        x, y = point[:n].to(x0), point[n:].to(y0)
        return torch.cat([upper.x_gradient(x, y, radius), upper.y_gradient(x, y)])

    lower_curvature = curvature(lower_gradient, y0, reach, generator)
    if lower_curvature == 0:
        raise InputError("`lower` has no curvature in y near y0. Is it differentiable in y?")
    lower_rate = lower_rate or 1 / lower_curvature
    lower_steps = settling_steps(lower_gradient, y0, lower_rate, reach, generator)
    smoothness = curvature(upper_gradient, torch.cat([x0, y0]), reach, generator) or 1.0
    settings = Settings(
        directions=directions,
        steps=math.ceil(5 * variance_factor(n, directions)) if coupling != "hypergradient" else 1,
        tilt=reach * lower_curvature,
        tolerance=1e-12,
        coupling=coupling,
        smoothness=smoothness,
        x_rate=x_rate,
        y_rate=y_rate,
    )
    problem = FunctionProblem(upper, lower, radius, lower_rate, lower_steps)
    solver = Solver(problem, x0, y0, settings, seed)
    history: list[Progress] = []
    still = False
    while len(history) < rounds and not still:
        state = solver.run_round()
        x, y = solver.x.clone().view(upper.x_shape), solver.y.view(upper.y_shape)
        value = float(upper.values(solver.x[None], solver.y))
        evaluations = upper.evaluations + lower.evaluations
        history.append(Progress(x, y, value, state.distance, state.multipliers, evaluations))
        still = _stands_still(history, tolerance=max(1e-5, math.sqrt(precision)))
    return Result(history[-1].x, history[-1].y, still, history)


def _stands_still(history: list[Progress], tolerance: float) -> bool:
    if len(history) <= _WINDOW:
        return False
    points = torch.stack([torch.cat([p.x.flatten(), p.y.flatten()]) for p in history[-_WINDOW:]])
    moved = max(float((points - points[-1]).norm(dim=1).max()), history[-1].distance)
    return moved <= tolerance * (1 + float(points[-1].norm()))


def _starting_point(value: Tensor, name: str) -> Tensor:
    point = torch.as_tensor(value).detach().clone()
    if point.dtype not in (torch.float32, torch.float64):
        point = point.double()
    if point.numel() == 0 or not torch.isfinite(point).all():
        raise InputError(f"`{name}` must hold at least one number, and only finite ones.")
    return point
