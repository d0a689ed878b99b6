"""Multinomial logistic regression over each row's candidate answers (a conditional logit model).

Every candidate has a few features, and one weight vector y, shared by all candidates, turns them
into logits. With an L2 prior the loss is strongly convex in y, so Newton's method finds the one
minimum. Both the edge and the adapter's head are such models.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

FREE = -math.inf  # the lower bound of a weight that may take either sign
# The lower bound of the weight of a model's main feature. On rows with no signal the model is then
# unsure, but still ranks the candidates by that feature.
MIN_MAIN_WEIGHT = 0.05
_MAX_NEWTON_STEPS = 50  # a safeguard; convergence is quadratic
_BOUND_TOLERANCE = 1e-9  # a weight this near its bound is on it
_CONVERGED = 1e-14  # the squared Newton decrement at which float64 can gain no more


@dataclass(frozen=True)
class Cases:
    """A training set: for each row, its candidates' features and which candidate is correct."""

    features: Tensor  # (rows, candidates, weights), padded with zeros
    present: Tensor  # (rows, candidates); False for the padding
    # The index of the correct candidate, shape (rows,). Or soft labels, shape (rows, candidates).
    truths: Tensor
    importance: Tensor  # (rows,); sample weights, about 1 on average

    @classmethod
    def of(
        cls, features: Sequence[Tensor], truths: Sequence[int], importance: Sequence[float]
    ) -> "Cases":
        """Pad and stack each row's features, of shape (its own number of candidates, weights)."""
        padded = pad_sequence(list(features), batch_first=True).double()
        counts = torch.tensor([len(candidates) for candidates in features], device=padded.device)
        present = torch.arange(padded.shape[1], device=padded.device) < counts[:, None]
        return cls(padded, present, counts.new_tensor(truths), padded.new_tensor(importance))

    @classmethod
    def stacked(cls, features: Tensor, truths: Tensor, importance: Tensor) -> "Cases":
        """For rows that all have the same number of candidates."""
        present = torch.ones_like(features[..., 0], dtype=torch.bool)
        return cls(features.double(), present, truths, importance.double())

    def __len__(self) -> int:
        return len(self.truths)

    def take(self, rows: Sequence[int]) -> "Cases":
        """The subset with the rows at those indices."""
        index = self.truths.new_tensor(rows, dtype=torch.long)
        return Cases(
            self.features[index], self.present[index], self.truths[index], self.importance[index]
        )

    def logprobs(self, y: Tensor) -> Tensor:
        """Each candidate's log-probability under the weights y, with shape (rows, candidates)."""
        logits = self.features @ y
        return logits.masked_fill(~self.present, -torch.inf).log_softmax(dim=1)

    def losses(self, y: Tensor) -> Tensor:
        """Each row's cross-entropy times its sample weight, with shape (rows,)."""
        return self.losses_of(self.logprobs(y))

    def losses_of(self, logprobs: Tensor) -> Tensor:
        """The same for any log-probabilities, of shape (rows, candidates)."""
        return -self.importance * self._at_truths(logprobs[..., None])[:, 0]

    def derivatives(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient and the Hessian of the mean loss, in closed form.

        For one row, the gradient is the expected features under the softmax minus the correct
        candidate's, and the Hessian is the features' covariance under the softmax.
        """
        probabilities = self.logprobs(y).exp()[..., None]
        expected = (probabilities * self.features).sum(dim=1, keepdim=True)
        centred = self.features - expected
        weighted = centred * self.importance[:, None, None] / len(self)
        gradient = -self._at_truths(weighted).sum(dim=0)
        hessian = (probabilities * weighted).flatten(0, 1).T @ centred.flatten(0, 1)
        return gradient, hessian

    def _at_truths(self, values: Tensor) -> Tensor:
        """Reduce (rows, candidates, columns) to the correct candidates' values, (rows, columns)."""
        if self.truths.dim() == 2:
            return (self.truths[:, None].to(values) @ values)[:, 0]
        return values[torch.arange(len(self), device=values.device), self.truths]


@dataclass(frozen=True)
class Prior:
    """A Gaussian prior on the weights, truncated below.

    On few rows a weight can turn negative by chance. Evidence for an answer would then count
    against it, so such a weight has a lower bound.
    """

    start: Sequence[float]  # the mean, at which a weight stays if no row informs it
    floor: Sequence[float]  # each weight's lower bound
    precision: float = 1.0  # the L2 penalty, against the sum of the rows' losses


def fit(cases: Cases, prior: Prior, tilt: Tensor | None = None) -> Tensor:
    """Fit the weights by the projected Newton method (Bertsekas 1982), and return them.

    It minimises  mean loss + precision · ‖y − start‖² / (2 · rows) − tilt · y  over y ≥ floor.
    `tilt` is the linear term that ZoCP adds to the lower problem, and is zero by default.
    """
    start = cases.features.new_tensor(prior.start)
    floor = cases.features.new_tensor(prior.floor)
    ridge = prior.precision / len(cases)
    linear_term = torch.zeros_like(start) if tilt is None else tilt

    def objective(y: Tensor) -> float:
        penalty = ridge * (y - start).square().sum() / 2
        return float(cases.losses(y).mean() + penalty - linear_term @ y)

    y = start
    for _ in range(_MAX_NEWTON_STEPS):
        gradient, hessian = cases.derivatives(y)
        gradient += ridge * (y - start) - linear_term
        # A weight on its bound, which the gradient would push below it, takes no part in the step.
        is_free = (y > floor + _BOUND_TOLERANCE) | (gradient < 0)
        hessian = hessian * is_free * is_free[:, None]
        hessian.diagonal().add_(ridge)
        step = torch.linalg.solve(hessian, gradient * is_free)
        if float(step @ gradient) < _CONVERGED:
            break
        # Backtrack, because a whole Newton step overshoots where the softmax is saturated.
        current_value = objective(y)
        while objective((y - step).maximum(floor)) > current_value:
            step /= 2
        y = (y - step).maximum(floor)
    return y


def cross_fitted(cases: Cases, prior: Prior, folds: int = 5) -> Tensor:
    """Out-of-fold log-probabilities, shape (rows, candidates). Row i is in fold i % `folds`."""
    logprobs = cases.logprobs(cases.features.new_tensor(prior.start))
    if len(cases) < 2:
        return logprobs  # with no other row to fit on, the prior's mean predicts
    for fold in range(min(folds, len(cases))):
        training_rows = [row for row in range(len(cases)) if row % folds != fold]
        y = fit(cases.take(training_rows), prior)
        logprobs[fold::folds] = cases.logprobs(y)[fold::folds]
    return logprobs
