"""Which rows are sent to the cloud, when those with a low confidence are left blank for a person.

`leap predict`, `leap evaluate` and the accuracy guarantee all apply `Routing.sends`, so the rule
that is tested is the one that is served. This module needs no torch.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from leap_core.sandwich import ALWAYS


class RoutingSignals(NamedTuple):
    """What is known about n rows before any call. Each array has shape (n,)."""

    routing_score: np.ndarray
    edge_confidence: np.ndarray
    highest_confidence: np.ndarray  # an upper bound on the confidence after any reply


@dataclass(frozen=True)
class Routing:
    """A rule that looks at one row at a time, so a row takes the same route in any batch."""

    threshold: float  # a row is sent if its routing score is below this
    min_confidence: float = 0.0  # an answer with a lower confidence is left blank
    asks_before_blank: bool = False  # a row that would be left blank is sent, whatever its score

    def sends(self, signals: RoutingSignals) -> np.ndarray:
        """Flag the rows to send. One that no reply could get answered is never among them."""
        wants_reply = signals.routing_score < self.threshold
        if self.asks_before_blank:
            wants_reply = wants_reply | (signals.edge_confidence < self.min_confidence)
        could_be_answered = signals.highest_confidence >= self.min_confidence
        return wants_reply & could_be_answered

    @property
    def needs_cloud(self) -> bool:
        """Whether it may send any row at all."""
        return self.threshold > 0 or (self.asks_before_blank and self.min_confidence > 0)


def tuned_threshold(manifest: Mapping[str, Any]) -> float:
    """Return the routing threshold that tuning chose."""
    if manifest["hints"] == "selected":
        return manifest["policy"]["threshold"]
    # Written hints serve whichever did better on the validation set: the sandwich or the edge.
    return ALWAYS if manifest["winner"] == "sandwich" else 0.0


def max_useful_threshold(manifest: Mapping[str, Any]) -> float:
    """Return the highest threshold at which calls are not known to do harm."""
    # This form has a head that weighs each reply against the edge, so it can be given any row.
    if manifest["hints"] == "selected" and manifest["policy"]["form"] == "sandwich":
        return ALWAYS
    return tuned_threshold(manifest)
