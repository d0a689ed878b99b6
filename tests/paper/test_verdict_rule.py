import numpy as np
import pytest

from leap_paper.report import verdicts
from leap_paper.report.scores import Difference
from leap_paper.report.verdicts import ANY_GAIN, NO_LOSS, TOOL_GAIN


def between(low, high):
    return Difference((low + high) / 2, low, high)


@pytest.mark.parametrize(
    ("low", "high", "threshold", "verdict"),
    [
        (0.2, 3, ANY_GAIN, "holds"),
        (0.2, 0.8, ANY_GAIN, "smaller than claimed"),
        (-0.5, 0.8, ANY_GAIN, "does not hold"),
        (-9, -2, ANY_GAIN, "does not hold"),
        (0, 0, ANY_GAIN, "does not hold"),
        (0, 1, ANY_GAIN, "cannot tell"),
        (5, 20, TOOL_GAIN, "smaller than claimed"),
        (30, 40, TOOL_GAIN, "holds"),
        (-0.9, -0.1, NO_LOSS, "holds"),
        (-3, 0.5, NO_LOSS, "cannot tell"),
        (-3, -1.5, NO_LOSS, "does not hold"),
    ],
)
def test_each_verdict(low, high, threshold, verdict):
    assert verdicts.judge(between(low, high), threshold) == verdict


def test_ties_on_many_data_sets_add_up_to_a_no():
    tie = between(-2, 2)
    assert verdicts.judge(tie, ANY_GAIN) == "cannot tell"
    assert verdicts.judge(verdicts.pooled([[tie]] * 9), ANY_GAIN) == "does not hold"


def test_comparisons_on_the_same_rows_narrow_nothing_and_count_as_one_data_set():
    assert verdicts.pooled([[between(-2, 2)] * 9]) == between(-2, 2)
    assert verdicts.pooled([[between(5, 7)] * 3, [between(-1, 1)]]).points == 3


def test_a_skewed_interval_keeps_its_sides():
    assert verdicts.pooled([[Difference(1, 0, 5)]] * 4) == Difference(1, 0.5, 3)


def test_the_pooled_interval_covers_the_true_mean_95_times_in_100():
    generator = np.random.default_rng(0)
    truths, errors = np.array([-3, 0, 1, 10]), np.array([0.5, 1, 2, 3])
    covered = []
    for estimates in generator.normal(truths, errors, (2000, 4)):
        intervals = zip(estimates - 1.96 * errors, estimates + 1.96 * errors, strict=True)
        effect = verdicts.pooled([between(low, high)] for low, high in intervals)
        covered.append(effect.low < truths.mean() < effect.high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.015)


def test_a_claim_to_beat_several_baselines_fails_with_any_of_them():
    win, unsure, loss = between(2, 4), between(-9, 3), between(-1, 0.5)
    assert verdicts.deciding([win, unsure, loss], ANY_GAIN) == loss
    assert verdicts.deciding([win, unsure], ANY_GAIN) == unsure
