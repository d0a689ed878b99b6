"""Rows that we made up, for traces that a record may hold and for runs without a download."""

import random
from collections.abc import Sequence
from itertools import product

from leap_core.seeds import derive_seed
from leap_core.task import Row, Splits, Task

PROBLEMS = [
    Row({"question": "Plant a row of tulips"}),
    Row({"question": "Ana has 3 boxes of 12 eggs and breaks 5. How many whole eggs are left?"}),
]

SUBJECTS = ("the film", "the acting", "the script", "the ending", "the music", "the story")
VERDICTS = {
    "positive": ("wonderful", "moving", "a delight", "clever", "superb", "charming"),
    "negative": ("dull", "a mess", "tiresome", "clumsy", "awful", "lifeless"),
}


def reviews(seed: int, training: int, selection: int, test: int) -> Splits:
    """Draw splits from 144 short reviews in the shape of SST-2."""
    rows = [
        Row({"sentence": f"{subject} {verb} {verdict} ."}, label)
        for label, verdicts in VERDICTS.items()
        for subject, verb, verdict in product(SUBJECTS, ("is", "was"), verdicts)
    ]
    random.Random(0).shuffle(rows)
    test_rows = rows[:test]
    rest = rows[test:]
    random.Random(derive_seed(seed, "invented")).shuffle(rest)
    training_rows = rest[selection : selection + training]
    return Splits(training_rows[::2], training_rows[1::2], rest[:selection], test_rows)


def shaped(
    task: Task, names: Sequence[str], seed: int, training: int, selection: int, test: int
) -> Splits:
    """Return the invented reviews in the shape of any task, whose rows have the fields `names`."""

    def reshaped(row: Row) -> Row:
        label_index = 1 if row.answer == "positive" else 0
        fields = dict.fromkeys(names, "the film")
        fields[names[0]] = row.fields["sentence"]
        fields |= dict(zip(task.option_fields, ("negative", "positive", *SUBJECTS), strict=False))
        if task.kind == "choice":
            return Row(fields, task.options(Row(fields))[label_index])
        if task.kind == "tool":
            return Row(fields, str(1 + label_index), f"Calculate(1+{label_index})")
        return Row(fields, row.answer)

    parts = vars(reviews(seed, training, selection, test)).values()
    return Splits(*([reshaped(row) for row in rows] for rows in parts))
