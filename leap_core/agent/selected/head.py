"""A softmax over a row's candidate answers, whose loss is strongly convex in its few weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

_NEWTON_STEPS = 50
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
        chances = self.logprobs(y).exp()[..., None]
        centred = self.features - (chances * self.features).sum(dim=1, keepdim=True)
        weighted = centred * self.importance[:, None, None] / len(self)
        right = weighted[torch.arange(len(self), device=y.device), self.truths]
        return -right.sum(dim=0), (chances * weighted).flatten(0, 1).T @ centred.flatten(0, 1)


def fit(cases: Cases, prior: Tensor, firmness: float = 1.0, tilt: Tensor | None = None) -> Tensor:
    """The y that minimises the mean loss + firmness · ‖y − prior‖² / 2 rows − tilt · y.

    The prior counts as much as `firmness` rows, so a weight that no row informs stays at it.
    """
    ridge = firmness / len(cases)
    slope = torch.zeros_like(prior) if tilt is None else tilt

    def objective(y: Tensor) -> float:
        return float(cases.losses(y).mean() + ridge * (y - prior).square().sum() / 2 - slope @ y)

    y = prior
    for _ in range(_NEWTON_STEPS):
        gradient, hessian = cases.derivatives(y)
        gradient += ridge * (y - prior) - slope
        hessian.diagonal().add_(ridge)
        step = torch.linalg.solve(hessian, gradient)
        if float(step @ gradient) < _SETTLED:
            break
        # A whole Newton step overshoots where the softmax is saturated.
        before = objective(y)
        while objective(y - step) > before:
            step /= 2
        y = y - step
    return y


def cross_fitted(cases: Cases, prior: Tensor, folds: int = 5) -> Tensor:
    """Each row's log-probabilities under a head that was fitted without it."""
    logprobs = cases.logprobs(prior)
    for fold in range(min(folds, len(cases)) if len(cases) > 1 else 0):
        others = [row for row in range(len(cases)) if row % folds != fold]
        logprobs[fold::folds] = cases.logprobs(fit(cases.take(others), prior))[fold::folds]
    return logprobs
