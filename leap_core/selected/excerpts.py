"""Shortening a passage to the sentences that best match the rest of its row, such as a question."""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from leap_core.task import Task

Cells = Mapping[str, str]  # a row's input texts, by name

# A sentence, with its closing quotes and the space after it, so that joining them loses nothing.
_SENTENCE = re.compile(r".+?(?:[.!?][\"')”]*\s+|[。！？\n]\s*|$)", re.DOTALL)
# Character n-grams match inflected words, and work in scripts without spaces.
_NGRAM_LENGTH = 4


def excerpt(task: Task, cells: Cells, fits: Callable[[Cells], bool], share: float = 1) -> Cells:
    """Return the cells with the longest one, the passage, cut to its most relevant sentences.

    At most `share` of the sentences are kept, and no more than `fits` accepts, but at least one.
    They keep their order. The options of a multiple choice are never cut. A row with one other
    cell has nothing to judge relevance by, and stays whole.
    """
    names = [name for name in cells if name not in task.option_fields]
    if len(names) < 2 or (share >= 1 and fits(cells)):
        return cells
    passage_name = max(names, key=lambda name: len(cells[name]))
    sentences = _SENTENCE.findall(cells[passage_name])
    query = " ".join(text for name, text in cells.items() if name != passage_name)
    ranking = _rank_sentences(sentences, query)

    def with_top_sentences(count: int) -> Cells:
        passage = "".join(sentences[index] for index in sorted(ranking[:count]))
        return {**cells, passage_name: passage.rstrip()}

    most_sentences = math.ceil(share * len(sentences))
    count = largest_count(most_sentences, lambda count: fits(with_top_sentences(count)))
    return with_top_sentences(count)


def largest_count(most: int, fits: Callable[[int], bool]) -> int:
    """Find by bisection the largest count up to `most` that fits, or 1 if no larger one does."""
    counts_above_one = range(2, most + 1)
    return 1 + bisect_left(counts_above_one, True, key=lambda count: not fits(count))


def _rank_sentences(sentences: Sequence[str], query: str) -> list[int]:
    """Return the sentences' indices, best first, by the IDF of the n-grams shared with `query`."""
    query_ngrams = _ngrams(query)
    shared_ngrams = [_ngrams(sentence) & query_ngrams for sentence in sentences]
    sentence_counts = Counter(ngram for ngrams in shared_ngrams for ngram in ngrams)

    def idf(ngram: str) -> float:
        return math.log(1 + len(sentences) / sentence_counts[ngram])

    # `fsum` is exact, so the arbitrary order of a set cannot change the ranking.
    scores = [math.fsum(idf(ngram) for ngram in ngrams) for ngrams in shared_ngrams]
    return sorted(range(len(sentences)), key=lambda index: -scores[index])


def _ngrams(text: str) -> set[str]:
    """Return the text's character n-grams, ignoring case and punctuation."""
    words = re.findall(r"\w+", text.casefold())
    padded = " " + " ".join(words) + " "
    starts = range(len(padded) - _NGRAM_LENGTH + 1)
    return {padded[start : start + _NGRAM_LENGTH] for start in starts}
