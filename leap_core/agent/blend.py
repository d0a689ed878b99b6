"""How the adapter's opinion is weighed against the cloud's answer.

A trained adapter can lose what the cloud knew, so it starts with no say. Its say is fitted on rows
that it never trained on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from leap_core.agent.adapter import Opinion
from leap_core.tasks.metrics import overall, score
from leap_core.tasks.task import Row, Task

_RIDGE = 1e-3  # keeps the weights finite when one side is always right


@dataclass(frozen=True)
class Blend:
    """The default passes the cloud's answer through.

    An option of a choice scores adapter · (its log-probability) + cloud · (the cloud chose it),
    plus its `bias` if there is any.
    A written answer replaces the cloud's when its log-probability reaches `threshold`.
    """

    adapter: float = 0.0
    cloud: float = 1.0
    threshold: float | None = None
    bias: Sequence[float] = ()

    def stored(self) -> dict[str, Any]:
        return {
            "adapter": self.adapter,
            "cloud": self.cloud,
            "threshold": self.threshold,
            "bias": list(self.bias),
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Blend":
        return cls(stored["adapter"], stored["cloud"], stored["threshold"], stored["bias"])

    def answer(self, task: Task, row: Row, read: str | None, opinion: Opinion | None) -> str | None:
        if opinion is None or self.adapter == 0 or opinion.answer is None:
            return read
        if task.kind != "choice":
            sure = self.threshold is None or opinion.logprobs[0] >= self.threshold
            return opinion.answer if sure or read is None else read
        return task.options(row)[int(self._scores(task, row, read, opinion).argmax())]

    def chance(self, task: Task, row: Row, read: str | None, opinion: Opinion) -> float:
        """The probability of the option that `answer` chooses."""
        scores = self._scores(task, row, read, opinion)
        return float(np.exp(scores.max() - logsumexp(scores)))

    def _scores(self, task: Task, row: Row, read: str | None, opinion: Opinion) -> np.ndarray:
        return _features(task, row, read, opinion) @ [self.adapter, self.cloud] + (self.bias or 0)


def fit_blend(
    task: Task, rows: Sequence[Row], reads: Sequence[str | None], opinions: Sequence[Opinion]
) -> Blend:
    cases = list(zip(rows, reads, opinions, strict=True))
    if task.kind == "choice":
        features = np.stack([_features(task, *case) for case in cases])
        truths = [task.options(row).index(row.answer) for row in rows]
        if task.metric != "macro_f1":
            return _fit_weights(features, truths)
        # A rare label is worth naming before it is the likelier, and training saw more of it.
        blend = _fit_weights(features, truths, offsets=True)
        return replace(blend, bias=fit_bias(task, rows, features @ [blend.adapter, blend.cloud]))
    thresholds = np.quantile([o.logprobs[0] for o in opinions], np.arange(1, 10) / 10).tolist()
    blends = [Blend(), *(Blend(1.0, 1.0, threshold) for threshold in [None, *thresholds])]
    return max(blends, key=lambda b: sum(score(task, c[0], b.answer(task, *c)) for c in cases))


def fit_bias(task: Task, rows: Sequence[Row], scores: np.ndarray) -> list[float]:
    """What to add to each option's score, one option at a time, for the best main metric."""

    def merit(bias: np.ndarray) -> float:
        chosen = zip(rows, (scores + bias).argmax(axis=1), strict=True)
        return overall(task, rows, [task.options(row)[position] for row, position in chosen])

    bias = np.zeros(scores.shape[1])
    for option, unit in list(enumerate(np.eye(len(bias))))[1:]:
        flips = np.unique(np.delete(scores + bias, option, axis=1).max(axis=1) - scores[:, option])
        shifts = np.r_[flips[0] - 1, (flips[1:] + flips[:-1]) / 2, flips[-1] + 1]
        merits = np.array([merit(bias + shift * unit) for shift in shifts])
        best = shifts[merits == merits.max()]
        bias[option] = best[len(best) // 2]
    return bias.tolist()


def _features(task: Task, row: Row, read: str | None, opinion: Opinion) -> np.ndarray:
    return np.column_stack([opinion.logprobs, [option == read for option in task.options(row)]])


def _fit_weights(features: np.ndarray, truths: list[int], offsets: bool = False) -> Blend:
    """Maximum likelihood, with both weights at 0 or more.

    `offsets` frees each option's level, so that neither weight is spent on it.
    """
    free = features.shape[1] if offsets else 0

    def loss(weights: np.ndarray) -> float:
        scores = features @ weights[:2] + (weights[2:] if offsets else 0)
        surprise = logsumexp(scores, axis=1) - scores[np.arange(len(truths)), truths]
        return surprise.mean() + _RIDGE * weights @ weights

    found = minimize(loss, [1.0] * 2 + [0.0] * free, bounds=[(0, None)] * 2 + [(None, None)] * free)
    adapter, cloud = found.x[:2].round(4).tolist()
    # With no say for either, the adapter still answers where the cloud's reply is unreadable.
    return Blend(max(adapter, 1e-4), cloud)
