"""Tell texts that recur in the traffic from copies of rows, in a file given to `leap calibrate`.

A random sample of real traffic repeats texts, and shares its commonest ones with the tuning.
Dropping those rows would bias the sample, but counting mere copies would overstate the evidence.
So a possible copy counts only if its answer is wrong. That can only raise a p-value, so a false
alarm here costs labels, and never the guarantee.

Texts are given by their fingerprints.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.stats import binom

_FALSE_ALARM_RATE = 1e-3  # of taking a fresh file for one that is copied from the tuning's
# The square root of a count has a standard deviation below 1, so this is a generous upper bound.
_ROOT_MARGIN = 2


class TuningTexts:
    """The texts that tuning learnt from: labelled examples, and the pool with its repeats."""

    def __init__(self, labelled: set[str], pool: Sequence[str]) -> None:
        self._labelled = labelled
        self._pool_counts = Counter(pool)
        self._recurring: set[str] = set()
        if not _looks_duplicated(self._pool_counts):
            self._recurring = {text for text, count in self._pool_counts.items() if count > 1}

    def __contains__(self, text: str) -> bool:
        return text in self._labelled or text in self._pool_counts

    def copied_from_tuning(self, texts: Sequence[str]) -> np.ndarray:
        """Flag each row that may come from the tuning's own files. The result has shape (n,)."""
        is_learnt = np.array([text in self for text in texts], dtype=bool)
        is_recurring = self._is_recurring(texts)
        learnt_once = is_learnt & ~is_recurring
        if self._has_too_few_new_texts(int(learnt_once.sum()), int((~is_learnt).sum())):
            return is_learnt
        return learnt_once

    def copied_within_file(self, texts: Sequence[str], fewest_texts: int) -> np.ndarray:
        """Flag each row that may be a copy of an earlier one. The result has shape (n,).

        With fewer than `fewest_texts` distinct texts a guarantee would rest on the repeats alone,
        so they are trusted only where the pool shows that the text recurs.
        """
        counts = Counter(texts)
        is_repeat = np.ones(len(texts), dtype=bool)
        _, first_positions = np.unique(texts, return_index=True)
        is_repeat[first_positions] = False
        if _looks_duplicated(counts):
            return is_repeat
        if len(counts) < fewest_texts:
            return is_repeat & ~self._is_recurring(texts)
        return np.zeros(len(texts), dtype=bool)

    def _is_recurring(self, texts: Sequence[str]) -> np.ndarray:
        return np.array([text in self._recurring for text in texts], dtype=bool)

    def _has_too_few_new_texts(self, learnt_once: int, new: int) -> bool:
        """Whether a file's rare texts are known far more often than those of a fresh sample.

        The fresh sample's rate is a leave-one-out (Good–Turing) estimate: each row of the pool is
        classified by what tuning would have learnt without it.
        """
        would_be_learnt_once = 0
        would_be_new = 0
        for text, count in self._pool_counts.items():
            if count == 1 and text not in self._labelled:
                would_be_new += 1
            elif count <= 2:
                would_be_learnt_once += count
        upper_bound = (math.sqrt(would_be_learnt_once) + _ROOT_MARGIN) ** 2
        fresh_rate = upper_bound / (upper_bound + would_be_new)
        p_value = binom.sf(learnt_once - 1, learnt_once + new, fresh_rate)
        return bool(p_value < _FALSE_ALARM_RATE)


def _looks_duplicated(counts: Counter[str]) -> bool:
    """Whether most texts occur the same number of times, and more than once.

    In a random sample, no count above 1 is expected for more than a third of the texts.
    """
    texts_by_count = Counter(count for count in counts.values() if count > 1)
    return max(texts_by_count.values(), default=0) > len(counts) / 2
