"""95% intervals for a score, and for the difference between two methods on the same rows."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from statistics import stdev

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binomtest

FEWEST_ROWS_AHEAD = 2  # a lead of so many rows or fewer is never clear
_SURENESS = 1.28  # standard errors: nine in ten, on one side
_RESAMPLES = 4000
# From the rows' mean to the metric, where each row is an array of tallies and not one score.
Statistic = Callable[[np.ndarray], np.ndarray]


def interval(scores: ArrayLike, statistic: Statistic = np.asarray) -> tuple[float, float]:
    """`scores` has one entry for each row, or shape (seeds, rows, ...).

    Right-or-wrong scores that no seed changes get Wilson's interval, and all others a bootstrap's.
    """
    table = _table(scores)
    if table.ndim == 2 and np.isin(table, (0, 1)).all() and (table == table[0]).all():
        wilson = binomtest(int(table[0].sum()), table.shape[1]).proportion_ci(method="wilson")
        return float(wilson.low), float(wilson.high)
    return _middle(_resampled(table, statistic))


def paired_interval(
    ours: ArrayLike, theirs: ArrayLike, statistic: Statistic = np.asarray
) -> tuple[float, float]:
    """Both have the same seeds, or one has a single seed, which then meets each of the other's."""
    first, second = np.broadcast_arrays(_table(ours), _table(theirs))
    return _middle(_resampled(first, statistic) - _resampled(second, statistic))


def is_clear(gains: Sequence[float], least: float) -> bool:
    """Whether the rows' gains are reason enough to choose one way of answering over another."""
    return len(gains) > 1 and sum(gains) > max(least, _SURENESS * stdev(gains) * len(gains) ** 0.5)


def _table(scores: ArrayLike) -> np.ndarray:
    return np.atleast_2d(np.asarray(scores, dtype=float))


def _resampled(table: np.ndarray, statistic: Statistic) -> np.ndarray:
    """The mean over seeds, with both the rows and the seeds drawn again."""
    seed_shares, row_shares = _draws(*table.shape[:2])
    return (statistic(np.tensordot(row_shares, table, (1, 1))) * seed_shares).sum(axis=1)


@lru_cache(maxsize=8)
def _draws(seeds: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    generator = np.random.default_rng(0)

    def shares(count: int) -> np.ndarray:
        return np.bincount(generator.integers(count, size=count), minlength=count) / count

    drawn = [(shares(seeds), shares(rows)) for _ in range(_RESAMPLES)]
    return np.array([each for each, _ in drawn]), np.array([each for _, each in drawn])


def _middle(values: np.ndarray) -> tuple[float, float]:
    # Rounded, so that a bound of 0 is never read as just above or below it.
    low, high = np.quantile(values, [0.025, 0.975]).round(12) + 0.0
    return float(low), float(high)
