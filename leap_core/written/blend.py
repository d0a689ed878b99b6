"""Combine the language adapter's prediction with the cloud's answer (stacking).

A fine-tuned adapter can override answers that the cloud had right. So it starts with the weight 0,
and its weight is fitted on validation rows, which it was never trained on.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from leap_core.metrics import overall, score
from leap_core.sandwich import Trace
from leap_core.task import Row, Task

_RIDGE = 1e-3  # an L2 penalty, which keeps the weights finite when one side is always right
_LEAST_ADAPTER_WEIGHT = 1e-4  # above 0, so that the adapter answers where a reply is unreadable


@dataclass(frozen=True)
class Blend:
    """The weights of the adapter and of the cloud. The default passes the cloud's answer on.

    In a choice, each option gets the logit

        adapter · (the adapter's log-probability of it) + cloud · (1 if the cloud chose it) + bias.

    For free text, the adapter's answer replaces the cloud's if its log-probability reaches
    `threshold`, or always if that is None.
    """

    adapter: float = 0.0
    cloud: float = 1.0
    threshold: float | None = None
    bias: tuple[float, ...] = ()  # one for each option, or none

    def verdict(self, task: Task, trace: Trace) -> tuple[str | None, float | None]:
        """Return the final answer and its probability, which is None if only the cloud gave it."""
        prediction = trace.adapter_opinion
        cloud_answer = trace.read
        if prediction is None or self.adapter == 0 or prediction.answer is None:
            return cloud_answer, None
        if task.kind != "choice":
            is_confident = self.threshold is None or float(prediction.logprobs[0]) >= self.threshold
            if is_confident or cloud_answer in (None, prediction.answer):
                return prediction.answer, prediction.confidence
            return cloud_answer, None
        logits = _option_features(trace) @ [self.adapter, self.cloud] + (self.bias or 0)
        probability = math.exp(logits.max() - logsumexp(logits))
        return prediction.answers[int(logits.argmax())], probability


ALONE = Blend(adapter=1.0, cloud=0.0)  # the adapter answers, and the cloud's answer is ignored


def fit_blend(task: Task, rows: Sequence[Row], traces: Sequence[Trace]) -> Blend:
    """Fit a blend on labelled rows, whose traces hold the cloud's and the adapter's predictions."""
    if task.kind != "choice":
        return _fit_threshold(task, rows, traces)
    features = np.stack([_option_features(trace) for trace in traces])
    true_indices = [task.options(row).index(row.answer) for row in rows]
    if task.metric != "macro_f1":
        return _fit_weights(features, true_indices)
    # Macro-F1 pays for naming a rare label before it is the likeliest, so biases are tuned for it.
    blend = _fit_weights(features, true_indices, with_intercepts=True)
    logits = features @ [blend.adapter, blend.cloud]
    return replace(blend, bias=fit_bias(task, rows, logits))


def fit_bias(task: Task, rows: Sequence[Row], logits: np.ndarray) -> tuple[float, ...]:
    """Find a bias for each option that maximises the task's metric, by one coordinate ascent pass.

    `logits` has shape (rows, options). The first option's bias stays 0.
    """

    def metric(bias: np.ndarray) -> float:
        chosen = (logits + bias).argmax(axis=1)
        answers = [task.options(row)[index] for row, index in zip(rows, chosen, strict=True)]
        return overall(task, rows, answers)

    option_count = logits.shape[1]
    bias = np.zeros(option_count)
    unit_vectors = np.eye(option_count)
    for option in range(1, option_count):
        # The metric changes only at a bias where some row switches to this option.
        best_other_logits = np.delete(logits + bias, option, axis=1).max(axis=1)
        switches = np.unique(best_other_logits - logits[:, option])
        midpoints = (switches[1:] + switches[:-1]) / 2
        candidates = np.r_[switches[0] - 1, midpoints, switches[-1] + 1]
        metrics = np.array([metric(bias + shift * unit_vectors[option]) for shift in candidates])
        tied_best = candidates[metrics == metrics.max()]
        bias[option] = tied_best[len(tied_best) // 2]
    return tuple(bias.tolist())


def _fit_threshold(task: Task, rows: Sequence[Row], traces: Sequence[Trace]) -> Blend:
    """For free text: the best of the cloud alone, the adapter alone, and a switch at each decile.

    The deciles are those of the adapter's log-probabilities. A tie goes to the cloud alone.
    """

    def total_score(blend: Blend) -> float:
        answers = [blend.verdict(task, trace)[0] for trace in traces]
        return sum(score(task, row, answer) for row, answer in zip(rows, answers, strict=True))

    logprobs = [
        float(trace.adapter_opinion.logprobs[0]) for trace in traces if trace.adapter_opinion
    ]
    deciles = np.quantile(logprobs, np.arange(1, 10) / 10).tolist()
    candidates = [Blend(), *(Blend(1.0, 1.0, threshold) for threshold in [None, *deciles])]
    return max(candidates, key=total_score)


def _option_features(trace: Trace) -> np.ndarray:
    """Shape (options, 2): the adapter's log-probability, and whether the cloud chose the option."""
    assert trace.adapter_opinion
    is_cloud_answer = [option == trace.read for option in trace.adapter_opinion.answers]
    return np.column_stack([trace.adapter_opinion.logprobs.numpy(), is_cloud_answer])


def _fit_weights(
    features: np.ndarray, true_indices: list[int], with_intercepts: bool = False
) -> Blend:
    """Fit the two weights by logistic regression, with both constrained to be at least 0.

    `features` has shape (rows, options, 2). Intercepts, one for each option, absorb the class
    frequencies so that these do not distort the weights. They are not returned.
    """
    intercept_count = features.shape[1] if with_intercepts else 0

    def loss(parameters: np.ndarray) -> float:
        logits = features @ parameters[:2] + (parameters[2:] if with_intercepts else 0)
        true_logits = logits[np.arange(len(true_indices)), true_indices]
        cross_entropy = logsumexp(logits, axis=1) - true_logits
        return cross_entropy.mean() + _RIDGE * parameters @ parameters

    start = [1.0, 1.0] + [0.0] * intercept_count
    bounds = [(0, None)] * 2 + [(None, None)] * intercept_count
    adapter_weight, cloud_weight = minimize(loss, start, bounds=bounds).x[:2].round(4).tolist()
    return Blend(max(adapter_weight, _LEAST_ADAPTER_WEIGHT), cloud_weight)
