"""Which solved rows the few-shot cloud is shown in the final comparison."""

from collections.abc import Sequence
from dataclasses import replace

from leap_core.tasks.task import Row, Task

_FEWEST, _MOST = 4, 16
_CHARACTERS = 1200  # of all examples together, so that a model of 512 tokens still reads them


def shots(task: Task, pool: Sequence[Row]) -> list[Row]:
    """An example of each label, as far as they fit."""
    firsts = list({row.answer: row for row in reversed(pool)}.values())[::-1] if task.labels else []
    chosen = (firsts + [row for row in pool[:_MOST] if row not in firsts])[
        : max(_FEWEST, len(firsts))
    ]
    shown: list[Row] = []
    characters = 0
    for row in chosen[:_MOST]:
        room = _CHARACTERS // _FEWEST // len(row.fields)
        short = replace(row, fields={name: text[:room] for name, text in row.fields.items()})
        characters += sum(map(len, short.fields.values())) + len(row.answer)
        if len(shown) < _FEWEST or characters <= _CHARACTERS:
            shown.append(short)
    return shown
