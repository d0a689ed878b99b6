"""The accuracy guarantee: Learn then Test (Angelopoulos et al. 2021), with valid retries.

An *operating point* says which rows go to the cloud and which are answered. It is *certified* if
labelled rows reach the target accuracy at it, and reject the hypothesis that its true accuracy is
lower. Two devices keep the probability of certifying any point that falls short within `RISK`:

- Over points, fixed-sequence testing. A sequence is ordered before any label is read, and stops
  at its first failure. It can certify a bad point only by certifying its first bad point, so it
  spends its risk once, however long it is.
- Over retries, a recursive combination test (Brannath, Posch and Bauer 2002). Each batch of new
  rows gets an exact binomial test with part of the risk, and the rest is carried to the next.

`book/predict.ipynb` has the derivation and the assumptions.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

RISK = 0.05  # the probability of a false guarantee, over all sequences and all attempts

# The share of the remaining risk that one batch's test may use: see `risk_in_hand`. With less, a
# first attempt needs more labels. With more, a retry does.
_SPENT_SHARE = 2 / 3
_THRESHOLD_STEPS = 40  # so that each threshold sends 2.5% of the rows fewer than the one before
# The limits on 1 − confidence that are tried, as multiples of the error rate that is allowed.
_ERROR_MULTIPLES = (0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32)
# A sequence that starts too strictly answers too few rows to pass, and one that starts too loosely
# fails too. Confidences may be miscalibrated, so three sequences start at different limits.
_FIRST_MULTIPLES = (0.25, 1, 3)
_MOST_FORECAST_ROWS = 1_000_000  # a target that needs more than these counts as out of reach


class OperatingPoint(NamedTuple):
    threshold: float  # a row is sent to the cloud if its routing score is below this
    min_confidence: float = 0.0  # no answer is given if the final confidence is below this


class FixedSequence(NamedTuple):
    """Operating points in the order in which they are tested: the safest first."""

    risk_share: float  # the shares of all sequences add up to 1
    points: list[OperatingPoint]


class Tally(NamedTuple):
    correct: int
    answered: int


class Outcomes(NamedTuple):
    """What happens to each of n labelled rows.

    In an array of shape (2, n), index 0 is for the edge's answer and index 1 for the answer after a
    cloud call.
    """

    routing_score: np.ndarray  # (n,)
    correct: np.ndarray  # (2, n), boolean
    confidence: np.ndarray  # (2, n)
    # (n,), boolean: the row may have been copied, and not drawn independently from the traffic.
    # It is counted only if its answer is wrong. Leaving out correct answers can only raise a
    # p-value, so the guarantee holds however these rows are chosen.
    may_be_copy: np.ndarray

    def answers(self, point: OperatingPoint) -> tuple[np.ndarray, np.ndarray]:
        """Return which rows are answered at `point`, and which of all answers are correct."""
        is_sent = self.routing_score < point.threshold
        confidence = np.where(is_sent, self.confidence[1], self.confidence[0])
        is_correct = np.where(is_sent, self.correct[1], self.correct[0])
        return confidence >= point.min_confidence, is_correct

    def tallies(self, point: OperatingPoint, batch_ends: Sequence[int]) -> list[Tally]:
        """Count the correct answers and all answers at `point`, in each batch of rows.

        The batches are consecutive, and batch i ends before row `batch_ends[i]`.
        """
        is_answered, is_correct = self.answers(point)
        is_counted = is_answered & ~(self.may_be_copy & is_correct)
        batch_starts = [0, *batch_ends[:-1]]
        correct = np.add.reduceat(is_counted & is_correct, batch_starts, dtype=int)
        answered = np.add.reduceat(is_counted, batch_starts, dtype=int)
        return list(map(Tally, correct.tolist(), answered.tolist()))

    def tally(self, point: OperatingPoint) -> Tally:
        """Count the correct answers and all answers at `point`, over all rows."""
        return self.tallies(point, [len(self.routing_score)])[0]


class Design(NamedTuple):
    """Everything about a test that is fixed before the labels of its last batch are read."""

    accuracy: float  # the target
    risk: float
    sequences: list[FixedSequence]
    batch_ends: list[int]  # the number of rows at each attempt so far, this one included


def fixed_sequences(
    accuracy: float, max_threshold: float, tuned_threshold: float, percentiles: Sequence[float]
) -> list[FixedSequence]:
    """Order the operating points to test.

    The first sequence has half of the risk. It answers every row, and lowers the threshold from
    `max_threshold` to 0. The others keep `tuned_threshold`, and leave ever fewer rows unanswered.
    `max_threshold` sends all the rows that the cloud may help with, and `tuned_threshold` is
    tuning's choice. `percentiles` are the 0th to the 100th of the routing score, which is never
    negative, on other rows than those to be tested.
    """
    quantiles = np.quantile(percentiles, np.linspace(1, 0, _THRESHOLD_STEPS + 1)).tolist()
    lower_thresholds = [quantile for quantile in quantiles if quantile < max_threshold]
    thresholds = [max_threshold, *lower_thresholds, 0.0]
    sequences = [FixedSequence(0.5, [OperatingPoint(threshold) for threshold in thresholds])]

    for first_multiple in _FIRST_MULTIPLES:
        multiples = [multiple for multiple in _ERROR_MULTIPLES if multiple >= first_multiple]
        floors = [round(1 - (1 - accuracy) * multiple, 4) for multiple in multiples]
        points = [OperatingPoint(tuned_threshold, floor) for floor in floors if floor > 0]
        sequences.append(FixedSequence(0.5 / len(_FIRST_MULTIPLES), points))
    return sequences


def cheapest_certified(outcomes: Outcomes, design: Design) -> OperatingPoint | None:
    """Return the certified point with the lowest `min_confidence`, and then lowest threshold."""
    certified: list[OperatingPoint] = []
    for sequence in design.sequences:
        certified += certify_in_order(outcomes, design, sequence)
    return min(certified, key=lambda point: (point.min_confidence, point.threshold), default=None)


def certify_in_order(
    outcomes: Outcomes, design: Design, sequence: FixedSequence
) -> list[OperatingPoint]:
    """Fixed-sequence testing: return the points that come before the first failure."""
    certified = []
    for point in sequence.points:
        tallies = outcomes.tallies(point, design.batch_ends)
        if not is_certified(tallies, design.accuracy, design.risk * sequence.risk_share):
            break
        certified.append(point)
    return certified


def is_certified(tallies: Sequence[Tally], accuracy: float, risk: float) -> bool:
    """Whether one point's batches show that its accuracy is at least `accuracy`."""
    correct = sum(tally.correct for tally in tallies)
    answered = sum(tally.answered for tally in tallies)
    if correct < accuracy * answered:
        return False  # one lucky batch must not outvote all the rows together
    return risk_in_hand(tallies, accuracy, risk) >= 1


def risk_in_hand(tallies: Iterable[Tally], accuracy: float, risk: float) -> float:
    """Return the risk that is left for the next batch, or 1 once a batch has passed.

    With r in hand, a batch passes if its p-value is at most s = `_SPENT_SHARE` · r. If it fails,
    the next batch gets (r − s) / (p · ln(1/s)): the nearer the miss, the more it gets.
    For a uniform p the mean of the result is s + ∫ₛ¹ (r − s) / (p · ln(1/s)) dp = r. So the risk in
    hand is a supermartingale, which reaches 1 with probability at most `risk`, however the number
    and the sizes of the batches are chosen from earlier results.
    """
    for tally in tallies:
        spent = _SPENT_SHARE * risk
        p = p_value(tally, accuracy)
        if p <= spent:
            return 1.0
        risk = (risk - spent) / (p * math.log(1 / spent))
        if risk >= 1:
            return 1.0
    return risk


def p_value(tally: Tally, accuracy: float) -> float:
    """The exact binomial tail: P(at least this many are correct), if each is with `accuracy`."""
    return float(bdtrc(tally.correct - 1, tally.answered, accuracy))


def fewest_rows(design: Design) -> int:
    """The smallest first batch that certifies the first point if every answer is correct."""
    spent = _SPENT_SHARE * design.risk * design.sequences[0].risk_share
    return math.ceil(math.log(spent) / math.log(design.accuracy))


def more_rows_needed(outcomes: Outcomes, design: Design) -> int | None:
    """Forecast the size of one more batch that would certify a point, if it scored like these rows.

    None means that no batch of under `_MOST_FORECAST_ROWS` rows would.
    """
    forecasts = [
        _more_rows_for_first_point(outcomes, design, sequence)
        for sequence in design.sequences
        if sequence.points
    ]
    fewest = min(forecasts)
    return fewest if fewest < _MOST_FORECAST_ROWS else None


def _more_rows_for_first_point(outcomes: Outcomes, design: Design, sequence: FixedSequence) -> int:
    point = sequence.points[0]
    tallies = outcomes.tallies(point, design.batch_ends)
    total = outcomes.tally(point)
    row_count = len(outcomes.routing_score)

    def is_enough(new_rows: int) -> bool:
        answered = total.answered * new_rows // row_count
        correct = total.correct * new_rows // row_count
        extended = [*tallies, Tally(correct, answered)]
        return is_certified(extended, design.accuracy, design.risk * sequence.risk_share)

    # Rounding makes `is_enough` only nearly monotone, which is good enough for a forecast.
    return bisect_left(range(_MOST_FORECAST_ROWS), True, lo=1, key=is_enough)
