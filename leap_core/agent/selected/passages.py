"""The sentences of a passage that bear on the rest of its row, such as a question about it."""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from leap_core.tasks.task import Task

Cells = Mapping[str, str]

_SENTENCE = re.compile(r".+?(?:[.!?][\"')”]*\s+|[。！？\n]\s*|$)", re.DOTALL)
_GRAM = 4  # characters, so that inflected words match, as do scripts without spaces


def excerpted(task: Task, cells: Cells, fits: Callable[[Cells], bool], share: float = 1) -> Cells:
    """The cells, with the longest cut to its best sentences: that share, or as many as fit.

    The sentences keep their order. A row of one cell has nothing to judge them by, and stays whole.
    """
    names = [name for name in cells if name not in task.option_fields]
    if len(names) < 2 or (share >= 1 and fits(cells)):
        return cells
    passage = max(names, key=lambda name: len(cells[name]))
    sentences = _SENTENCE.findall(cells[passage])
    ranked = _ranked(sentences, " ".join(cells[name] for name in cells if name != passage))

    def best(count: int) -> Cells:
        return {**cells, passage: "".join(sentences[i] for i in sorted(ranked[:count])).rstrip()}

    counts = range(2, math.ceil(share * len(sentences)) + 1)
    return best(1 + bisect_left(counts, True, key=lambda count: not fits(best(count))))


def _ranked(sentences: Sequence[str], question: str) -> list[int]:
    """The best first. What a sentence shares with the question counts less if others share it."""
    asked = _grams(question)
    shared = [_grams(sentence) & asked for sentence in sentences]
    holders = Counter(gram for own in shared for gram in own)
    scores = [math.fsum(math.log(1 + len(shared) / holders[g]) for g in own) for own in shared]
    return sorted(range(len(sentences)), key=lambda i: -scores[i])


def _grams(text: str) -> set[str]:
    plain = " " + " ".join(re.findall(r"\w+", text.casefold())) + " "
    return {plain[start : start + _GRAM] for start in range(len(plain) - _GRAM + 1)}
