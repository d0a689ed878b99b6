"""The few-shot cloud, as a rival: the plain prompt behind some solved rows."""

from dataclasses import replace

from leap_core.tasks.task import Row, Splits, Task

_FEWEST, _MOST = 4, 16
_CHARACTERS = 1200  # of all examples together, so that a model of 512 tokens still reads them


def few_shot(task: Task, splits: Splits) -> tuple[Task, list[Row]]:
    """The task and the test rows, with an example of each label as far as they fit."""
    pool = splits.lower + splits.upper
    firsts = list({row.answer: row for row in reversed(pool)}.values())[::-1] if task.labels else []
    chosen = (firsts + [row for row in pool if row not in firsts])[: max(_FEWEST, len(firsts))]
    shown: list[str] = []
    for row in chosen[:_MOST]:
        text = " | ".join(row.fields.values())[: _CHARACTERS // _FEWEST]
        example = f"Example: {text}\nAnswer: {row.answer}"
        if len(shown) < _FEWEST or sum(map(len, shown)) + len(example) <= _CHARACTERS:
            shown.append(example)
    examples = "\n".join(shown)
    rows = [replace(row, fields={**row.fields, "examples": examples}) for row in splits.test]
    return replace(task, manual_template="{examples}\n\n" + task.manual_template), rows
