import re
from collections import Counter

import pytest

from leap_core.metrics import score
from leap_core.tools import run_call
from leap_paper.datasets import character_counting, float_arithmetic, float_comparison
from leap_paper.datasets.tickets import tickets


@pytest.mark.parametrize("module", [float_comparison, float_arithmetic, character_counting])
def test_answers_are_exact_and_test_wordings_are_unseen(module):
    splits = module.splits(0, 400, 60, 100)

    def wordings(rows):
        return {re.sub(r"\d+(\.\d+)?|'\w+'", "#", row.fields["question"]) for row in rows}

    seen = splits.training + splits.selection
    assert len({row.call for row in seen + splits.test}) == 560
    assert not wordings(splits.test) & wordings(seen)
    assert not wordings(splits.selection) & wordings(splits.training)
    for row in seen + splits.test:
        assert score(module.TASK, row, run_call(row.call)) == 1
        arguments = re.findall(r"[\d.]+|'\w+'", row.call)
        assert all(argument in row.fields["question"] for argument in arguments)
    other = module.splits(1, 400, 60, 100)
    assert other.test == splits.test and other.upper != splits.upper


def test_no_counted_word_is_in_two_parts():
    counts = Counter(word for words in character_counting.WORDS.values() for word in words)
    assert set(counts.values()) == {1}


def test_tickets_have_many_uneven_labels_of_several_words():
    counts = Counter(record["topic"] for record in tickets(600))
    assert len(counts) >= 12 and all(" " in label for label in counts)
    assert max(counts.values()) > 5 * min(counts.values())
