"""Bilevel test problems with known solutions.

F = (ω/2)‖x − a‖² + ½(y − b)ᵀD(y − b) and g = ½(y − Js(x))ᵀA(y − Js(x)), so that φ(x) = Js(x).
The paper's own problem has one loss on both levels, and `OneLoss` takes F + g for it.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor

from leap_core.errors import check_choice
from leap_core.functions.losses import FlatLoss, Loss
from leap_core.seeds import derive_seed
from leap_core.solver import require_finite

FAMILIES = ("Q", "FLAT", "NL", "RAND")


class KnownLoss(FlatLoss):
    """A loss that takes many x at once, and whose gradient in y is written out.

    That is five times as fast as autograd.
    """

    def __init__(self, name: str, loss: Loss, gradient: Loss, n: int) -> None:
        super().__init__(name, loss, torch.Size([n]), torch.Size([n]))
        self.gradient = gradient

    def values(self, points: Tensor, y: Tensor) -> Tensor:
        self.evaluations += points[..., 0].numel()
        return require_finite(self.loss(points, y), f"The {self.name} loss")

    def y_gradient(self, x: Tensor, y: Tensor) -> Tensor:
        self.evaluations += 1
        return self.gradient(x, y)


@dataclass(frozen=True)
class Family:
    """One problem of the form at the top of this file. Its losses accept leading axes on x."""

    omega: float
    a: Tensor
    b: Tensor
    D: Tensor  # its diagonal
    J: Tensor
    A: Tensor
    wiggle: float  # s(x) = x + wiggle · sin x

    def response(self, x: Tensor) -> Tensor:
        """Return the lower solution φ(x)."""
        s = x + self.wiggle * x.sin() if self.wiggle else x
        return s @ self.J.T

    def upper(self, x: Tensor, y: Tensor) -> Tensor:
        """Return F(x, y)."""
        return (self.omega * (x - self.a).square().sum(-1) + (y - self.b).square() @ self.D) / 2

    def lower(self, x: Tensor, y: Tensor) -> Tensor:
        """Return g(x, y)."""
        residual = y - self.response(x)
        return (residual @ self.A * residual).sum(-1) / 2

    def losses(self) -> tuple[KnownLoss, KnownLoss]:
        """Return the upper and the lower loss, each with its exact gradient in y."""
        n = len(self.a)
        return (
            KnownLoss("upper", self.upper, lambda x, y: self.D * (y - self.b), n),
            KnownLoss("lower", self.lower, lambda x, y: self.A @ (y - self.response(x)), n),
        )

    def reduced_gradient(self, x: Tensor) -> Tensor:
        """Return the gradient of F(x, φ(x))."""
        y_gradient = self.D * (self.response(x) - self.b)
        return self.omega * (x - self.a) + (1 + self.wiggle * x.cos()) * (y_gradient @ self.J)

    @cached_property
    def optimum(self) -> Tensor:
        """x* and y*, concatenated."""
        x = self.solution()
        return torch.cat([x, self.response(x)])

    def error(self, x: Tensor, y: Tensor) -> float:
        """Return the relative error ‖(x, y) − (x*, y*)‖ / ‖(x*, y*)‖."""
        return float((torch.cat([x, y]) - self.optimum).norm() / self.optimum.norm())

    def solution(self) -> Tensor:
        """Find x* by Gauss-Newton on F(x, φ(x)). Where s is linear, the first step is exact."""
        x = torch.zeros_like(self.a)
        identity = torch.eye(len(self.a), dtype=torch.float64)
        for _ in range(200):
            jacobian = self.J * (1 + self.wiggle * x.cos())
            hessian = self.omega * identity + jacobian.T * self.D @ jacobian
            x = x - torch.linalg.solve(hessian, self.reduced_gradient(x))
        return x


class OneLoss(Family):
    """The problem with F + g on both levels, as in Eq. 1 of the paper. It needs a linear s."""

    def upper(self, x: Tensor, y: Tensor) -> Tensor:
        residual = y - x @ self.J.T
        return super().upper(x, y) + (residual @ self.A * residual).sum(-1) / 2

    lower = upper

    def response(self, x: Tensor) -> Tensor:
        return torch.linalg.solve(self.A + self.D.diag(), self.A @ self.J @ x + self.D * self.b)

    def losses(self) -> tuple[KnownLoss, KnownLoss]:
        def gradient(x: Tensor, y: Tensor) -> Tensor:
            return self.D * (y - self.b) + self.A @ (y - self.J @ x)

        loss = partial(KnownLoss, loss=self.upper, gradient=gradient, n=len(self.a))
        return loss("upper"), loss("lower")

    def solution(self) -> Tensor:
        """Return x* in closed form.

        Minimising over y leaves a quadratic in Jx − b with the matrix (A⁻¹ + D⁻¹)⁻¹, as for two
        springs in series.
        """
        series = self.J.T @ (self.A.inverse() + (1 / self.D).diag()).inverse()
        hessian = self.omega * torch.eye(len(self.a), dtype=torch.float64) + series @ self.J
        return torch.linalg.solve(hessian, self.omega * self.a + series @ self.b)


def family(name: str, n: int, seed: int = 0) -> Family:
    """Build the named test problem, with x and y in n dimensions.

    Q is quadratic, FLAT has ω = 0, NL has a nonlinear s, and RAND is drawn from the seed.
    ONE is Q with one loss on both levels.
    """
    check_choice("family", name, (*FAMILIES, "ONE"))
    D = torch.linspace(1, 3, n, dtype=torch.float64)
    if name == "RAND":
        generator = torch.Generator().manual_seed(derive_seed(seed, "RAND", n))
        a, b = torch.randn(2, n, generator=generator, dtype=torch.float64)
        normal = torch.randn(3, n, n, generator=generator, dtype=torch.float64)
        U, V, W = torch.linalg.qr(normal).Q
        J = U * torch.linspace(0.1, 5, n, dtype=torch.float64) @ V.T
        A = W * torch.linspace(1, 4, n, dtype=torch.float64) @ W.T
        return Family(omega=1.0, a=a, b=b, D=D, J=J, A=A, wiggle=0.0)
    i = torch.arange(1, n + 1, dtype=torch.float64)
    a = i.cos()
    b = 1 + 2 * (2 * i).sin()
    identity = torch.eye(n, dtype=torch.float64)
    S = torch.diag(torch.ones(n - 1, dtype=torch.float64), 1)  # ones above the diagonal
    J = 1.25 * identity + 0.75 * S
    A = 2.5 * identity - 0.75 * (S + S.T)
    omega = 0.0 if name == "FLAT" else 1.0
    wiggle = 0.3 if name == "NL" else 0.0
    problem_class = OneLoss if name == "ONE" else Family
    return problem_class(omega, a, b, D, J, A, wiggle)
