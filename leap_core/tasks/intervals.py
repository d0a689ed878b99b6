"""95% intervals for a mean score, and for the difference between two methods on the same rows."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binomtest

_RESAMPLES = 4000


def interval(scores: ArrayLike) -> tuple[float, float]:
    """`scores` has one entry for each row, or shape (seeds, rows).

    Right-or-wrong scores of one seed get Wilson's interval, and all others a bootstrap's.
    """
    table = np.atleast_2d(np.asarray(scores, dtype=float))
    if np.isin(table, (0, 1)).all() and (table == table[0]).all():
        wilson = binomtest(int(table[0].sum()), table.shape[1]).proportion_ci(method="wilson")
        return float(wilson.low), float(wilson.high)
    return _bootstrap(table)


def paired_interval(ours: ArrayLike, theirs: ArrayLike) -> tuple[float, float]:
    return _bootstrap(np.atleast_2d(np.subtract(ours, theirs, dtype=float)))


def _bootstrap(table: np.ndarray) -> tuple[float, float]:
    """Resamples both the rows and the seeds."""
    generator, (seeds, rows) = np.random.default_rng(0), table.shape
    means = [
        table[generator.integers(seeds, size=seeds)][:, generator.integers(rows, size=rows)].mean()
        for _ in range(_RESAMPLES)
    ]
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)
