"""The score of a row and of many, from 0 to 1, with 95% intervals and the rule for a clear lead."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from statistics import fmean, stdev

import numpy as np
import regex
from numpy.typing import ArrayLike
from scipy.stats import binomtest

from leap_core.task import Row, Task

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = regex.compile(
    rf"(?V1)[\w&&[{UNSPACED}]]\p{{M}}*|(?:(?<![\w--[{UNSPACED}]])-?\.?)?\d+(?:[.,]\d+)*"
    rf"|\p{{L}}[\w--[_{UNSPACED}]]*"
)
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_ARTICLES = {"a", "an", "the"}
_TOLERANCE = Decimal("0.00005")  # a third may be written 0.3333


def score(task: Task, row: Row, answer: str | None) -> float:
    if answer is None:
        return 0.0
    if task.metric == "token_f1":
        split = words_of_any_script if task.wording == "any_script" else words
        return max(token_f1(answer, truth, split) for truth in (row.answer, *row.also))
    return float(_same_number(answer, row.answer) if task.kind == "tool" else answer == row.answer)


def overall(task: Task, rows: Sequence[Row], answers: Sequence[str | None]) -> float:
    """The task's main metric."""
    if task.metric == "macro_f1":
        return float(macro_f1(tallies(*label_numbers(task, rows, answers)).sum(axis=0)))
    return fmean(score(task, row, answer) for row, answer in zip(rows, answers, strict=True))


def label_numbers(
    task: Task, rows: Sequence[Row], answers: Sequence[str | None]
) -> tuple[list[int], list[int]]:
    """The true labels' positions, and the given ones', with −1 for no answer."""
    given = [-1 if answer is None else task.labels.index(answer) for answer in answers]
    return [task.labels.index(row.answer) for row in rows], given


def tallies(truths: Sequence[int], given: Sequence[int]) -> np.ndarray:
    """For each row and label: twice its hit, and how often it is true or given. They add up."""
    labels = np.arange(max(1, *truths, *given) + 1)
    true, said = np.equal.outer(truths, labels), np.equal.outer(given, labels)
    return np.stack([2.0 * (true & said), 1.0 * true + said], axis=-1)


def macro_f1(totals: np.ndarray) -> np.ndarray:
    """From summed `tallies`. A label that is neither true nor given anywhere is left out."""
    hits, mentions = totals[..., 0], totals[..., 1]
    return (hits / np.where(mentions > 0, mentions, 1)).sum(axis=-1) / (mentions > 0).sum(axis=-1)


def exact_match(row: Row, answer: str | None) -> float:
    """The same words in the same order as some right answer."""
    return float(bool(answer) and words(answer or "") in map(words, (row.answer, *row.also)))


def words(text: str) -> list[str]:
    return [w for w in re.findall(r"[^\W_]+", text.casefold()) if w not in _ARTICLES]


def words_of_any_script(text: str) -> list[str]:
    """Numbers stay whole and signed, and a script without spaces goes by characters."""
    found = _WORD.findall(unicodedata.normalize("NFKC", text).casefold().replace("−", "-"))
    return [_number(word) for word in found if word not in _ARTICLES]


def token_f1(answer: str, truth: str, split: Callable[[str], list[str]] = words) -> float:
    """Word overlap, ignoring case, punctuation and articles."""
    ours, theirs = Counter(split(answer)), Counter(split(truth))
    if not ours or not theirs:
        return float(answer.strip().casefold() == truth.strip().casefold())
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total())


def _number(word: str) -> str:
    """1,000 and 1000.0 are 1000, and .5 is 0.5. 1.10 may be a version, and stays."""
    word = word.replace(",", "") if _THOUSANDS.fullmatch(word) else word
    return re.sub(r"^(-?\d+)\.00?$", r"\1", re.sub(r"^(-?)\.", r"\g<1>0.", word))


def _same_number(answer: str, truth: str) -> bool:
    try:
        return abs(Decimal(answer) - Decimal(truth)) < _TOLERANCE
    except ArithmeticError:
        return False


_FEWEST_ROWS_AHEAD = 2  # a lead of so many rows or fewer is never clear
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


def is_clear(gains: Iterable[float], least: float = _FEWEST_ROWS_AHEAD) -> bool:
    """Whether the rows' gains are reason enough to choose one way of answering over another."""
    own = [float(gain) for gain in gains]
    return len(own) > 1 and sum(own) > max(least, _SURENESS * stdev(own) * len(own) ** 0.5)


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
