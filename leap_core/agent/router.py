"""Which rows are worth a call: a linear guess at how much better the cloud would answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import lsq_linear

from leap_core.agent.adapter import Opinion
from leap_core.tasks.task import Row

# With no rows to learn from, the router sends what the edge model doubts most.
_PRIOR = (0.0, 0.25, 0.0)
_RIDGE = (1e-3, 1.0, 10.0)  # how firmly each weight is held to the prior
_SIGN_RIDGE = 1.0


@dataclass(frozen=True)
class Router:
    # Of 1, the edge model's doubt, the row's log length, and any `signs` that it was fitted with.
    weights: Sequence[float] = _PRIOR

    def stored(self) -> dict[str, Any]:
        return {"weights": list(self.weights)}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Router":
        return cls(stored["weights"])

    def needs(
        self, rows: Sequence[Row], opinions: Sequence[Opinion], *signs: Sequence[bool]
    ) -> np.ndarray:
        return _features(rows, opinions, signs) @ np.array(self.weights)


def fit_router(
    rows: Sequence[Row], opinions: Sequence[Opinion], gains: Sequence[float], *signs: Sequence[bool]
) -> Router:
    """`gains` are the cloud's scores less the edge model's, on rows that neither was trained on."""
    features = _features(rows, opinions, signs)
    prior, ridge = _PRIOR + (0.0,) * len(signs), _RIDGE + (_SIGN_RIDGE,) * len(signs)
    held = np.diag(np.sqrt(ridge))
    floor = [-np.inf, 0.0, -np.inf] + [0.0] * len(signs)  # doubt never counts against a call
    found = lsq_linear(
        np.vstack([features, held]), [*gains, *held @ prior], (floor, np.inf), "bvls"
    )
    return Router(found.x.tolist())


def neediest(needs: np.ndarray, count: int) -> np.ndarray:
    """A mask of the `count` rows to send. Of equal rows, the earlier goes first."""
    sent = np.zeros(len(needs), dtype=bool)
    sent[np.argsort(-needs, kind="stable")[:count]] = True
    return sent


def quota(share: float, rows: int) -> int:
    """Rounded down, but not by the error of a float such as 0.29."""
    return math.floor(share * rows + 1e-9)


def _features(
    rows: Sequence[Row], opinions: Sequence[Opinion], signs: Sequence[Sequence[bool]]
) -> np.ndarray:
    doubts = [1 - math.exp(max(o.logprobs)) if o.answer else 1.0 for o in opinions]
    lengths = [math.log(1 + sum(map(len, row.fields.values()))) for row in rows]
    return np.column_stack([np.ones(len(rows)), doubts, lengths, *signs])
