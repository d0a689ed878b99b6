"""Rows that we made up, for traces that a record may hold and for runs without a download."""

import random
from itertools import product

from leap_core.seeds import derive_seed
from leap_core.tasks.task import Row, Splits

REVIEWS = [
    Row({"sentence": sentence}, label)
    for sentence, label in [
        ("a warm , funny story that earns every one of its tears .", "positive"),
        ("two hours of noise in search of a single idea .", "negative"),
        ("the young lead carries the picture with astonishing ease .", "positive"),
        ("even the stunts look tired of being there .", "negative"),
        ("quiet and patient , it stays with you for days .", "positive"),
        ("handsome to look at , but nobody is home .", "negative"),
    ]
]

COMPARISONS = [
    Row({"question": "Which is more, 9.11 or 9.9?"}, "9.9"),
    Row({"question": "My score is 72.5 and yours is 72.48. What is the winning score?"}, "72.5"),
    Row({"question": "Choose the greater: 0.305 or 0.31."}, "0.31"),
]

SUBJECTS = ("the film", "the acting", "the script", "the ending", "the music", "the story")
VERDICTS = {
    "positive": ("wonderful", "moving", "a delight", "clever", "superb", "charming"),
    "negative": ("dull", "a mess", "tiresome", "clumsy", "awful", "lifeless"),
}


def reviews(seed: int, training: int, selection: int, test: int) -> Splits:
    """Up to 144 short rows in the shape of SST-2."""
    rows = [
        Row({"sentence": f"{subject} {verb} {verdict} ."}, label)
        for label, verdicts in VERDICTS.items()
        for subject, verb, verdict in product(SUBJECTS, ("is", "was"), verdicts)
    ]
    random.Random(0).shuffle(rows)
    test_rows, rest = rows[:test], rows[test:]
    random.Random(derive_seed(seed, "invented")).shuffle(rest)
    chosen = rest[selection : selection + training]
    return Splits(chosen[::2], chosen[1::2], rest[:selection], test_rows)
