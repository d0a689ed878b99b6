import numpy as np
import pytest
import sympy as sp

from proofs.comparison import exact, margin_of_error, numeric, sampled, worst
from proofs.finding import Finding, Repair
from proofs.symbols import L, d, n, slack

YES, NO = exact(1, "=", 1), exact(1, "=", 2)


@pytest.mark.parametrize(
    ("left", "right", "proved"),
    [
        (n / (n + 2), 1, True),
        (sp.S.One / 3, n / (n + 2), True),
        (sp.S.Half, n / (n + 2), False),
        (L - slack[0], L, True),
        (1, L, False),
        (n, d, False),
        (0, sp.Symbol("any", real=True), False),
        (1 / (n - 2), 0, False),
    ],
)
def test_an_inequality_agrees_only_if_true_for_all_values(left, right, proved):
    assert exact(left, "≤", right).agrees is proved
    assert exact(right, "≥", left).agrees is proved


def test_an_exact_comparison_refuses_floats():
    with pytest.raises(TypeError, match="float"):
        exact(1 / 3, "=", sp.Rational(1, 3))


def test_one_bad_entry_fails_a_comparison_and_is_the_one_shown():
    for result in (exact([1, 2, 3], "=", [1, 5, 3]), numeric([1, 2, 3], "≥", [0, 5, 3])):
        assert (result.agrees, result.measured, result.claimed) == (False, 2, 5)


@pytest.mark.parametrize("relation", ["=", "≤", "≥"])
def test_nan_never_agrees(relation):
    assert not numeric([1, np.nan], relation, 1).agrees
    assert not sampled([1, np.nan, 1], relation, 1).agrees


def test_the_tolerance_shrinks_with_the_standard_error():
    draws = np.random.default_rng(0).normal(size=(40_000, 2))
    few, many = sampled(draws[:400], "=", 0.05), sampled(draws, "=", 0.05)
    assert few.agrees and not many.agrees
    assert few.tolerance / many.tolerance == pytest.approx(10, rel=0.2)
    assert worst([few, many]).tests == 4


def test_the_false_alarm_rate_survives_a_skewed_statistic():
    # The fourth power of a Gaussian, which Eq. 23 samples, at the fewest samples allowed.
    draws, rate = np.square(np.square(np.random.default_rng(0).normal(size=(1_000, 8_000)))), 2e-3
    errors = abs(draws.mean(axis=0) - 3)
    assert (errors > margin_of_error(draws, rate)).mean() < 2 * rate
    assert (errors > 3.1 * draws.std(axis=0) / 1_000**0.5).mean() > 4 * rate  # a plain z-test


@pytest.mark.parametrize(
    ("equation", "comparison", "repair", "verdict", "our_error"),
    [
        (20, YES, None, "holds", False),
        (20, NO, None, "false", False),
        (20, NO, Repair("corrected", "", YES), "corrected", False),
        (20, NO, Repair("conditional", "", YES), "conditional", False),
        (20, NO, Repair("corrected", "", NO), "false", True),
        (None, NO, None, "false", True),
    ],
)
def test_the_verdict_follows_from_the_comparisons(equation, comparison, repair, verdict, our_error):
    finding = Finding(equation, "", comparison, repair=repair)
    assert (finding.verdict, finding.is_our_error) == (verdict, our_error)
