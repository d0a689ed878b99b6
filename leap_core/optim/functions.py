"""`zocp`: the solver for a problem given as two functions."""

import math
import warnings
from dataclasses import dataclass

import torch
from torch import Tensor

from leap_core.errors import InputError
from leap_core.optim.function_problem import FlatLoss, Loss
from leap_core.optim.run import Algorithm, Progress, Run


@dataclass(frozen=True, repr=False)
class Result:
    x: Tensor
    y: Tensor
    converged: bool
    history: list[Progress]
    distance: float = math.inf  # from x to the solution, as the last check estimates it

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
    algorithm: Algorithm | None = None,
) -> Result:
    """Minimise upper(x, y) over x, where y minimises lower(x, ·).

    Args:
        upper, lower: take tensors (x, y) and return a scalar tensor. x is reached through values
            alone, and y through autograd.
        x0, y0: the start, of any two shapes. Use float64 for the last digits.
        seed: fixes every random direction.
        rounds: the most rounds. The run warns unless its end passes a check of the solution.
        x_rate, y_rate, lower_rate: step sizes, found by probing when left out.
        algorithm: runs for all `rounds` in place of ours, and ends with the same check. The
            paper's own is `leap_paper.chapters.zocp.printed.Printed`.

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
    losses = (
        FlatLoss("upper", upper, x0.shape, y0.shape),
        FlatLoss("lower", lower, x0.shape, y0.shape),
    )
    run = Run(*losses, x0.flatten(), y0.flatten(), seed)
    if algorithm:
        y = run.follow(algorithm, y0.flatten(), rounds)
    else:
        run.minimise(rounds, **rates)
        y = run.here.phi
    if doubt := run.doubt(y):
        when = "was still moving" if len(run.history) == rounds else "stopped"
        message = f"zocp {when} after {len(run.history)} rounds, and has not converged: {doubt}."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return Result(
        run.here.x.view(x0.shape), y.view(y0.shape), not doubt, run.history, run.here.distance
    )


def _starting_point(value: Tensor, name: str) -> Tensor:
    point = torch.as_tensor(value).detach().clone()
    if point.dtype not in (torch.float32, torch.float64):
        point = point.double()
    if point.numel() == 0 or not torch.isfinite(point).all():
        raise InputError(f"`{name}` must hold at least one number, and only finite ones.")
    return point
