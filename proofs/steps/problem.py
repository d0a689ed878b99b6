"""Step losses whose Gaussian smoothing h is known exactly, and the shipped solver on them."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.special import ndtr

from leap_core.solver import Cut, Settings, Solver


class StepLoss:
    """The `Problem` methods that `Solver.step` calls when only x is trained, at radius 1."""

    radius = 1.0
    n: int
    rows: int
    pairs = differing = 0

    def losses(self, rows: Tensor, points: Tensor) -> Tensor:
        """Of row i at points[i], for points of shape (..., rows, n)."""
        raise NotImplementedError

    def smoothed(self, x: Tensor) -> Tensor:
        """h, at x of shape (..., n)."""
        raise NotImplementedError

    def gradient(self, x: Tensor) -> Tensor:
        x = x.detach().requires_grad_()
        return torch.autograd.grad(self.smoothed(x).sum(), x)[0]

    def paired_losses(
        self, batch: Tensor, x: Tensor, offsets: Tensor, y: Tensor, cuts: Sequence[Cut]
    ) -> Tensor:
        both = self.losses(batch, torch.stack([x + offsets, x - offsets]))
        self.pairs += len(batch)
        self.differing += int((both[0] != both[1]).sum())
        return both.T[None]

    def walk(
        self, rate: float, pairs: int, runs: int, steps: int, generator: torch.Generator
    ) -> tuple[Tensor, float]:
        """The iterates of `Solver.step` from 0, of shape (runs, steps + 1, n), and the mean q."""
        settings = Settings(pairs, 1, 1.0, gaussian=True, x_rate=rate, train_y=False)
        problem: Any = self
        zero = torch.zeros(self.n, dtype=torch.float64)
        solver, points = Solver(problem, zero, zero, settings, seed=0), []
        self.pairs = self.differing = 0
        for _ in range(runs):
            points.append(solver.x.zero_().clone())
            for _ in range(steps):
                solver.step(torch.randint(self.rows, (pairs,), generator=generator), generator)
                points.append(solver.x.clone())
        return torch.stack(points).view(runs, steps + 1, -1), self.differing / self.pairs


class HalfSpaces(StepLoss):
    """Row i is wrong where aᵢ·x > bᵢ. The aᵢ lean towards e₁, so that h is steep at 0."""

    def __init__(self, n: int, generator: torch.Generator, rows: int = 8) -> None:
        draws = torch.randn(rows, n + 1, generator=generator, dtype=torch.float64)
        leaning = draws[:, 1:] / math.sqrt(n) + 4 * torch.eye(1, n)
        self.a, self.b = torch.nn.functional.normalize(leaning, dim=1), draws[:, 0] / 4
        self.n, self.rows = n, rows

    def losses(self, rows: Tensor, points: Tensor) -> Tensor:
        return ((points * self.a[rows]).sum(-1) > self.b[rows]).double()

    def smoothed(self, x: Tensor) -> Tensor:
        return ndtr(x @ self.a.T - self.b).mean(-1)


class Cells(StepLoss):
    """A table of each row's loss in each cell of a grid, as rounding the numbers of x gives."""

    def __init__(self, table: Tensor, edges: Sequence[Tensor]) -> None:
        """`table` has an axis for the rows and one for each number of x, which `edges` divide."""
        self.table, self.edges = table.double(), [each.double() for each in edges]
        self.n, self.rows = len(edges), len(table)

    def losses(self, rows: Tensor, points: Tensor) -> Tensor:
        cells = ((points[..., i, None] > edges).sum(-1) for i, edges in enumerate(self.edges))
        return self.table[rows, *cells]

    def smoothed(self, x: Tensor) -> Tensor:
        flat = x.reshape(-1, self.n)
        mean = self.table.mean(0).expand(len(flat), *self.table.shape[1:])
        for i, edges in enumerate(self.edges):
            below = ndtr(edges - flat[:, i, None])
            probabilities = torch.cat([0 * below[:, :1], below, 0 * below[:, :1] + 1], dim=1).diff()
            mean = torch.einsum("pc,pc...->p...", probabilities, mean)
        return mean.view(x.shape[:-1])
