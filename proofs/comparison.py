"""Three ways to hold a measured value against a claimed one: exact, in floats, and sampled."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import sympy as sp
from scipy import stats

from proofs.symbols import AT_LEAST_ONE

Relation = Literal["=", "≤", "≥"]

FALSE_ALARM_RATE = 1e-4  # of the whole suite, shared equally by up to MOST_TESTS sampled means
MOST_TESTS = 1_000
ROUNDING = 1e-8


@dataclass(frozen=True)
class Comparison:
    """Whether `measured relation claimed` is true. Of many entries it keeps the worst."""

    measured: Any
    relation: Relation
    claimed: Any
    agrees: bool
    method: Literal["exact", "floating point", "sampled"]
    tolerance: float = 0.0
    strain: float = 0.0  # grows as the claim comes nearer to failing
    tests: int = 0  # sampled means, each of which could raise a false alarm


def exact(measured: Any, relation: Relation, claimed: Any) -> Comparison:
    """Compare rationals or formulas, or equally long lists or matrices of them.

    An inequality between formulas agrees only if it is proved for every value of the symbols.
    """
    entries = []
    for left, right in zip(_entries(measured), _entries(claimed), strict=True):
        if left.has(sp.Float) or right.has(sp.Float):
            raise TypeError(f"An exact comparison was given a float: {left} {relation} {right}")
        margin = sp.cancel(sp.together(left - right if relation == "≥" else right - left))
        agrees = margin == 0 if relation == "=" else _has_no_negative_term(margin)
        entries.append(Comparison(left, relation, right, agrees, "exact"))
    return worst(entries)


def numeric(
    measured: Any, relation: Relation, claimed: Any, within: float = ROUNDING
) -> Comparison:
    """Compare arrays of floats, up to a relative error."""
    measured, claimed = np.broadcast_arrays(np.asarray(measured, float), np.asarray(claimed, float))
    return _judge(measured, relation, claimed, within * (1 + abs(claimed)), "floating point")


def sampled(draws: Any, relation: Relation, claimed: Any) -> Comparison:
    """Compare the mean of independent `draws`, one to a row, with its claimed expectation."""
    draws = np.asarray(draws, float)
    mean, claimed = np.broadcast_arrays(draws.mean(axis=0), np.asarray(claimed, float))
    tolerance = margin_of_error(draws, FALSE_ALARM_RATE / MOST_TESTS)
    result = _judge(mean, relation, claimed, tolerance + ROUNDING * (1 + abs(claimed)), "sampled")
    return replace(result, tests=mean.size)


def rare(events: Sequence[bool], claimed: float) -> Comparison:
    """Compare the share of independent `events` with a bound on their probability.

    The test is the exact binomial one, so a single event refutes a bound of 0.
    """
    share = sum(events) / len(events)
    most_events = stats.binom.isf(FALSE_ALARM_RATE / MOST_TESTS, len(events), min(claimed, 1))
    limit = float(most_events) / len(events)
    return Comparison(share, "≤", claimed, share <= limit, "sampled", limit - claimed, share, 1)


def margin_of_error(draws: np.ndarray, rate: float) -> np.ndarray:
    """How far the mean strays with probability `rate`: a multiple of its standard error.

    The multiple is Student's quantile plus the Cornish-Fisher term for skew, without which the
    mean of a squared quantity falls short far more often than `rate`.
    """
    count, spread = len(draws), draws.std(axis=0, ddof=1)
    standardised = (draws - draws.mean(axis=0)) / np.where(spread > 0, spread, 1)
    skew = abs((standardised * standardised * standardised).mean(axis=0))
    widening = skew * (2 * stats.norm.isf(rate / 2) ** 2 + 1) / (6 * count**0.5)
    return (stats.t.isf(rate / 2, count - 1) + widening) * spread / count**0.5


def worst(comparisons: Iterable[Comparison]) -> Comparison:
    """The comparison nearest to failing. It agrees only if all of them do."""
    every = list(comparisons)
    nearest = max(every, key=lambda each: (not each.agrees, each.strain))
    return replace(nearest, tests=sum(each.tests for each in every))


def _judge(
    measured: np.ndarray, relation: Relation, claimed: np.ndarray, tolerance: Any, method: Any
) -> Comparison:
    difference = measured - claimed
    excess = {"=": abs(difference), "≤": difference, "≥": -difference}[relation]
    scale = tolerance if relation == "=" else abs(claimed) + tolerance
    # 0 against 0 is the least telling entry to show.
    strain = np.where(abs(measured) + abs(claimed) < ROUNDING, -np.inf, excess / scale)
    columns = (np.ravel(column) for column in (measured, claimed, excess, tolerance, strain))
    return worst(
        Comparison(float(m), relation, float(c), bool(e <= t), method, float(t), float(s))
        for m, c, e, t, s in zip(*columns, strict=True)
    )


def _entries(value: Any) -> list[sp.Expr]:
    many = isinstance(value, list | tuple | sp.MatrixBase)
    return [sp.sympify(entry, strict=True) for entry in (value if many else [value])]


def _has_no_negative_term(expression: sp.Expr) -> bool:
    """A proof that a ratio of polynomials is ≥ 0: above and below, no term is negative."""
    excess = {symbol: 1 + sp.Dummy(nonnegative=True) for symbol in AT_LEAST_ONE}
    above, below = (sp.expand(part.subs(excess)) for part in sp.fraction(expression))
    return any(
        all(
            (sign * term).is_nonnegative
            for part in (above, below)
            for term in sp.Add.make_args(part)
        )
        for sign in (1, -1)
    )
