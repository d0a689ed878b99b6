"""A choice among a row's own options.

The cloud's templates are the paper's Table 7. The edge model's are ours.
"""

from leap_core.task import Row, Task
from leap_paper.datasets.public import Record, labelled, plain

_NUMBERS = ["One", "Two", "Three", "Four"]


def task(question: str, allowed: str, options: list[str], hint: str, adapter: str) -> Task:
    ask = f"First respond ONLY with {allowed}, then give some explanation."
    return Task(
        kind="choice",
        metric="accuracy",
        cloud_template=f"{question} Note: {{hint}}. {ask}",
        manual_template=f"{question} {ask}",
        hint_template=hint,
        adapter_template="Guess: {reply}\n" + adapter,
        hint_tokens=6,
        reply_tokens=16,
        cloud_labels=_NUMBERS[: len(options)],
        option_fields=options,
    )


def row(record: Record, stem: list[str], options: list[str]) -> Row:
    fields = {name: plain(record[name]) for name in stem + options}
    return Row(fields, labelled([fields[name] for name in options], record["label"]))
