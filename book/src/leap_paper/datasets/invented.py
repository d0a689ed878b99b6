"""Rows that we made up, for traces that a record may hold and for runs without a download."""

import random
from collections.abc import Sequence
from itertools import product

from leap_core.seeds import derive_seed
from leap_core.tasks.task import Row, Splits, Task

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

SUMS = [
    Row(
        {"question": "Soup is 4.35 dollars and bread is 1.80 dollars. What do both cost?"},
        "6.15",
        "Calculate(4.35 + 1.80)",
    ),
    Row(
        {"question": "A tile covers 12.25 square feet. What area do 8 tiles cover?"},
        "98",
        "Calculate(12.25 * 8)",
    ),
]
COUNTS = [
    Row({"question": "How often is 's' found in 'sassafras'?"}, "4"),
    Row({"question": "Count 'e' in 'beekeeper'."}, "5"),
]
PROBLEMS = [
    Row({"question": "Plant a row of tulips"}),
    Row({"question": "Ana has 3 boxes of 12 eggs and breaks 5. How many whole eggs are left?"}),
]

# A row or two for each public set, which also name its fields.
SAMPLES = {
    "mrpc": [
        Row({"sentence1": "The mill shut in May.", "sentence2": "In May the mill closed."}, "yes"),
        Row({"sentence1": "Sales rose by a tenth.", "sentence2": "Sales staff went home."}, "no"),
    ],
    "tweets_hate": [Row({"text": "sunny morning at the lake #weekend"}, "no")],
    "wiki_toxic": [Row({"text": "Thanks, I have added a source for that date."}, "no")],
    "felm": [Row({"question": "How many legs has a spider?", "response": "It has six."}, "no")],
    "boolq": [
        Row({"question": "is the ferry free", "passage": "The ferry charges no fare."}, "yes")
    ],
    "wic": [
        Row(
            {"word": "bank", "sentence1": "The bank lent money.", "sentence2": "A river bank."},
            "no",
        )
    ],
    "copa": [
        Row(
            {
                "premise": "The pavement was wet.",
                "question": "cause",
                "choice1": "The sun was out.",
                "choice2": "It had rained.",
            },
            "It had rained.",
        )
    ],
    "swag": [
        Row(
            {
                "startphrase": "A cook cracks an egg over a pan. She",
                "ending0": "paints the fence.",
                "ending1": "fries it.",
                "ending2": "dives into the pool.",
                "ending3": "tunes a violin.",
            },
            "fries it.",
        )
    ],
    "squad": [
        Row({"passage": "The dam was built in 1931.", "question": "When was it built?"}, "1931")
    ],
    "drop": [Row({"passage": "Ash won 7 games, Elm 4.", "question": "Who won more games?"}, "Ash")],
    "ape210k": [Row({"question": "一支笔3元，买4支要多少元？"}, "12", "Calculate(3*4)")],
}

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


def shaped(
    task: Task, names: Sequence[str], seed: int, training: int, selection: int, test: int
) -> Splits:
    """The same rows in the shape of any task, whose rows have these fields."""

    def reshaped(row: Row) -> Row:
        sentence, positive = row.fields["sentence"], row.answer == "positive"
        fields = dict.fromkeys(names, "the film") | {names[0]: sentence}
        fields |= dict(zip(task.option_fields, ("negative", "positive", *SUBJECTS), strict=False))
        if task.kind == "choice":
            return Row(fields, task.options(Row(fields))[positive])
        if task.kind == "tool":
            return Row(fields, str(1 + positive), f"Calculate(1+{int(positive)})")
        return Row(fields, row.answer)

    parts = vars(reviews(seed, training, selection, test)).values()
    return Splits(*([reshaped(row) for row in rows] for rows in parts))
