"""The sets whose answer is yes or no.

The cloud's templates are the paper's Table 7. The edge model's are ours.
"""

from collections.abc import Callable
from typing import Literal

from leap_core.tasks.task import Row, Task
from leap_paper.datasets.public import Record, labelled, plain

LABELS = ["no", "yes"]
_ASK = 'First respond ONLY with "Yes" or "No", then give some explanation.'
# Without such a note, a small cloud often gives neither word. flan-t5-small cannot be told to
# write one, but it can be asked to punctuate one. The rivals that search start from it too.
FIRST_NOTE = "Is it true, yes or no?"


def _task(
    cloud: str, manual: str, hint: str, adapter: str, metric: Literal["accuracy", "macro_f1"]
) -> Task:
    return Task(
        kind="choice",
        metric=metric,
        cloud_template=f"{cloud} {_ASK}",
        manual_template=f"{manual} {_ASK}",
        hint_template=hint,
        # The raw reply often rambles here, and a briefly trained adapter is misled by it.
        adapter_template="Guess: {read}\n" + adapter,
        hint_tokens=10,
        reply_tokens=20,
        labels=LABELS,
        cloud_labels=["No", "Yes"],
    )


def note_task(question: str, topic: str, adapter: str) -> Task:
    hint = f"Topic: {topic}\nAdd punctuation: Is it true yes or no"
    return _task(question + " Note: {hint}.", question, hint, adapter, "accuracy")


def rewrite_task(question: str, hint: str, adapter: str) -> Task:
    return _task(question.replace("{text}", "{hint}"), question, hint, adapter, "macro_f1")


def from_columns(**columns: str) -> Callable[[Record], Row]:
    def row(record: Record) -> Row:
        fields = {name: plain(record[column]) for name, column in columns.items()}
        return Row(fields, labelled(LABELS, record["label"]))

    return row
