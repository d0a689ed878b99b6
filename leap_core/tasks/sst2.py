"""SST-2: the sentiment of a sentence from a film review (Socher et al., 2013)."""

import random
from dataclasses import replace

from leap_core.errors import InputError
from leap_core.seeds import derive_seed
from leap_core.tasks.sources import Source
from leap_core.tasks.task import Row, Splits, Task

_ASK = 'First respond ONLY with "Great" or "Terrible", then give some explanation.'

# The cloud's template is the paper's Table 7: the hint replaces the sentence. The others are ours.
TASK = Task(
    kind="choice",
    metric="accuracy",
    cloud_template="How is the sentiment of sentence: {hint}? " + _ASK,
    manual_template="How is the sentiment of sentence: {sentence}? " + _ASK,
    hint_template="Review: {sentence}\nDoes the reviewer call it a good film or a bad film?",
    adapter_template="Guess: {reply}\nReview: {sentence}\nIs this review positive or negative?",
    hint_tokens=5,
    reply_tokens=16,
    labels=["negative", "positive"],
    cloud_labels=["Terrible", "Great"],
)

OTHER_EDGE_PROMPTS = {
    # The default offers two phrases, which makes good hints easy to find. This one offers none.
    "open": replace(
        TASK, hint_template="Review: {sentence}\nIn short, the reviewer says that it is"
    ),
    # A chat model answers in a whole sentence, so it needs more tokens to reach the verdict.
    "chat": replace(
        TASK,
        hint_template="Review: {sentence}\nIs the sentiment of this review positive or negative?",
        hint_tokens=8,
    ),
}

SOURCE = Source(
    name="sst2",
    hub_id="stanfordnlp/sst2",
    hub_files={
        "train": "data/train-00000-of-00001.parquet",
        "test": "data/validation-00000-of-00001.parquet",
    },
    columns=("sentence", "label"),
)


def splits(seed: int, training: int, selection: int, test: int) -> Splits:
    """The test rows are the same for every seed, and no file's order matters."""
    test_rows = _rows("test")[:test]
    held_out = {row.fields["sentence"] for row in test_rows}
    pool = [row for row in _rows("train") if row.fields["sentence"] not in held_out]
    if len(pool) < training + selection or len(test_rows) < test:
        raise InputError(
            f"SST-2 needs {training + selection} training and {test} test rows at this scale; "
            f"there are {len(pool)} and {len(test_rows)}."
        )
    random.Random(derive_seed(seed, "sst2")).shuffle(pool)
    # The training file is mostly phrases and the test file sentences, which are harder or easier
    # for each model. Whole sentences come first, for selection, and long phrases next.
    pool.sort(key=lambda row: _unlikeness_to_a_sentence(row.fields["sentence"]))
    rows = pool[selection : selection + training]
    return Splits(rows[::2], rows[1::2], pool[:selection], test_rows)


def _rows(split: str) -> list[Row]:
    rows = {}
    for record in SOURCE.read(split):
        if record["label"] not in (0, 1):
            raise InputError(f"An SST-2 label is 0 or 1, but {split} has {record['label']!r}.")
        sentence = " ".join(str(record["sentence"]).split())
        rows[sentence] = Row({"sentence": sentence}, TASK.labels[int(record["label"])])
    return sorted(rows.values(), key=lambda row: row.hash)


def _unlikeness_to_a_sentence(text: str) -> int:
    if len(text.split()) < 8:
        return 2
    return 0 if text.endswith((".", "!", "?")) else 1
