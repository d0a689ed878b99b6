import math

import numpy as np
import pytest
from scipy.stats import binom

from leap_core import guarantee
from leap_core.guarantee import Design, OperatingPoint, Outcomes, Tally


def test_the_p_value_is_the_binomial_tail():
    assert guarantee.p_value(Tally(2, 3), 0.5) == pytest.approx(4 / 8)
    assert guarantee.p_value(Tally(10, 10), 0.9) == pytest.approx(0.9**10)
    assert guarantee.p_value(Tally(0, 0), 0.9) == 1


def test_a_failed_batch_leaves_risk_by_its_p_value():
    left = guarantee.risk_in_hand([Tally(2, 3)], 0.5, 0.03)
    assert left == pytest.approx(0.01 / (0.5 * math.log(1 / 0.02)))


@pytest.mark.parametrize("risk", [1e-4, 0.02, 0.3, 0.9])
@pytest.mark.parametrize(("rows", "accuracy"), [(1, 0.5), (90, 0.95), (400, 0.8), (4000, 0.5)])
def test_a_batch_at_the_target_gains_no_risk_on_average(rows, accuracy, risk):
    counts = range(rows + 1)
    after = [guarantee.risk_in_hand([Tally(count, rows)], accuracy, risk) for count in counts]
    mean = binom.pmf(counts, rows, accuracy) @ after
    assert mean <= risk and after == sorted(after)
    if rows == 4000:  # the p-value is nearly uniform, so little is wasted
        assert mean > 0.85 * risk


def test_a_lucky_batch_does_not_outvote_the_rest():
    assert guarantee.is_certified([Tally(100, 100)], 0.9, 0.02)
    assert not guarantee.is_certified([Tally(100, 100), Tally(300, 400)], 0.9, 0.02)


def outcomes(correct, rows, copies=0):
    is_correct = np.arange(rows) < correct
    may_be_copy = np.arange(rows) >= rows - copies
    return Outcomes(np.zeros(rows), np.stack([is_correct] * 2), np.zeros((2, rows)), may_be_copy)


def design(*batch_ends):
    return Design(0.9, 0.04, guarantee.fixed_sequences(0.9, 2.0, 0.5, [0, 1]), list(batch_ends))


def test_a_possible_copy_counts_only_if_it_is_wrong():
    assert outcomes(7, 10, copies=5).tally(OperatingPoint(0)) == Tally(correct=5, answered=8)


def test_the_sequences_share_the_whole_risk():
    assert sum(sequence.risk_share for sequence in design(1).sequences) == pytest.approx(1)


def test_the_fewest_rows_are_just_enough():
    rows = guarantee.fewest_rows(design(1))
    assert guarantee.cheapest_certified(outcomes(rows, rows), design(rows)) == OperatingPoint(0)
    assert guarantee.cheapest_certified(outcomes(rows - 1, rows - 1), design(rows - 1)) is None


def test_the_forecast_of_more_rows_is_enough_and_half_of_it_is_not():
    more = guarantee.more_rows_needed(outcomes(94, 100), design(100))
    for rows, is_enough in ((more, True), (more // 2, False)):
        tallies = [Tally(94, 100), Tally(94 * rows // 100, rows)]
        assert guarantee.is_certified(tallies, 0.9, 0.02) == is_enough
    assert guarantee.more_rows_needed(outcomes(89, 100), design(100)) is None
