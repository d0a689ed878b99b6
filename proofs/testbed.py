"""A problem that meets the theorem's assumptions, with every constant known.

On w = (x, y), a row's loss is (w − a)ᵀQ(w − a)/2 − M Σ sin xᵢ + ξᵀw, where the ξ average to 0.
The cuts are affine and fixed, so Φ = F + ‖max(0, λ + ρc)‖²/2ρ stays the same function. Every
matrix is a diagonal one plus a few rows' UᵀU, so that n may be large.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from scipy.optimize import minimize
from torch import Tensor

from leap_core.solver import Cut, Settings, Solver
from proofs import derived, printed

Y_SIZE, ROWS, TOLERANCE, STEEP_AXES = 3, 16, 1e-2, 8


@dataclass(frozen=True)
class Regime:
    name: str
    n: int
    d: int
    batch: int = 1
    cuts: int = 0
    condition: float = 2.0  # Q's eigenvalues run from 1 + M to this + M
    noise: float = 0.0  # σ² in each block
    M: float = 0.0
    radius: float = 1e-4
    own_directions: bool = False  # one row for each direction, so that B = d


class Testbed:
    """The `Problem` methods that `Solver.step` calls, and the exact Φ to judge the step by."""

    __test__ = False  # its name is not meant for pytest

    def __init__(self, regime: Regime, generator: torch.Generator) -> None:
        def normal(*shape: int) -> Tensor:
            return torch.randn(*shape, generator=generator, dtype=torch.float64)

        def unit(count: int, size: int) -> Tensor:
            return torch.nn.functional.normalize(normal(count, size), dim=1)

        n, size = regime.n, regime.n + Y_SIZE
        self.regime, self.n, self.radius = regime, n, regime.radius
        self.batch = regime.d if regime.own_directions else regime.batch
        rank = min(size, STEEP_AXES)
        axes = torch.linalg.qr(torch.cat([unit(rank, n), unit(rank, Y_SIZE)], dim=1).T).Q.T
        excess = torch.linspace(0, regime.condition - 1, rank, dtype=torch.float64)
        self.steep = excess.sqrt()[:, None] * axes  # Q = (1 + M)I + steepᵀ steep
        self.centre, self.start = unit(1, size)[0], 5 * unit(1, size)[0]
        half = torch.cat([unit(ROWS // 2, n), unit(ROWS // 2, Y_SIZE)], dim=1)
        self.rows = regime.noise**0.5 * torch.cat([half, -half])
        # Drawn last, so that the number of cuts changes nothing else.
        self.A = torch.cat([unit(regime.cuts, n), unit(regime.cuts, Y_SIZE)], dim=1)
        self.multipliers = normal(regime.cuts).clamp(min=0)
        self.mu, self.L = 1.0, regime.condition + 2 * regime.M
        self.x_rate, self.y_rate, self.penalty = derived.default_rates(
            n, regime.d, self.L, regime.cuts, 1.0
        )
        self.rates = self.start.new_tensor([self.x_rate] * n + [self.y_rate] * Y_SIZE)

    def draw(self, generator: torch.Generator) -> Tensor:
        return self.rows[torch.randint(ROWS, (self.batch,), generator=generator)]

    def paired_losses(
        self, batch: Tensor, x: Tensor, offsets: Tensor, y: Tensor, cuts: Sequence[Cut]
    ) -> Tensor:
        moves = torch.nn.functional.pad(torch.stack([offsets, -offsets], dim=1), (0, Y_SIZE))
        points = torch.cat([x, y]) + moves
        rows = batch[:, None] if self.regime.own_directions else batch.mean(dim=0)
        terms = points[..., : self.n] @ self.A[:, : self.n].T
        return torch.cat([(self.F(points) + (rows * points).sum(-1))[None], terms.movedim(-1, 0)])

    def cut_drift(self, batch: Tensor, x: Tensor, cuts: Sequence[Cut]) -> Tensor:
        return self.A[:, : self.n] @ x

    def upper_gradient(self, batch: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return (self._Q(torch.cat([x, y]) - self.centre) + batch.mean(dim=0))[self.n :]

    def F(self, w: Tensor) -> Tensor:
        offset, M = w - self.centre, self.regime.M
        quadratic = (self._Q(offset) * offset).sum(-1) / 2
        return quadratic - M * w[..., : self.n].sin().sum(-1) if M else quadratic

    def Phi(self, w: Tensor) -> Tensor:
        return self.F(w) + self._weights(w).square().sum(-1) / (2 * self.penalty)

    def gradient(self, w: Tensor) -> Tensor:
        total = self._Q(w - self.centre) + self._weights(w) @ self.A
        total[..., : self.n] -= self.regime.M * w[..., : self.n].cos()
        return total

    def gradient2(self, w: Tensor) -> float:
        """gᵀDg."""
        return float(self.rates @ self.gradient(w).square())

    @cached_property
    def minimiser(self) -> Tensor:
        found = minimize(
            lambda w: (float(self.Phi(torch.tensor(w))), self.gradient(torch.tensor(w)).numpy()),
            self.centre.numpy(),
            jac=True,
            method="L-BFGS-B",
            options={"ftol": 0, "gtol": 1e-8},
        )
        return torch.tensor(found.x)

    def gap(self, w: Tensor) -> Tensor:
        return self.Phi(w) - self.Phi(self.minimiser)

    def form(self, steps: Tensor) -> Tensor:
        """δᵀHδ for each δ."""
        bend = self.regime.M * steps[..., : self.n].square().sum(-1)
        pull = self.penalty * (steps @ self.A.T).square().sum(-1)
        return (self._Q(steps) * steps).sum(-1) + bend + pull

    @cached_property
    def theta(self) -> float:
        """In x, K's top eigenvector lies among the rows of U, so the other axes are left out."""
        U, M = torch.cat([self.steep, self.penalty**0.5 * self.A]), self.regime.M
        in_x = torch.linalg.qr(U[:, : self.n].T).R.T
        L = 1 + 2 * M + float(torch.linalg.matrix_norm(in_x, 2)) ** 2
        trace = self.n * (1 + 2 * M) + float(in_x.square().sum())
        gamma = printed.gamma(self.n, self.regime.d, trace / L)
        diagonal = [1 + 2 * M + (gamma - 1) * L] * in_x.shape[1] + [1 + M] * Y_SIZE
        U = torch.cat([in_x, U[:, self.n :]], dim=1)
        K, root = U.new_tensor(diagonal).diag() + U.T @ U, self.rates[-len(diagonal) :].sqrt()
        return float(torch.linalg.eigvalsh(root[:, None] * K * root)[-1])

    @property
    def s(self) -> float:
        x_batch = 1 if self.regime.own_directions else self.batch
        return self.regime.noise * (self.x_rate / x_batch + self.y_rate / self.batch)

    @property
    def beta(self) -> float:
        return float(derived.bias_bound(self.regime.M, self.radius, self.n))

    @property
    def b(self) -> float:
        return self.x_rate * self.beta**2

    def bound(self, steps: int) -> Tensor:
        """The theorem's bound on the gap at step 0, 1, … `steps`, in its sharper form if β = 0."""
        t, mu_eta = torch.arange(steps + 1.0).double(), self.mu * min(self.x_rate, self.y_rate)
        terms = t, self.gap(self.start), self.theta, mu_eta, self.s
        return derived.gap_bound(*terms, self.b) if self.b else derived.unbiased_gap_bound(*terms)

    def solver(self, settings: Settings | None = None) -> Solver:
        """The shipped solver, holding the cuts as it would in the middle of a round."""
        settings = settings or Settings(
            self.regime.d,
            1,
            1.0,
            TOLERANCE,
            x_rate=self.x_rate,
            y_rate=self.y_rate,
            penalty=self.penalty,
        )
        x, y = self.start[: self.n], self.start[self.n :]
        solver = Solver(self, x, y, settings, seed=0)  # type: ignore[arg-type]
        solver.phi = torch.zeros_like(y)
        solver.cuts = [
            Cut(a[self.n :], float(m)) for a, m in zip(self.A, self.multipliers, strict=True)
        ]
        return solver

    def walk(self, start: Tensor, runs: int, steps: int, generator: torch.Generator) -> Tensor:
        """The iterates of `Solver.step`, start included: shape (runs, steps + 1, size)."""
        solver, points = self.solver(), []
        for _ in range(runs):
            solver.x.copy_(start[: self.n])
            solver.y = start[self.n :]
            points.append(start)
            for _ in range(steps):
                solver.step(self.draw(generator), generator)
                points.append(torch.cat([solver.x, solver.y]))
        return torch.stack(points).view(runs, steps + 1, -1)

    def _Q(self, w: Tensor) -> Tensor:
        return (1 + self.regime.M) * w + w @ self.steep.T @ self.steep

    def _weights(self, w: Tensor) -> Tensor:
        return (self.multipliers + self.penalty * (w @ self.A.T - TOLERANCE**0.5)).clamp(min=0)
