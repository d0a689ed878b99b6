"""ZoCP exactly as the paper prints it, Eq. 3 to 16. `solver.py` has the repaired algorithm.

In shapes, n is the size of x, m the size of y, d the number of directions and p that of the cuts.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from leap_core.errors import InputError, check_choice
from leap_core.functions.losses import FlatLoss
from leap_core.solver import gaussian, two_point

# The paper does not define y′, the start of the lower step in Eq. 3. It can be read as:
#   "y": the current y, treated as a constant in Eq. 16.
#   "phi": the previous φ.
#   "variable": the current y, and Eq. 16 differentiates through it.
READINGS = ("y", "phi", "variable")


@dataclass(frozen=True)
class Printed:
    """The paper's algorithm, to be passed to `zocp` as its `algorithm`.

    The paper fixes d = 1 and gives no other setting, so the rates have to be tuned.

    Example:
        >>> from leap_core import zocp
        >>> loss = lambda x, y: ((x - 1) ** 2 + (y - x) ** 2).sum()
        >>> start = torch.zeros(1)
        >>> printed = Printed(rate=0.05, lower_rate=0.3, tolerance=1.0, radius=0.01)
        >>> round(zocp(loss, loss, start, start, rounds=50, algorithm=printed).x.item(), 2)
        1.0
    """

    rate: float  # η, for x, y and λ alike
    lower_rate: float  # ηy, of the lower step in Eq. 3
    tolerance: float = 1e-4  # ε
    period: int = 10  # k, the steps between two revisions of the cuts
    max_cuts: int = 10  # a further cut replaces the oldest
    threshold: float = 1e-6  # a cut is dropped once its λ has been below this for k steps
    radius: float = 1e-4  # the ϵ of Eq. 4
    directions: int = 1  # the d of Eq. 4
    start: Literal["y", "phi", "variable"] = "y"  # y′: see `READINGS`
    project: bool = False  # keep λ ≥ 0, which Eq. 11 does not

    def __post_init__(self) -> None:
        check_choice("start", self.start, READINGS)
        for name in ("rate", "lower_rate", "period", "max_cuts", "radius", "directions"):
            if not getattr(self, name) > 0:
                raise InputError(f"`{name}` must be positive, not {getattr(self, name)!r}.")

    def __call__(
        self, upper: FlatLoss, lower: FlatLoss, x: Tensor, y: Tensor, rng: torch.Generator
    ) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
        """Yield x, y, h = ‖y − φ‖² and λ after every k steps, without end.

        In the paper, `lower` is the same function as `upper` (Eq. 1).
        """
        n = len(x)
        phi = y
        cuts = x.new_zeros(0, n + len(y) + 1)  # one row (a, b, c) for each cut
        multipliers = x.new_zeros(0)
        while True:
            a, b, c = cuts[:, :n], cuts[:, n:-1], cuts[:, -1]  # Eq. 6: a·x + b·y + c ≤ 0
            is_active = torch.zeros_like(multipliers, dtype=torch.bool)
            for z in gaussian(self.period, x, rng):
                pair = torch.stack([x + self.radius * z, x - self.radius * z])
                # Eq. 8, without the terms that are the same at both points.
                lagrangian = upper.values(pair, y) + pair @ (multipliers @ a)
                x_gradient = two_point(z[None], lagrangian[None], self.radius)  # Eq. 12
                x = x - self.rate * x_gradient  # Eq. 9
                y = y - self.rate * (upper.y_gradient(x, y) + multipliers @ b)  # Eq. 10
                multipliers = multipliers + self.rate * (a @ x + b @ y + c)  # Eq. 11
                if self.project:
                    multipliers = multipliers.clamp(min=0)
                is_active |= multipliers >= self.threshold
            cuts = cuts[is_active]
            multipliers = multipliers[is_active]

            start = phi if self.start == "phi" else y
            phi, h, new_cut = self.tangent(lower, x, y, start, gaussian(self.directions, x, rng))
            if h > self.tolerance:  # Eq. 13 to 15
                cuts = torch.cat([cuts, new_cut[None]])[-self.max_cuts :]
                multipliers = torch.cat([multipliers, x.new_zeros(1)])[-self.max_cuts :]
            yield x, y, h, multipliers

    def tangent(
        self, lower: FlatLoss, x: Tensor, y: Tensor, start: Tensor, z: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Take one lower step from y′ = `start`, and linearise h ≤ ε at (x, y) (Eq. 16).

        The slope in x is estimated along the directions `z`, of shape (d, n).

        Returns:
            φ, h, and the cut (a, b, c) as one vector of shape (n + m + 1,).
        """
        phi = start - self.lower_rate * lower.y_gradient(x, start)  # Eq. 3
        h = (y - phi).square().sum()  # Eq. 2
        b = 2 * (y - phi)  # ∂h/∂y

        # ∂h/∂x = ηy ∂/∂x [b·∇y g(x, y′)], estimated by Eq. 4.
        points = torch.stack([x + self.radius * z, x - self.radius * z], dim=1).flatten(0, 1)
        pairs = torch.stack([lower.y_gradient(point, start) for point in points]) @ b
        a = self.lower_rate * two_point(z, pairs.view(-1, 2), self.radius)

        if self.start == "variable":
            # Now y − φ = ηy ∇y g(x, y), so ∂h/∂y is a Hessian-vector product.
            ahead = lower.y_gradient(x, y + self.radius * b)
            behind = lower.y_gradient(x, y - self.radius * b)
            b = self.lower_rate * (ahead - behind) / (2 * self.radius)
        c = h - a @ x - b @ y - self.tolerance
        return phi, h, torch.cat([a, b, c[None]])
