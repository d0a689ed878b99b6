"""Which ways of serving are right often enough, by exact binomial tests in a fixed order.

A chain is a list of ways, fixed before any label is seen, from the safest to the cheapest. Its
tests stop at the first that fails, so a way that falls short can pass only if the first such way
does. Each chain therefore spends its risk once, however long it is and however few the rows.
"""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

RISK = 0.05  # that a promise is false, over all the chains
_SHARES = 40  # thresholds in the chain that answers every row
# The doubts up to which the other chains answer, as multiples of the error that is allowed. Each
# starts elsewhere, because confidences may be too high or too low.
_DOUBTS, _STARTS = (0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32), (0, 3, 6)
_MOST_ROWS = 1_000_000


class Point(NamedTuple):
    threshold: float  # a row is sent if the edge's sureness is below it
    min_confidence: float = 0.0  # and left unanswered if its confidence is below this


class Outcomes(NamedTuple):
    """Labelled rows. `right` and `confidence` have a line for staying, and one for being sent."""

    routing_score: np.ndarray
    right: np.ndarray
    confidence: np.ndarray

    def tally(self, point: Point) -> tuple[int, int]:
        """How many answers are right, and how many are given."""
        at = (self.routing_score < point.threshold).astype(int), np.arange(len(self.routing_score))
        answered = self.confidence[at] >= point.min_confidence
        return int(self.right[at][answered].sum()), int(answered.sum())


def chains(
    accuracy: float, fullest: float, tuned: float, routing_score: Iterable[float]
) -> list[tuple[float, list[Point]]]:
    """Each with its risk. `sureness` holds percentiles from other rows than those to be tested."""
    steps = np.quantile(list(routing_score), np.linspace(1, 0, _SHARES + 1)).tolist()
    sending = [fullest, *(each for each in steps if each < fullest), 0.0]
    least = [round(1 - (1 - accuracy) * doubt, 4) for doubt in _DOUBTS]
    abstaining = [[Point(tuned, each) for each in least[start:] if each > 0] for start in _STARTS]
    risk = RISK / 2 / len(_STARTS)
    return [(RISK / 2, list(map(Point, sending))), *((risk, own) for own in abstaining)]


def cheapest(
    found: Outcomes, accuracy: float, chains: Iterable[tuple[float, list[Point]]]
) -> Point | None:
    """Of the points that pass, the one that answers most, and then sends least."""
    passed: list[Point] = []
    for risk, chain in chains:
        verdicts = ((point, passes(*found.tally(point), accuracy, risk)) for point in chain)
        passed += [point for point, _ in takewhile(lambda each: each[1], verdicts)]
    return min(passed, key=lambda point: point[::-1], default=None)


def passes(right: int, answered: int, accuracy: float, risk: float) -> bool:
    return bool(binom.sf(right - 1, answered, accuracy) <= risk)


def rows_needed(
    found: Outcomes, accuracy: float, chains: Iterable[tuple[float, list[Point]]]
) -> int | None:
    """About how many would pass, if they went on like these. None if no number would."""
    rows = len(found.routing_score)

    def needed(risk: float, right: int, answered: int) -> int:
        def is_enough(count: int) -> bool:
            return passes(right * count // rows, answered * count // rows, accuracy, risk)

        return bisect_left(range(_MOST_ROWS), True, lo=rows + 1, key=is_enough)

    least = min(needed(risk, *found.tally(chain[0])) for risk, chain in chains if chain)
    return least if least < _MOST_ROWS else None
