"""How far a language model is trusted: against the cloud's answer, and in place of a call.

A trained adapter can lose what the cloud knew, so it starts with no say. Its say is fitted on rows
that it never trained on, and so is the router's guess at which rows are worth a call.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import lsq_linear, minimize
from scipy.special import logsumexp

from leap_core.metrics import overall, score
from leap_core.sandwich import Opinion, Sandwich, Trace
from leap_core.task import Row, Task

_RIDGE = 1e-3  # keeps the weights finite when one side is always right
# With no rows to learn from, the router sends what the edge model doubts most.
_ROUTER_PRIOR = (0.0, 0.25, 0.0)
_ROUTER_RIDGE = (1e-3, 1.0, 10.0)  # how firmly each weight is held to the prior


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
    bias: tuple[float, ...] = ()

    def verdict(self, task: Task, trace: Trace) -> tuple[str | None, float | None]:
        """The answer, and its probability if the adapter gives one."""
        opinion, read = trace.weighed, trace.read
        if opinion is None or self.adapter == 0 or opinion.answer is None:
            return read, None
        if task.kind != "choice":
            sure = self.threshold is None or float(opinion.logprobs[0]) >= self.threshold
            is_ours = sure or read in (None, opinion.answer)
            return (opinion.answer, opinion.confidence) if is_ours else (read, None)
        scores = _features(trace) @ [self.adapter, self.cloud] + (self.bias or 0)
        return opinion.answers[int(scores.argmax())], math.exp(scores.max() - logsumexp(scores))


ALONE = Blend(adapter=1.0, cloud=0.0)


def fit_blend(task: Task, rows: Sequence[Row], traces: Sequence[Trace]) -> Blend:
    """`traces` are those of `rows`, from an adapter that had some say."""
    if task.kind == "choice":
        features = np.stack(list(map(_features, traces)))
        truths = [task.options(row).index(row.answer) for row in rows]
        if task.metric != "macro_f1":
            return _fit_weights(features, truths)
        # A rare label is worth naming before it is the likelier, and training saw more of it.
        blend = _fit_weights(features, truths, offsets=True)
        return replace(blend, bias=fit_bias(task, rows, features @ [blend.adapter, blend.cloud]))

    def merit(blend: Blend) -> float:
        pairs = zip(rows, traces, strict=True)
        return sum(score(task, row, blend.verdict(task, trace)[0]) for row, trace in pairs)

    logprobs = [float(trace.weighed.logprobs[0]) for trace in traces if trace.weighed]
    thresholds = np.quantile(logprobs, np.arange(1, 10) / 10).tolist()
    return max([Blend(), *(Blend(1.0, 1.0, each) for each in [None, *thresholds])], key=merit)


def fit_bias(task: Task, rows: Sequence[Row], scores: np.ndarray) -> tuple[float, ...]:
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
    return tuple(bias.tolist())


def _features(trace: Trace) -> np.ndarray:
    assert trace.weighed
    chosen = [option == trace.read for option in trace.weighed.answers]
    return np.column_stack([trace.weighed.logprobs.numpy(), chosen])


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


@dataclass(frozen=True)
class Router:
    """A linear guess at how much better the cloud would answer a row."""

    # Of 1, the edge model's doubt, the row's log length, and any `signs` that it was fitted with.
    weights: tuple[float, ...] = _ROUTER_PRIOR

    def needs(self, traces: Sequence[Trace], *signs: Sequence[bool]) -> np.ndarray:
        return _doubts(traces, signs) @ np.array(self.weights)


def fit_router(traces: Sequence[Trace], gains: Sequence[float], *signs: Sequence[bool]) -> Router:
    """`gains` are the cloud's scores less the edge model's, on rows that neither was trained on."""
    prior, ridge = _ROUTER_PRIOR + (0.0,) * len(signs), _ROUTER_RIDGE + (1.0,) * len(signs)
    held = np.diag(np.sqrt(ridge))
    floor = [-np.inf, 0.0, -np.inf] + [0.0] * len(signs)  # doubt never counts against a call
    features, targets = np.vstack([_doubts(traces, signs), held]), [*gains, *held @ prior]
    return Router(tuple(lsq_linear(features, targets, (floor, np.inf), "bvls").x.tolist()))


def _doubts(traces: Sequence[Trace], signs: Sequence[Sequence[bool]]) -> np.ndarray:
    doubts = [1 - trace.weighed.confidence if trace.weighed else 1.0 for trace in traces]
    lengths = [math.log(1 + sum(map(len, trace.row.fields.values()))) for trace in traces]
    return np.column_stack([np.ones(len(traces)), doubts, lengths, *signs])


@dataclass(frozen=True)
class ModelEdge:
    """The edge of written hints: a sandwich of its own, whose adapter never had a cloud."""

    alone: Sandwich
    router: Router

    def look(self, rows: Sequence[Row]) -> list[Opinion]:
        return self.opinions(self.alone.run(rows))

    def opinions(self, traces: Sequence[Trace]) -> list[Opinion]:
        """From what `alone` made of the rows."""
        return [
            Opinion(trace.answer, trace.confidence, need=need, shortened=trace.shortened)
            for trace, need in zip(traces, self.router.needs(traces).tolist(), strict=True)
        ]
