"""How the adapter's opinion is weighed against the cloud's answer.

A trained adapter can lose what the cloud knew, so it starts with no say. Its say is fitted on rows
that it never trained on.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from leap_core.agent.adapter import Opinion
from leap_core.tasks.metrics import score
from leap_core.tasks.task import Row, Task

_RIDGE = 1e-3  # keeps the weights finite when one side is always right


@dataclass(frozen=True)
class Blend:
    """The default passes the cloud's answer through.

    An option of a choice scores adapter · (its log-probability) + cloud · (the cloud chose it).
    A written answer replaces the cloud's when its log-probability reaches `threshold`.
    """

    adapter: float = 0.0
    cloud: float = 1.0
    threshold: float | None = None

    def answer(self, task: Task, row: Row, read: str | None, opinion: Opinion | None) -> str | None:
        if opinion is None or self.adapter == 0 or opinion.answer is None:
            return read
        if task.kind != "choice":
            sure = self.threshold is None or opinion.logprobs[0] >= self.threshold
            return opinion.answer if sure or read is None else read
        scores = _features(task, row, read, opinion) @ [self.adapter, self.cloud]
        return task.options(row)[int(scores.argmax())]


def fit_blend(
    task: Task, rows: Sequence[Row], reads: Sequence[str | None], opinions: Sequence[Opinion]
) -> Blend:
    cases = list(zip(rows, reads, opinions, strict=True))
    if task.kind == "choice":
        features = np.stack([_features(task, *case) for case in cases])
        return _fit_weights(features, [task.options(row).index(row.answer) for row in rows])
    thresholds = np.quantile([o.logprobs[0] for o in opinions], np.arange(1, 10) / 10).tolist()
    blends = [Blend(), *(Blend(1.0, 1.0, threshold) for threshold in [None, *thresholds])]
    return max(blends, key=lambda b: sum(score(task, c[0], b.answer(task, *c)) for c in cases))


def _features(task: Task, row: Row, read: str | None, opinion: Opinion) -> np.ndarray:
    return np.column_stack([opinion.logprobs, [option == read for option in task.options(row)]])


def _fit_weights(features: np.ndarray, truths: list[int]) -> Blend:
    """Maximum likelihood, with both weights at 0 or more."""

    def loss(weights: np.ndarray) -> float:
        scores = features @ weights
        surprise = logsumexp(scores, axis=1) - scores[np.arange(len(truths)), truths]
        return surprise.mean() + _RIDGE * weights @ weights

    adapter, cloud = minimize(loss, [1.0, 1.0], bounds=[(0, None)] * 2).x.round(4).tolist()
    # With no say for either, the adapter still answers where the cloud's reply is unreadable.
    return Blend(max(adapter, 1e-4), cloud)
