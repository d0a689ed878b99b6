"""Accuracy, macro-F1 and token F1, all from 0 to 1."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal
from statistics import fmean

import numpy as np
import regex

from leap_core.task import Row, Task

# Scripts that put no spaces between words, for use in a character class.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# One character of such a script, or a number with its sign and separators, or a run of letters.
_WORD = regex.compile(
    rf"(?V1)[\w&&[{UNSPACED}]]\p{{M}}*|(?:(?<![\w--[{UNSPACED}]])-?\.?)?\d+(?:[.,]\d+)*"
    rf"|\p{{L}}[\w--[_{UNSPACED}]]*"
)
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_ARTICLES = {"a", "an", "the"}
_TOLERANCE = Decimal("0.00005")  # a third may be written 0.3333


def score(task: Task, row: Row, answer: str | None) -> float:
    """Score one answer: by token F1 if that is the task's metric, and else 1 if right, 0 if not."""
    if answer is None:
        return 0.0
    if task.metric == "token_f1":
        split = words_of_any_script if task.wording == "any_script" else words
        return max(token_f1(answer, truth, split) for truth in (row.answer, *row.also))
    if task.kind == "tool":
        return float(_same_number(answer, row.answer))
    return float(answer == row.answer)


def overall(task: Task, rows: Sequence[Row], answers: Sequence[str | None]) -> float:
    """The task's main metric over these rows: macro-F1, or else the mean of their scores."""
    if task.metric == "macro_f1":
        counts = tallies(*label_numbers(task, rows, answers))
        return float(macro_f1(counts.sum(axis=0)))
    return fmean(score(task, row, answer) for row, answer in zip(rows, answers, strict=True))


def label_numbers(
    task: Task, rows: Sequence[Row], answers: Sequence[str | None]
) -> tuple[list[int], list[int]]:
    """The true and the predicted labels as indices into `task.labels`, with −1 for no answer."""
    true = [task.labels.index(row.answer) for row in rows]
    predicted = [-1 if answer is None else task.labels.index(answer) for answer in answers]
    return true, predicted


def tallies(true: Sequence[int], predicted: Sequence[int]) -> np.ndarray:
    """Each row's share of each label's F1 = 2·TP / (2·TP + FP + FN), with shape (rows, labels, 2).

    The last axis holds the numerator and the denominator. Both add up over rows, so a bootstrap
    can resample the rows and then compute F1.
    """
    labels = np.arange(max(1, *true, *predicted) + 1)
    is_true = np.equal.outer(true, labels)
    is_predicted = np.equal.outer(predicted, labels)
    numerators = 2.0 * (is_true & is_predicted)
    denominators = is_true.astype(float) + is_predicted
    return np.stack([numerators, denominators], axis=-1)


def macro_f1(totals: np.ndarray) -> np.ndarray:
    """The mean F1 over labels, from `tallies` summed over rows: shape (..., labels, 2).

    A label that is neither true nor predicted on any row is left out of the mean.
    """
    numerators = totals[..., 0]
    denominators = totals[..., 1]
    occurs = denominators > 0
    f1_by_label = numerators / np.where(occurs, denominators, 1)
    return f1_by_label.sum(axis=-1) / occurs.sum(axis=-1)


def exact_match(row: Row, answer: str | None) -> float:
    """SQuAD's exact match: 1 if the answer has the same words, in order, as some right answer."""
    if not answer:
        return 0.0
    return float(words(answer) in map(words, (row.answer, *row.also)))


def words(text: str) -> list[str]:
    """The lower-case words of a text, without punctuation and English articles."""
    return [word for word in re.findall(r"[^\W_]+", text.casefold()) if word not in _ARTICLES]


def words_of_any_script(text: str) -> list[str]:
    """Like `words`, but numbers stay whole, and a script without spaces is split by character."""
    normalised = unicodedata.normalize("NFKC", text).casefold().replace("−", "-")
    return [_canonical_number(word) for word in _WORD.findall(normalised) if word not in _ARTICLES]


def token_f1(answer: str, truth: str, split: Callable[[str], list[str]] = words) -> float:
    """SQuAD's F1 between two bags of words. If either has no word, the texts must be equal."""
    answer_words = Counter(split(answer))
    true_words = Counter(split(truth))
    if not answer_words or not true_words:
        return float(answer.strip().casefold() == truth.strip().casefold())
    shared = (answer_words & true_words).total()
    return 2 * shared / (answer_words.total() + true_words.total())


def _canonical_number(word: str) -> str:
    """Write 1,000 and 1000.0 as 1000, and .5 as 0.5. Other words stay, as does the version 1.10."""
    if _THOUSANDS.fullmatch(word):
        word = word.replace(",", "")
    with_leading_zero = re.sub(r"^(-?)\.", r"\g<1>0.", word)
    return re.sub(r"^(-?\d+)\.00?$", r"\1", with_leading_zero)


def _same_number(answer: str, truth: str) -> bool:
    """Whether both texts are numbers that agree to four decimals."""
    try:
        return abs(Decimal(answer) - Decimal(truth)) < _TOLERANCE
    except ArithmeticError:
        return False
