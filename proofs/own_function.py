"""`proofs.check`: the paper's assumptions and bounds, measured on a function of your own."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from leap_core import solver
from leap_core.errors import InputError
from leap_core.seeds import derive_seed
from leap_paper.chapters.smoothness.curvature import measure_curvature
from proofs import derived, printed
from proofs.comparison import Relation, margin_of_error

_MISS = 1e-3  # the nominal chance that an interval misses its true value
_GROUPS, _PROBES = 20, 100
_NEGLIGIBLE = 1e-4  # a squared bias below this share of ‖g‖² counts as none


@dataclass(frozen=True)
class Measure:
    value: float
    margin: float = 0.0  # half the Monte Carlo interval
    relation: Relation | None = None
    bound: float | None = None  # the paper's, where it has one
    slack: float = 0.0

    def __str__(self) -> str:
        margin = float(f"{self.margin:.2g}")
        return f"{self.value:.4g}" + (f" ± {margin:g}" if margin else "")

    @property
    def agrees(self) -> bool | None:
        """Whether the interval allows the bound. None where there is no bound."""
        if self.bound is None:
            return None
        excess = self.value - self.bound
        allowed = self.margin + self.slack + 1e-6 * abs(self.bound)
        return (abs(excess) if self.relation == "=" else excess) <= allowed


@dataclass(frozen=True, repr=False)
class Report:
    """Where f has no curvature, the last three are None."""

    differing: Measure  # the share of pairs whose two values differ
    bias: Measure  # ‖E ĝ − g‖²
    variance: Measure  # E‖ĝ − g‖²
    smoothness: Measure | None  # L
    effective_rank: Measure | None  # tr H / L
    descent: Measure | None  # the mean change of f in a step at the rate 1/γL
    note: str = ""

    def table(self) -> pd.DataFrame:
        named = {
            "smoothness L": self.smoothness,
            "effective rank r": self.effective_rank,
            "pairs that differ": self.differing,
            "squared bias (Eq. 20)": self.bias,
            "variance (Eq. 25)": self.variance,
            "change in a step (Eq. 31)": self.descent,
        }
        return pd.DataFrame(
            {
                "quantity": name,
                "measured": str(each),
                "the paper": "" if each.bound is None else f"{each.relation} {each.bound:.4g}",
                "agrees": {True: "yes", False: "NO", None: ""}[each.agrees],
            }
            for name, each in named.items()
            if each
        )

    def __repr__(self) -> str:
        return f"{self.table().to_string(index=False)}\n{self.note}".rstrip()


def check(
    f: Callable[[Tensor], Tensor],
    x: Tensor,
    *,
    radius: float = 1e-3,
    directions: int = 1,
    gaussian: bool = True,
    samples: int = 2000,
    seed: int = 0,
) -> Report:
    """Measure the two-point estimator on `f` at `x`, beside what the paper's proof claims.

    Args:
        f: takes a tensor of x's shape, and returns a scalar tensor. It must not be random.
        x: the point. Use float64 if `radius` is small.
        radius: ν of the two-point estimate.
        directions: d, in each estimate.
        gaussian: directions as in the paper's algorithm, or else from the sphere as in its proof.
        samples: estimates to draw. Each calls `f` 2d + 1 times.
        seed: fixes every direction.

    Example:
        >>> report = check(lambda x: x[:2].square().sum() / 2, torch.ones(5).double(), samples=200)
        >>> round(report.smoothness.value, 6), round(report.effective_rank.value, 6)
        (1.0, 2.0)
    """
    x = torch.as_tensor(x).detach()
    x = x if x.is_floating_point() else x.double()
    _refuse_bad_settings(x, radius, directions, samples)
    shape, x, n = x.shape, x.flatten(), x.numel()
    generator = torch.Generator(x.device).manual_seed(derive_seed(seed, "check"))
    draw = solver.gaussian if gaussian else solver.sphere

    def loss(point: Tensor) -> Tensor:
        value = f(point.view(shape))
        if not isinstance(value, Tensor) or value.numel() != 1:
            raise InputError("`f` must return a tensor that holds one number.")
        if not value.isfinite():
            raise InputError("`f` is not finite at a point near x. Try a smaller `radius`.")
        return value.reshape(())

    g, here = _gradient(loss, x, radius * draw(2, x, generator)), float(loss(x).detach())
    if float(loss(x).detach()) != here:
        raise InputError("`f` gives two values at x. Fix its batch, and switch off any dropout.")
    L, rank, note = _curvature(loss, x, seed)
    g2, r = float(g.square().sum()), max(1.0, rank.value + rank.margin) if rank else 1.0
    gamma = derived.gaussian_gamma(directions, r) if gaussian else printed.gamma(n, directions, r)
    rate = 1 / (gamma * L.value) if L else 0.0
    columns, biases, size = [], [], samples // _GROUPS
    with torch.no_grad():
        for _ in range(_GROUPS):
            total, squares = torch.zeros_like(g, dtype=torch.float64), 0.0
            for _ in range(size):
                z = draw(directions, x, generator)
                points = x + radius * torch.stack([z, -z], dim=1).flatten(0, 1)
                pairs = torch.stack([loss(point) for point in points]).double().view(-1, 2)
                estimate = solver.two_point(z, pairs, radius)
                # The limit zzᵀg has mean g. Taking it away leaves the bias, and far less noise.
                error = (estimate - z @ g @ z / directions).double()
                total, squares = total + error, squares + float(error @ error)
                differing = float((pairs[:, 0] != pairs[:, 1]).double().mean())
                change = float(loss(x - rate * estimate)) - here if L else 0.0
                columns.append([differing, float((estimate - g).square().sum()), change])
            biases.append((float(total @ total) - squares) / (size * (size - 1)))
    shares, errors, changes = np.array(columns).T
    factor = (
        derived.gaussian_factor(n, directions)
        if gaussian
        else printed.norm_moment(n, directions, 1)
    )
    return Report(
        Measure(*_mean(shares)),
        Measure(*_mean(np.array(biases)), "=", 0.0, _NEGLIGIBLE * g2),
        Measure(*_mean(errors), "=", (factor - 1) * g2, _NEGLIGIBLE * g2),
        L,
        rank,
        L and Measure(*_mean(changes), "≤", printed.descent(rate, L.value, gamma, g2, g2)),
        note,
    )


def _refuse_bad_settings(x: Tensor, radius: float, directions: int, samples: int) -> None:
    if x.numel() == 0 or not x.isfinite().all():
        raise InputError("`x` must hold at least one number, and only finite ones.")
    if not 0 < radius < math.inf:
        raise InputError(f"`radius` must be positive and finite, not {radius!r}.")
    for name, value, least in (("directions", directions, 1), ("samples", samples, 10 * _GROUPS)):
        if type(value) is not int or value < least:
            raise InputError(f"`{name}` must be a whole number of {least} or more, not {value!r}.")


@torch.enable_grad()
def _gradient(loss: Callable[[Tensor], Tensor], x: Tensor, nearby: Tensor) -> Tensor:
    """Zero for a step function. A slope that autograd cannot see is refused."""
    point = x.clone().requires_grad_()
    value = loss(point)
    if value.requires_grad:
        return torch.autograd.grad(value, point, materialize_grads=True)[0]
    if all(loss(x + offset) != loss(x + 1.001 * offset) for offset in nearby):
        raise InputError(
            "`f` has a slope near x, but no gradient. Write it in torch, without `detach`: "
            "the paper's bounds are in terms of the gradient."
        )
    return torch.zeros_like(x)


def _curvature(
    loss: Callable[[Tensor], Tensor], x: Tensor, seed: int
) -> tuple[Measure | None, Measure | None, str]:
    generator = torch.Generator().manual_seed(derive_seed(seed, "curvature"))
    found = measure_curvature(loss, x, _PROBES, generator, 1e-4, of_norm=True)
    if found.L == 0:
        return None, None, "f has no curvature at x, so there is no L, r or rate of Eq. 31."
    note = ""
    if found.lowest < -found.L / 100:
        note = f"The Hessian has the eigenvalue {found.lowest:.3g}, so the paper's r is larger."
    return Measure(found.L), Measure(*_mean(found.ranks)), note


def _mean(draws: np.ndarray) -> tuple[float, float]:
    if np.ptp(draws) <= 1e-12 * abs(draws[0]):
        return float(draws[0]), 0.0
    return float(draws.mean()), float(margin_of_error(draws, _MISS))
