"""The formulas of the accuracy guarantee, each held to an equality.

A test that spends too little of its risk still covers, so the simulations of `calibration.py`
cannot see it. It would cost users labels, and these checks do see it.
"""

import math
from fractions import Fraction
from itertools import pairwise
from unittest.mock import patch

import numpy as np
from scipy.integrate import quad

from leap_app.serving.attempts import Attempt
from leap_core import guarantee
from leap_core.guarantee import Design, OperatingPoint, Outcomes, Tally
from proofs.comparison import numeric, worst
from proofs.finding import Finding
from proofs.ours.calibration import CLAIMED_RISK, CLAIMED_RISK_OF_FIRST_SEQUENCE

CLAIMED_SPENT_SHARE = 2 / 3  # of the risk in hand, by one batch's test


def p_value_is_the_binomial_tail() -> Finding:
    rows, accuracy = 12, Fraction(3, 4)
    masses = [
        math.comb(rows, correct) * accuracy**correct * (1 - accuracy) ** (rows - correct)
        for correct in range(rows + 1)
    ]
    tails = [sum(masses[correct:]) for correct in range(rows + 1)]
    p_values = [guarantee.p_value(Tally(correct, rows), 0.75) for correct in range(rows + 1)]
    statement = "A batch's p-value is the binomial tail, with the observed count included"
    return Finding(None, statement, numeric(p_values, "=", tails))


def _risk_after(p: float, risk: float) -> float:
    """The risk in hand after one batch whose p-value is `p`."""
    with patch.object(guarantee, "p_value", lambda tally, accuracy: p):
        return guarantee.risk_in_hand([Tally(1, 1)], 0.5, risk)


def risk_is_a_martingale() -> Finding:
    comparisons = []
    for risk in (0.02, 0.2):
        spent = CLAIMED_SPENT_SHARE * risk
        mean, _ = quad(_risk_after, 0, 1, args=(risk,), points=[spent])
        comparisons.append(numeric(mean, "=", risk))
        passes = [_risk_after(factor * spent, risk) >= 1 for factor in (0.999, 1.001)]
        comparisons.append(numeric(passes, "=", [True, False]))
    # With much in hand, the rule would carry more than 1 after a near miss. That counts as a pass.
    comparisons.append(numeric(_risk_after(0.61, 0.9), "≤", 1))
    comparisons.append(numeric(_risk_after(0.67, 0.99), "=", 1))
    statement = "Over a uniform p-value, a batch leaves on average exactly the risk that it found"
    return Finding(None, statement, worst(comparisons))


def risks_add_up() -> Finding:
    count = 1000
    risks = [Attempt("model", 0.9, "rows", [1], series).risk for series in range(count)]
    sequences = guarantee.fixed_sequences(0.9, 1.0, 0.5, [0, 1])
    shares = [sequence.risk_share for sequence in sequences]
    later_series = CLAIMED_RISK / 5 / count  # the telescoping sum of all from the 1,000th on
    measured = [sum(risks) + later_series, sum(shares), risks[0] * shares[0]]
    claimed = [CLAIMED_RISK, 1, CLAIMED_RISK_OF_FIRST_SEQUENCE]
    statement = "The risks of all series and of all their sequences add up to exactly 5%"
    return Finding(None, statement, numeric(measured, "=", claimed))


def safest_points_come_first() -> Finding:
    by_threshold, *by_confidence = guarantee.fixed_sequences(0.9, 0.81, 0.5, [0, 1])
    thresholds = [point.threshold for point in by_threshold.points]
    limits = [[point.min_confidence for point in sequence.points] for sequence in by_confidence]
    falls = [first - second for order in limits for first, second in pairwise(order)]
    comparisons = [
        numeric(thresholds, "=", [0.81, *np.arange(32, -1, -1) / 40, 0]),
        numeric([point.min_confidence for point in by_threshold.points], "=", 0),
        numeric([order[0] for order in limits], "=", [0.975, 0.9, 0.7]),
        numeric([order[-1] for order in limits], "=", 0.2),
        numeric(falls, "≥", 0.01),
    ]
    statement = "Each sequence goes from its safest operating point to its cheapest"
    return Finding(None, statement, worst(comparisons), "a target of 90%")


def tallies_count_what_is_served() -> Finding:
    # Rows 0 to 2 are sent. Rows 1 and 4 are left unanswered, and the correct copy is not counted.
    outcomes = Outcomes(
        routing_score=np.array([0.1, 0.2, 0.3, 0.7, 0.8, 0.9, 0.9]),
        correct=np.array([[0, 0, 1, 1, 1, 0, 1], [1, 1, 0, 0, 0, 1, 0]], dtype=bool),
        confidence=np.array([[0, 1, 0, 1, 0, 1, 1], [1, 0, 1, 0, 1, 0, 0]], dtype=float),
        may_be_copy=np.array([0, 0, 0, 0, 0, 1, 1], dtype=bool),
    )
    point = OperatingPoint(threshold=0.5, min_confidence=0.5)
    measured = [*outcomes.tallies(point, [2, 4, 7]), outcomes.tally(point)]
    statement = "A tally counts the answers that would be served, batch by batch"
    return Finding(None, statement, numeric(measured, "=", [(1, 1), (1, 2), (0, 1), (2, 4)]))


def fewest_rows_suffice() -> Finding:
    accuracy = 0.9
    sequences = guarantee.fixed_sequences(accuracy, 1.0, 0.5, [0, 1])
    fewest = guarantee.fewest_rows(Design(accuracy, CLAIMED_RISK, sequences, []))

    def is_certified(rows: int) -> bool:
        ones = np.ones((2, rows))
        outcomes = Outcomes(ones[0], ones > 0, ones, ones[0] < 0)
        design = Design(accuracy, CLAIMED_RISK, sequences, [rows])
        return guarantee.cheapest_certified(outcomes, design) is not None

    # A lucky batch, which would pass alone, after one that leaves all rows below the target.
    is_outvoted = guarantee.is_certified([Tally(800, 1000), Tally(200, 200)], accuracy, 0.5)
    measured = [is_certified(fewest), is_certified(fewest - 1), is_outvoted]
    statement = "The fewest rows that are named certify a perfect model, and one row fewer does not"
    return Finding(None, statement, numeric(measured, "=", [True, False, False]))


CHECKS = (
    p_value_is_the_binomial_tail,
    risk_is_a_martingale,
    risks_add_up,
    safest_points_come_first,
    tallies_count_what_is_served,
    fewest_rows_suffice,
)
