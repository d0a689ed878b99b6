"""Other people's bilevel problems, written from their published formulas.

From BOLIB (Zhou, Zemkoho and Tin, 2020) and SMD (Sinha, Malo and Deb, 2014); the chapter states the
rule that chose them. Bounds on y are slack at each solution, and are left out.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import torch
from scipy import optimize
from sklearn.datasets import load_breast_cancer, load_diabetes
from torch import Tensor

from leap_core.functions.losses import Loss

_GRID = torch.linspace(-3, 3, 6001, dtype=torch.float64)  # of y, in steps of 1e-3


@dataclass(frozen=True)
class Published:
    """A bilevel problem, with its starting point and what is needed to score a solution."""

    upper: Loss
    lower: Loss
    response: Callable[[Tensor], Tensor]  # the global φ, which only the score reads
    x0: list[float]
    y0: list[float]
    best: list[float] | None = None  # x*; if None, it is found from x0 with exact gradients
    bounds: tuple[float, float] | None = None

    def value(self, x: Tensor) -> float:
        """Return f(x) = F(x, φ(x))."""
        return float(self.upper(x, self.response(x)))

    @cached_property
    def ends(self) -> tuple[float, float]:
        """f at the solution and at the start."""

        def with_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
            x = torch.tensor(point, requires_grad=True)
            value = self.upper(x, self.response(x))
            return value.item(), torch.autograd.grad(value, x)[0].numpy()

        options = {"ftol": 0, "gtol": 1e-11}
        best = (
            self.best
            or optimize.minimize(
                with_gradient, self.x0, jac=True, method="L-BFGS-B", options=options
            ).x
        )
        return self.value(vector(best)), self.value(vector(self.x0))

    def gap(self, x: Tensor) -> float:
        """Return the optimality gap at x, as a share of the gap at the start."""
        optimal_value, start_value = self.ends
        return (self.value(x) - optimal_value) / (start_value - optimal_value)


def vector(values: object) -> Tensor:
    """Convert the values to a float64 tensor."""
    return torch.tensor(values, dtype=torch.float64)


def _square(v: Tensor) -> Tensor:
    return (v * v).sum()


def _scalar(
    upper: Loss, lower: Loss, best: float, bounds: tuple[float, float] | None, x0: float = 1.0
) -> Published:
    """Build a problem with a scalar x and y, from BOLIB's start.

    If the lower loss has several global minimisers, φ is the one with the least upper loss.
    """

    def response(x: Tensor) -> Tensor:
        # Find every local minimum on the grid, and refine it between its two neighbours.
        values = lower(x, _GRID)
        is_local_minimum = (values[1:-1] <= values[:-2]) & (values[1:-1] <= values[2:])
        grid_minimisers = _GRID[1:-1][is_local_minimum].tolist()
        minima = [
            optimize.minimize_scalar(
                lambda y: float(lower(x, vector([y]))),
                bounds=(y - 1e-3, y + 1e-3),
                options={"xatol": 1e-11},
            )
            for y in grid_minimisers
        ]
        least_loss = min(minimum.fun for minimum in minima)
        global_minimisers = [
            vector([minimum.x]) for minimum in minima if minimum.fun <= least_loss + 1e-12
        ]
        return min(global_minimisers, key=lambda y: float(upper(x, y)))

    return Published(
        lambda x, y: upper(x, y).sum(),
        lambda x, y: lower(x, y).sum(),
        response,
        x0=[x0],
        y0=[1.0],
        best=[best],
        bounds=bounds,
    )


def _mitsos_barton_21(x: Tensor, y: Tensor) -> Tensor:
    linear = 0.004 * x**3 - 0.036 * x**2 + 0.08 * x
    square = -0.02 * x**2 + 0.16 * x - 0.4
    return y**4 + 4 / 30 * (1 - x) * y**3 + square * y**2 + linear * y


def _griewank(v: Tensor, divisor: float) -> Tensor:
    return 1 + _square(v) / divisor - (v / torch.arange(1, len(v) + 1).double().sqrt()).cos().prod()


def _tp(lower: Loss) -> Published:
    """Build TP9 or TP10. BOLIB's start, 0, is not used: there the lower loss is constant in y."""
    return Published(
        lambda x, y: _square(x - 1) + _square(y),
        lower,
        lambda x: 0 * x,
        x0=[0.5] * 10,
        y0=[0.5] * 10,
        best=[1.0] * 10,
    )


def _smd(number: int) -> Published:
    """Build an SMD problem with p = q = 3 and r = 2.

    Terms of the lower loss in x alone are kept as published.
    """
    # For each problem, the term that couples u = x[3:] with v = y[3:], and the v that makes it 0.
    links: dict[int, tuple[Loss, Callable[[Tensor], Tensor]]] = {
        1: (lambda u, v: u - v.tan(), torch.atan),
        2: (lambda u, v: u - v.log(), torch.exp),
        3: (lambda u, v: u * u - v.tan(), lambda u: (u * u).atan()),
        4: (lambda u, v: u.abs() - v.log1p(), lambda u: u.abs().expm1()),
        5: (lambda u, v: u.abs() - v * v, lambda u: u.abs().sqrt()),
        7: (lambda u, v: u - v.log(), torch.exp),
    }
    link, inverse = links[number]
    sign = 1 if number in (1, 3) else -1  # whether the two levels cooperate or conflict

    def y_term(v: Tensor) -> Tensor:
        if number == 5:
            return _square(v[1:] - v[:-1] ** 2) + _square(v[:-1] - 1)
        return _square(v)

    def upper(x: Tensor, y: Tensor) -> Tensor:
        x_term = _griewank(x[:3], 400) if number == 7 else _square(x[:3])
        return x_term + _square(x[3:]) + sign * (y_term(y[:3]) + _square(link(x[3:], y[3:])))

    def lower(x: Tensor, y: Tensor) -> Tensor:
        ripples = 3 - (2 * math.pi * y[:3]).cos().sum() if number in (3, 4) else 0
        x_term = (x[:3] ** (3 if number == 7 else 2)).sum()
        return x_term + y_term(y[:3]) + ripples + _square(link(x[3:], y[3:]))

    def response(x: Tensor) -> Tensor:
        y_term_minimiser = 1 if number == 5 else 0
        return torch.cat([0 * x[:3] + y_term_minimiser, inverse(x[3:])])

    return Published(
        upper, lower, response, x0=[2.0, -1.0, 3.0, 0.5, -0.8], y0=[0.4] * 5, best=[0.0] * 5
    )


def _standardised(values: np.ndarray) -> Tensor:
    return vector((values - values.mean(axis=0)) / values.std(axis=0))


def _ridge() -> Published:
    """Tune the log of a ridge penalty, on the diabetes data of Efron et al. (2004)."""
    features, targets = map(_standardised, load_diabetes(return_X_y=True))
    size = 40  # of the training set; the other rows are the validation set
    train = features[:size]
    train_targets = targets[:size]
    return Published(
        lambda x, y: (features[size:] @ y - targets[size:]).square().mean(),
        lambda x, y: (train @ y - train_targets).square().mean() + x.exp().sum() * _square(y),
        lambda x: torch.linalg.solve(
            train.T @ train + size * x.exp() * torch.eye(10), train.T @ train_targets
        ),
        x0=[1.0],
        y0=[0.0] * 10,
    )


def _cleaning() -> Published:
    """Tune a weight for each of 30 rows, a third of them mislabelled (Franceschi et al., 2017)."""
    table, classes = load_breast_cancer(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(classes))[:230]
    features = _standardised(table)[order, :10]
    signs = vector(2.0 * classes[order] - 1)
    train = features[:30]
    noisy = signs[:30] * vector([-1, 1, 1] * 10)  # every third label is flipped

    def response(x: Tensor) -> Tensor:
        weighted = train.T * x.sigmoid() / 30
        return torch.linalg.solve(weighted @ train + 0.1 * torch.eye(10), weighted @ noisy)

    return Published(
        lambda x, y: (features[30:] @ y - signs[30:]).square().mean() + 1e-3 * _square(x),
        lambda x, y: (x.sigmoid() * (train @ y - noisy).square()).mean() + 0.1 * _square(y),
        response,
        x0=[0.0] * 30,
        y0=[0.0] * 10,
    )


@cache
def problems() -> dict[str, Published]:
    """Return all the problems by name."""
    unit = (-1.0, 1.0)
    return {
        "HenrionSurowiec2011": Published(
            lambda x, y: _square(x),
            lambda x, y: ((y / 2 - x) * y).sum(),
            lambda x: x,
            x0=[1.0],
            y0=[1.0],
            best=[0.0],
        ),
        "LamparielloSagratella2017Ex32": Published(
            lambda x, y: _square(x) + _square(y),
            lambda x, y: _square(x + y - 1),
            lambda x: 1 - x,
            x0=[1.0],
            y0=[1.0],
            best=[0.5],
        ),
        "MacalHurter1997": Published(
            lambda x, y: _square(x - 1) + _square(y - 1),
            lambda x, y: (y * y / 2 + 500 * y - 50 * x * y).sum(),
            lambda x: 50 * x - 500,
            x0=[1.0],
            y0=[1.0],
        ),
        "Mirrlees1999": _scalar(
            lambda x, y: (x - 2) ** 2 + (y - 1) ** 2,
            lambda x, y: -x * (-((y + 1) ** 2)).exp() - (-((y - 1) ** 2)).exp(),
            best=1.0,
            bounds=None,
            x0=0.5,  # BOLIB's start is the solution
        ),
        "MitsosBarton2006Ex312": _scalar(
            lambda x, y: -x + x * y + 10 * y**2,
            lambda x, y: -x * y**2 + y**4 / 2,
            best=0.0,
            bounds=unit,
        ),
        "MitsosBarton2006Ex317": _scalar(
            lambda x, y: (x + 0.5) ** 2 + y**2 / 2,
            lambda x, y: x * y**2 / 2 + y**4 / 4,
            best=-0.25,
            bounds=unit,
        ),
        "MitsosBarton2006Ex319": _scalar(
            lambda x, y: (x - 1 + y / 2) * y,
            lambda x, y: (y**2 / 2 - x) * y**2,
            best=0.188580,
            bounds=unit,
            x0=-1.0,
        ),
        "MitsosBarton2006Ex321": _scalar(
            lambda x, y: (x + 0.6) ** 2 + y**2, _mitsos_barton_21, best=-0.554455, bounds=unit
        ),
        "MitsosBarton2006Ex324": _scalar(
            lambda x, y: x**2 - y,
            lambda x, y: ((y - 1 - 0.1 * x) ** 2 - 0.5 - 0.5 * x) ** 2,
            best=0.210662,
            bounds=(0.0, 1.0),
        ),
        "SinhaMaloDeb2014TP9": _tp(lambda x, y: (_griewank(y, 4000) * _square(x)).exp()),
        "SinhaMaloDeb2014TP10": _tp(lambda x, y: _griewank(x * y, 4000).exp()),
        **{f"SMD{number}": _smd(number) for number in (1, 2, 3, 4, 5, 7)},
        "ridge penalty": _ridge(),
        "data cleaning": _cleaning(),
    }
