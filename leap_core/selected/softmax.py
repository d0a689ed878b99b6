"""A softmax over a row's candidate answers, whose loss is strongly convex in its few weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

FREE = -math.inf  # the floor of a weight that may take either sign
FAINT = 0.05  # the floor of a model's main score: with no signal it is unsure, but still ranks
_NEWTON_STEPS = 50
_TOUCHING = 1e-9
_SETTLED = 1e-14  # the fall in the loss that one more step would bring


@dataclass(frozen=True)
class Cases:
    """Solved rows, as a head sees them."""

    features: Tensor  # (rows, candidates, weights)
    present: Tensor  # (rows, candidates); False where a row has fewer candidates than others
    truths: Tensor  # the position of each row's right candidate
    importance: Tensor  # of each row; about 1 on average

    @classmethod
    def of(
        cls, features: Sequence[Tensor], truths: Sequence[int], importance: Sequence[float]
    ) -> "Cases":
        padded = pad_sequence(list(features), batch_first=True).double()
        counts = torch.tensor([len(own) for own in features], device=padded.device)
        present = torch.arange(padded.shape[1], device=padded.device) < counts[:, None]
        return cls(padded, present, counts.new_tensor(truths), padded.new_tensor(importance))

    def __len__(self) -> int:
        return len(self.truths)

    def take(self, rows: Sequence[int]) -> "Cases":
        at = self.truths.new_tensor(rows)
        return Cases(self.features[at], self.present[at], self.truths[at], self.importance[at])

    def logprobs(self, y: Tensor) -> Tensor:
        return (self.features @ y).masked_fill(~self.present, -torch.inf).log_softmax(dim=1)

    def losses(self, y: Tensor) -> Tensor:
        """The negative log-likelihood of each row's right candidate."""
        return -self.importance * self.logprobs(y).gather(1, self.truths[:, None])[:, 0]

    def derivatives(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient and the Hessian of the mean loss."""
        probabilities = self.logprobs(y).exp()[..., None]
        centred = self.features - (probabilities * self.features).sum(dim=1, keepdim=True)
        weighted = centred * self.importance[:, None, None] / len(self)
        right = weighted[torch.arange(len(self), device=y.device), self.truths]
        return -right.sum(dim=0), (probabilities * weighted).flatten(0, 1).T @ centred.flatten(0, 1)


@dataclass(frozen=True)
class Prior:
    """Where a head's weights start, and how low each may go.

    On few rows a weight can turn negative by chance. Evidence for an answer would then count
    against it, so such a weight has a floor.
    """

    start: Sequence[float]
    floor: Sequence[float]
    firmness: float = 1.0  # it counts as so many rows, and a weight that no row informs stays


def fit(cases: Cases, prior: Prior, tilt: Tensor | None = None) -> Tensor:
    """The y ≥ floor that minimises the mean loss + firmness · ‖y − start‖² / 2 rows − tilt · y."""
    start, floor = cases.features.new_tensor([prior.start, prior.floor])
    ridge = prior.firmness / len(cases)
    slope = torch.zeros_like(start) if tilt is None else tilt

    def objective(y: Tensor) -> float:
        return float(cases.losses(y).mean() + ridge * (y - start).square().sum() / 2 - slope @ y)

    y = start
    for _ in range(_NEWTON_STEPS):
        gradient, hessian = cases.derivatives(y)
        gradient += ridge * (y - start) - slope
        # A weight that presses on its floor takes no part in the step.
        free = (y > floor + _TOUCHING) | (gradient < 0)
        hessian = hessian * free * free[:, None]
        hessian.diagonal().add_(ridge)
        step = torch.linalg.solve(hessian, gradient * free)
        if float(step @ gradient) < _SETTLED:
            break
        # A whole Newton step overshoots where the softmax is saturated.
        before = objective(y)
        while objective((y - step).maximum(floor)) > before:
            step /= 2
        y = (y - step).maximum(floor)
    return y


def cross_fitted(cases: Cases, prior: Prior, folds: int = 5) -> Tensor:
    """Each row's log-probabilities under a head that was fitted without it."""
    logprobs = cases.logprobs(cases.features.new_tensor(prior.start))
    for fold in range(min(folds, len(cases)) if len(cases) > 1 else 0):
        others = [row for row in range(len(cases)) if row % folds != fold]
        logprobs[fold::folds] = cases.logprobs(fit(cases.take(others), prior))[fold::folds]
    return logprobs
