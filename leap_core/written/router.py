"""Routing for written hints: a local language model answers, unless a call looks worthwhile."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from leap_core.sandwich import Opinion, Sandwich, Trace
from leap_core.task import Row

# Each tuple has an entry for the intercept, the model's uncertainty, and the row's log length.
_PRIOR_WEIGHTS = (0.0, 0.25, 0.0)  # with no data, the most uncertain rows are sent first
_RIDGE = (1e-3, 1.0, 10.0)  # how firmly each weight is held to its prior
_LOWER_BOUNDS = (-np.inf, 0.0, -np.inf)  # uncertainty never counts against a call


@dataclass(frozen=True)
class Router:
    """A linear regression that predicts how much better the cloud would answer a row."""

    weights: tuple[float, ...] = _PRIOR_WEIGHTS  # one for each column of `_features`

    def needs(self, traces: Sequence[Trace]) -> np.ndarray:
        """Predict each row's gain from a call."""
        return _features(traces) @ np.array(self.weights)


def fit_router(traces: Sequence[Trace], gains: Sequence[float]) -> Router:
    """Fit the router by bounded ridge regression towards the prior weights.

    Args:
        traces: the local model's predictions, on rows that it was not trained on.
        gains: for each row, the score with the cloud minus the local model's score.
    """
    # The penalty enters the least-squares problem as one more equation for each weight.
    penalty_rows = np.diag(np.sqrt(_RIDGE))
    features = np.vstack([_features(traces), penalty_rows])
    targets = [*gains, *penalty_rows @ _PRIOR_WEIGHTS]
    fitted = lsq_linear(features, targets, (_LOWER_BOUNDS, np.inf), "bvls")
    return Router(tuple(fitted.x.tolist()))


def _features(traces: Sequence[Trace]) -> np.ndarray:
    """A row for each trace: 1, the model's uncertainty, and the text's log length."""
    uncertainties = [
        1 - trace.adapter_opinion.confidence if trace.adapter_opinion else 1.0 for trace in traces
    ]
    log_lengths = [math.log(1 + sum(map(len, trace.row.fields.values()))) for trace in traces]
    return np.column_stack([np.ones(len(traces)), uncertainties, log_lengths])


@dataclass(frozen=True)
class ModelEdge:
    """The edge for written hints: a language model that was trained without the cloud."""

    alone: Sandwich  # that model, as the adapter of a sandwich with no cloud
    router: Router

    def look(self, rows: Sequence[Row]) -> list[Opinion]:
        """Answer each row locally, and estimate what a call would gain."""
        return self.opinions(self.alone.run(rows))

    def opinions(self, traces: Sequence[Trace]) -> list[Opinion]:
        """The same as `look`, from traces that `alone` has already answered."""
        gains = self.router.needs(traces).tolist()
        return [
            Opinion(trace.answer, trace.confidence, expected_gain=gain, shortened=trace.shortened)
            for trace, gain in zip(traces, gains, strict=True)
        ]
