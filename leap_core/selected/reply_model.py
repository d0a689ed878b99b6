"""The model of the cloud's reply, and what follows from it: a reply's evidence and a call's value.

Let p be the local model's distribution over a row's labels, y the true label and r the reply.

    P(r | y) = k · [r = y] + (1 − k) · q(r),        q = softmax(κ · log p + b)

With probability k the cloud knows the answer. Otherwise it guesses, as an annotator does in MACE
(Hovy et al. 2013). Its guess follows p to the degree κ, because what misleads one model tends to
mislead the other, and it leans by b towards its favourite labels. So a reply that p already
expected counts for little. That is how the model allows for errors that cluster on similar rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit, softmax
from torch import Tensor

NO_REPLY = -1  # in place of a label's index, for a row that has no reply or an unreadable one
# The priors, each as (centre, scale) of Student's t with 3 degrees of freedom. They steady a fit to
# 40 replies, and their heavy tails still let it follow an unusual cloud.
_KNOWS_PRIOR = (1.0, 0.7)  # of k's log-odds: a cloud usually knows 55 to 85% of the rows
_FOLLOWS_PRIOR = (0.45, 0.2)  # of κ: between guessing blindly (0) and erring just as p does (1)
_BIAS_PRIOR = (0.0, 0.7)  # of each b: a label may well be guessed twice as often as another
_GUESSER_ODDS = 0.05  # the prior odds that k is 0, as with a wrong model or an unsuitable prompt
_USEFUL = 0.35  # a k at which replies begin to repay their calls
_DECISIVE_RATIO = 20.0  # of the likelihoods under that k and under 0
_FEWEST_REPLIES = 10  # since among many labels, a shortlist can make a few guesses right


@dataclass(frozen=True)
class Replies:
    """The data that a `ReplyModel` is fitted on. Each array has one entry for each reply."""

    logprobs: np.ndarray  # (replies, labels): log p, made without the row's own label or reply
    labels: np.ndarray  # the index of the label that was named, or `NO_REPLY`
    right: np.ndarray  # P(y = r): 0 or 1 for a labelled example, and otherwise p(r)
    weights: np.ndarray  # sample weights

    @classmethod
    def of(cls, logprobs: Tensor, labels: Tensor, right: Tensor, weights: Tensor) -> Self:
        """Copy the tensors to the CPU, where so small a fit is fastest."""
        arrays = [tensor.double().cpu().numpy() for tensor in (logprobs, right, weights)]
        return cls(arrays[0], labels.cpu().numpy(), *arrays[1:])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Concatenate some sets of replies."""
        arrays = [[getattr(part, field.name) for part in parts] for field in fields(cls)]
        return cls(*map(np.concatenate, arrays))

    def take(self, mask: np.ndarray) -> Self:
        """The subset that a boolean mask selects."""
        return type(self)(*(getattr(self, field.name)[mask] for field in fields(self)))


@dataclass(frozen=True)
class ReplyModel:
    """The parameters of P(r | y). The field names are keys in stored folders."""

    knows: float  # k
    follows: float  # κ
    bias: list[float]  # b, one for each label
    readable: float  # the share of replies that name any label

    @classmethod
    def fit(cls, replies: Replies) -> Self:
        """Find the maximum a posteriori parameters. Without replies, the priors decide."""
        named = replies.take(replies.labels != NO_REPLY)
        loss, parameters = _minimise(named, _KNOWS_PRIOR)
        guesser_loss, guesser_parameters = _minimise(named, (-math.inf, 0.0))  # k = 0
        if guesser_loss - math.log(_GUESSER_ODDS) < loss:
            parameters = guesser_parameters
        log_odds, follows, *bias = parameters.tolist()
        # One imagined readable reply keeps the share defined.
        readable = (named.weights.sum() + 1) / (replies.weights.sum() + 1)
        return cls(float(expit(log_odds)), follows, bias, float(readable))

    def guesses(self, logprobs: Tensor) -> Tensor:
        """q: what the cloud says when it does not know. Both have shape (rows, labels)."""
        return (self.follows * logprobs + logprobs.new_tensor(self.bias)).softmax(dim=1)

    def predictions(self, logprobs: Tensor) -> Tensor:
        """P(r): how likely a readable reply is to name each label. Both are (rows, labels)."""
        return self.knows * logprobs.exp() + (1 - self.knows) * self.guesses(logprobs)

    def evidence(self, logprobs: Tensor) -> Tensor:
        """The nats that a reply naming each label would add to that label, shape (rows, labels).

        It is the log-likelihood ratio log P(r | y = r) − log P(r | y ≠ r).
        """
        guesses = self.guesses(logprobs).clamp(min=torch.finfo(logprobs.dtype).eps)
        return torch.log1p(self.knows / ((1 - self.knows) * guesses))

    def call_values(self, logprobs: Tensor, class_weights: Tensor) -> Tensor:
        """The expected gain in accuracy from asking about each row, shape (rows,).

        This is the value of information (Howard 1966). A right answer y earns its class weight.
        A reply r changes the answer only if r then earns more than the present answer would.
        """
        earnings = class_weights * logprobs.softmax(dim=1)
        present = earnings.max(dim=1, keepdim=True)
        guessed = (1 - self.knows) * self.guesses(logprobs)
        gains = earnings * (self.knows + guessed) - present.values * guessed
        gains = gains.scatter(1, present.indices, 0).clamp(min=0)
        return self.readable * gains.sum(dim=1)

    def accuracy(self, logprobs: Tensor) -> float:
        """The share of these rows on which the cloud is expected to be right."""
        lucky = float((logprobs.softmax(dim=1) * self.guesses(logprobs)).sum(dim=1).mean())
        return self.readable * (self.knows + (1 - self.knows) * lucky)

    @property
    def highest_value(self) -> float:
        """No call gains more than this: the cloud knows, and the row would have been wrong."""
        return self.readable * self.knows * (1 - 1 / len(self.bias))


def is_cloud_tested(right: int, wrong: int, label_count: int) -> bool:
    """Whether so many right and wrong replies tell a useful cloud from one that guesses.

    This is the sequential probability ratio test (Wald 1945). With few labels a guess is often
    right, so it takes more replies.
    """
    log_ratio = right * math.log1p(_USEFUL * (label_count - 1)) + wrong * math.log1p(-_USEFUL)
    return right + wrong >= _FEWEST_REPLIES and abs(log_ratio) > math.log(_DECISIVE_RATIO)


def _minimise(replies: Replies, knows_prior: tuple[float, float]) -> tuple[float, np.ndarray]:
    """Return the least negative log-posterior, and the parameters at which it is reached."""
    label_count = replies.logprobs.shape[1]
    centres, scales = np.array([knows_prior, _FOLLOWS_PRIOR, *[_BIAS_PRIOR] * label_count]).T

    def loss(standardised: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _negative_log_likelihood(centres + scales * standardised, replies)
        penalty = 2 * np.log1p(standardised**2 / 3).sum()
        penalty_gradient = 4 * standardised / (3 + standardised**2)
        return value + penalty, scales * gradient + penalty_gradient

    result = minimize(loss, np.zeros_like(centres), jac=True, method="L-BFGS-B")
    return result.fun, centres + scales * result.x


def _negative_log_likelihood(parameters: np.ndarray, replies: Replies) -> tuple[float, np.ndarray]:
    """Return −Σ weight · log P(r), and its gradient in (the log-odds of k, κ, b)."""
    knows = expit(parameters[0])
    guesses = softmax(parameters[1] * replies.logprobs + parameters[2:], axis=1)
    named = np.arange(len(guesses)), replies.labels
    by_knowing = knows * replies.right
    likelihoods = by_knowing + (1 - knows) * guesses[named] + math.ulp(1.0)
    knew = by_knowing / likelihoods  # the posterior probability that the cloud knew

    guesses[named] -= 1
    logit_gradient = guesses * (replies.weights * (1 - knew))[:, None]
    knows_gradient = replies.weights @ (knows - knew)
    follows_gradient = (logit_gradient * replies.logprobs).sum()
    gradient = np.concatenate([[knows_gradient, follows_gradient], logit_gradient.sum(axis=0)])
    return -replies.weights @ np.log(likelihoods), gradient
