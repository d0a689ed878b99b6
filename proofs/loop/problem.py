"""A bilevel problem that meets Theorem A's assumptions, and a record of the solver's rounds.

F = (w − a)ᵀQ(w − a)/2 with eigenvalues from 1 to L, and g = ‖y − Jx‖²/2, so that e = Bw.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from leap_core.solver import Cut, Settings, Solver
from proofs import derived

Vector = np.ndarray


class Quadratic:
    """The `Problem` that the solver sees. Its own truth is in numpy, and shares no code with it."""

    radius = 0.5  # any radius is exact on a quadratic

    def __init__(self, Q: Vector, a: Vector, J: Vector) -> None:
        self.Q, self.a, self.n, self.B = Q, a, J.shape[1], np.hstack([-J, np.eye(len(J))])
        self.L, self.beta = np.linalg.eigvalsh(Q)[-1], np.linalg.norm(self.B, 2) ** 2
        self.best_pull = np.linalg.solve(self.B @ np.linalg.solve(Q, self.B.T), self.B @ a)
        self.solution = self.lagrangian_minimiser(self.best_pull)
        self._Q, self._a, self._J = map(torch.tensor, (Q, a, J))

    @classmethod
    def random(cls, n: int, m: int, L: float, slope: float, rng: torch.Generator) -> "Quadratic":
        draws = torch.randn(n + m + 1 + m, n + m, generator=rng, dtype=torch.float64).numpy()
        axes, J = np.linalg.qr(draws[: n + m]).Q, draws[-m:, :n]
        Q = axes * np.linspace(1, L, n + m) @ axes.T
        return cls(Q, draws[n + m], slope * J / np.linalg.norm(J, 2))

    def F(self, w: Vector) -> float:
        return float((w - self.a) @ self.Q @ (w - self.a) / 2)

    def lagrangian_minimiser(self, s: Vector) -> Vector:
        return self.a - np.linalg.solve(self.Q, s @ self.B)

    def q(self, s: Vector) -> float:
        w = self.lagrangian_minimiser(s)
        return self.F(w) + float(s @ self.B @ w)

    def Phi(self, w: Vector, U: Vector, held: Vector, penalty: float) -> float:
        weights = np.maximum(0, held + penalty * U @ self.B @ w)
        return self.F(w) + float(weights @ weights - held @ held) / (2 * penalty)

    def least_Phi(self, U: Vector, held: Vector, penalty: float) -> float:
        """By trying every set of active cuts."""
        values = []
        for active in product((0, 1), repeat=len(U)):
            A = np.array(active)[:, None] * U @ self.B
            w = np.linalg.solve(self.Q + penalty * A.T @ A, self.Q @ self.a - held @ A)
            values.append(self.Phi(w, U, held, penalty))
        return min(values)

    def begin_round(self, x: Tensor, generator: torch.Generator) -> None:
        self.anchor = x

    def lower_solve(self, y0: Tensor, tilt: Tensor | None) -> Tensor:
        return self._J @ self.anchor + (0 if tilt is None else tilt)

    def draw(self, generator: torch.Generator) -> None:
        return None

    def paired_losses(
        self, batch: None, x: Tensor, offsets: Tensor, y: Tensor, cuts: Sequence[Cut]
    ) -> Tensor:
        points = torch.stack([x + offsets, x - offsets], dim=1)
        away = torch.cat([points, y.expand(len(offsets), 2, -1)], dim=-1) - self._a
        return torch.stack([(away @ self._Q * away).sum(-1) / 2, *self._terms(points, cuts)])

    def cut_drift(self, batch: None, x: Tensor, cuts: Sequence[Cut]) -> Tensor:
        now, then = torch.stack(self._terms(torch.stack([x, self.anchor]), cuts)).T
        return now - then

    def upper_gradient(self, batch: None, x: Tensor, y: Tensor) -> Tensor:
        return self._Q[self.n :] @ (torch.cat([x, y]) - self._a)

    def _terms(self, points: Tensor, cuts: Sequence[Cut]) -> list[Tensor]:
        phi = points @ self._J.T
        return [cut.term(lambda y: (y - phi).square().sum(-1) / 2) for cut in cuts]


@dataclass(frozen=True)
class State:
    """The solver at one moment, in the theorem's terms."""

    problem: Quadratic
    w: Vector
    U: Vector  # the normals, in rows
    multipliers: Vector

    @classmethod
    def of(cls, solver: Any) -> "State":
        U = np.array([cut.normal.numpy() for cut in solver.cuts]).reshape(-1, len(solver.y))
        held = np.array([cut.multiplier for cut in solver.cuts])
        return cls(solver.problem, torch.cat([solver.x, solver.y]).numpy(), U, held)

    @property
    def s(self) -> Vector:
        return self.multipliers @ self.U

    @property
    def e(self) -> Vector:
        return self.problem.B @ self.w

    @property
    def dual_gap(self) -> float:
        """Δ."""
        return self.problem.F(self.problem.solution) - self.problem.q(self.s)

    @property
    def lag(self) -> float:
        """E."""
        return self.problem.F(self.w) + float(self.s @ self.e) - self.problem.q(self.s)

    @property
    def V(self) -> float:
        return float(derived.potential(self.dual_gap, self.lag))

    @property
    def distance(self) -> float:
        return float(np.linalg.norm(self.w - self.problem.solution))


@dataclass(frozen=True)
class Loop:
    """The theorem's constants and settings, for a problem, a cap p and a penalty ρ."""

    problem: Quadratic
    cap: int
    penalty: float
    d: int = 2

    @property
    def sigma(self) -> float:
        return min(2 / 3, derived.dual_rate(self.problem.L, self.penalty, self.problem.beta))

    @property
    def c(self) -> float:
        return derived.round_smoothness(self.problem.L, self.penalty, self.cap, self.problem.beta)

    @property
    def rate(self) -> float:
        return self.d / ((self.problem.n + self.d - 1) * self.c)

    @property
    def steps(self) -> int:
        """The k that the theorem asks for."""
        return math.ceil(-math.log(derived.share_to_keep(self.sigma, self.c)) / self.rate)

    def solver(self, steps: int, w: Vector, seed: int) -> "Watched":
        rates: dict[str, Any] = {"x_rate": self.rate, "y_rate": self.rate, "penalty": self.penalty}
        settings = Settings(self.d, steps, tilt=1.0, tolerance=0.0, max_cuts=self.cap, **rates)
        x, y = torch.tensor(w).split([self.problem.n, len(self.problem.B)])
        return Watched(self.problem, x, y, settings, seed)


@dataclass(frozen=True)
class Seen:
    """One round: before its cuts are revised, after that, and after its steps and its ascent."""

    before: State
    opened: State
    closed: State
    cut_values: list[float]  # as the solver measured them at the close
    dropped: int  # cuts that were idle


class Watched(Solver):
    """The shipped solver. It only notes its state at the first step of a round."""

    def step(self, batch: Any, generator: torch.Generator) -> None:
        if self.steps % self.settings.steps == 0:
            self.opened = State.of(self)
        super().step(batch, generator)

    def watch(self, rounds: int) -> Iterator[Seen]:
        for _ in range(rounds):
            before, idle = State.of(self), sum(cut.idle_rounds >= 2 for cut in self.cuts)
            values = self.run_round().cut_values
            yield Seen(before, self.opened, State.of(self), values, idle)
