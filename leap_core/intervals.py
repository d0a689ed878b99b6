"""95% confidence intervals for scores and their differences, and the test that tuning uses."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from statistics import stdev

import numpy as np
from numpy.typing import ArrayLike

_LEAST_TOTAL_GAIN = 2  # in rows; a normal approximation would call a gain of one or two significant
_Z_ONE_SIDED_90 = 1.28  # the 90th percentile of the standard normal distribution
_RESAMPLES = 4000  # 100 of them then lie beyond each end of an interval

# Turns a mean over rows into the metric. It is the identity for accuracy, and `metrics.macro_f1`
# where each row is an array of `metrics.tallies`.
Statistic = Callable[[np.ndarray], np.ndarray]


def interval(scores: ArrayLike, statistic: Statistic = np.asarray) -> tuple[float, float]:
    """A 95% interval for the metric. `scores` has shape (rows,) or (seeds, rows, ...).

    Scores of 0 or 1 that are the same for every seed get Wilson's interval. All others get a
    percentile bootstrap over both rows and seeds.
    """
    by_seed = _with_seed_axis(scores)
    is_binary = by_seed.ndim == 2 and np.isin(by_seed, (0, 1)).all()
    if is_binary and (by_seed == by_seed[0]).all():
        from scipy.stats import binomtest  # it takes a second, which a dry run would wait for

        wilson = binomtest(int(by_seed[0].sum()), by_seed.shape[1]).proportion_ci(method="wilson")
        return float(wilson.low), float(wilson.high)
    return _central_95(_bootstrap(by_seed, statistic))


def paired_interval(
    ours: ArrayLike, theirs: ArrayLike, statistic: Statistic = np.asarray
) -> tuple[float, float]:
    """A 95% paired bootstrap interval for the metric of `ours` minus that of `theirs`.

    Both are scored on the same rows. They have the same seeds, or one has a single seed, which is
    then paired with each seed of the other.
    """
    first, second = np.broadcast_arrays(_with_seed_axis(ours), _with_seed_axis(theirs))
    return _central_95(_bootstrap(first, statistic) - _bootstrap(second, statistic))


def is_clear(gains: Iterable[float], least: float = _LEAST_TOTAL_GAIN) -> bool:
    """A one-sided paired z-test at the 10% level: is one way of answering better than another?

    `gains` are the differences in score, row by row. Their sum must also exceed `least`.
    """
    values = [float(gain) for gain in gains]
    if len(values) < 2:
        return False
    critical_sum = _Z_ONE_SIDED_90 * stdev(values) * len(values) ** 0.5
    return sum(values) > max(least, critical_sum)


def _with_seed_axis(scores: ArrayLike) -> np.ndarray:
    return np.atleast_2d(np.asarray(scores, dtype=float))


def _bootstrap(by_seed: np.ndarray, statistic: Statistic) -> np.ndarray:
    """The metric, averaged over seeds, in each resample of the rows and the seeds."""
    seed_weights, row_weights = _resample_weights(*by_seed.shape[:2])
    row_means = np.tensordot(row_weights, by_seed, (1, 1))  # (resamples, seeds, ...)
    return (statistic(row_means) * seed_weights).sum(axis=1)


@lru_cache(maxsize=8)
def _resample_weights(seeds: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The weight of each seed and each row in each resample: (resamples, seeds), (resamples, rows).

    They depend on the two counts alone. That pairs two methods, and makes intervals repeatable.
    """
    generator = np.random.default_rng(0)

    def draw(count: int) -> np.ndarray:
        return np.bincount(generator.integers(count, size=count), minlength=count) / count

    resamples = [(draw(seeds), draw(rows)) for _ in range(_RESAMPLES)]
    seed_weights, row_weights = zip(*resamples, strict=True)
    return np.array(seed_weights), np.array(row_weights)


def _central_95(values: np.ndarray) -> tuple[float, float]:
    """The 2.5th and 97.5th percentiles."""
    # Rounded, so that a bound of 0 is never just above or below it. Adding 0 turns −0 into 0.
    low, high = np.quantile(values, [0.025, 0.975]).round(12) + 0.0
    return float(low), float(high)
