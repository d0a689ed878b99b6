"""What ZoCP asks of a bilevel problem: minimise F(x, y) where y minimises g(x, ·)."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from leap_core.errors import LeapError
from leap_core.optim.cuts import Cut


class Problem(Protocol):
    """x and y are flat tensors. x is reached through values alone; y has gradients."""

    radius: float  # ν; a problem may steer it between steps

    def begin_round(self, x: Tensor, generator: torch.Generator) -> None:
        """Fix the anchor x̄ and the lower rows that this round's solves and cuts share."""

    def lower_solve(self, y0: Tensor, tilt: Tensor | None) -> Tensor:
        """K gradient steps on g(x̄, ·) − tilt·y from y0."""

    def draw(self, generator: torch.Generator) -> Any:
        """A batch, which the solver only hands back."""

    def paired_losses(
        self, batch: Any, x: Tensor, offsets: Tensor, y: Tensor, cuts: Sequence[Cut]
    ) -> Tensor:
        """F and each cut's G at x ± offsets[i]: shape (1 + cuts, offsets, 2).

        Only the difference within a pair matters, so a pair known to be equal may be left at 0.
        """

    def cut_drift(self, batch: Any, x: Tensor, cuts: Sequence[Cut]) -> Tensor:
        """G(x) − G(x̄) for each cut."""

    def upper_gradient(self, batch: Any, x: Tensor, y: Tensor) -> Tensor:
        """The gradient of F in y."""


class NonFiniteError(LeapError, FloatingPointError):
    """A loss or an iterate is NaN or infinite."""


def require_finite(value: Tensor, what: str) -> Tensor:
    # One NaN or infinity spoils the sum, which is far cheaper than a mask over every weight.
    if not torch.isfinite(value.sum()):
        raise NonFiniteError(
            f"{what} is not finite (NaN or infinity). Check that the loss is defined around the "
            "current point; if it is, the steps are too large."
        )
    return value
