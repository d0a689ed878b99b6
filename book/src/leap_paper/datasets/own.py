"""A researcher's own rows as a data set."""

import random
import re
from collections.abc import Sequence
from functools import partial

from leap_core.errors import InputError
from leap_core.seeds import derive_seed
from leap_core.task import Row, Splits, Task
from leap_paper.datasets.dataset import Dataset, slots

_FEWEST = 12  # training rows, which leave three for selection
_MOST_SELECTION = 200


def dataset(name: str, task: Task, training: Sequence[Row], test: Sequence[Row]) -> Dataset:
    """Each seed sets a quarter of the training rows aside for selection, up to 200."""
    if not re.fullmatch(r"[\w-]+", name):
        raise InputError(f"A data set's name has only letters, digits, _ and -, unlike {name!r}.")
    for part, rows in (("training", training), ("test", test)):
        for number, row in enumerate(rows, start=1):
            _check(task, row, f"{name}, {part} row {number}")
    tested = {_text(row) for row in test}
    pool = list({_text(row): row for row in training if _text(row) not in tested}.values())
    if len(pool) < _FEWEST or not test:
        raise InputError(
            f"{name} needs a test row, and {_FEWEST} distinct training rows that are not tested. "
            f"It has {len(test)} and {len(pool)}."
        )
    selection = min(len(pool) // 4, _MOST_SELECTION)
    sizes = (len(pool) - selection, selection, len(test))
    splitter = partial(_splits, pool, list(test))
    return Dataset(name, name, task, sizes, sizes, [], generated=splitter, experiment="own")


def _check(task: Task, row: Row, place: str) -> None:
    if not isinstance(row, Row) or not all(isinstance(t, str) for t in (*_text(row), row.answer)):
        raise InputError(f"{place} is no Row whose fields and answer are texts.")
    templates = (
        task.cloud_template,
        task.manual_template,
        task.hint_template,
        task.adapter_template,
    )
    needed = slots("\n".join(templates)) - {"hint", "reply", "read"} | set(task.option_fields)
    if missing := sorted(needed - row.fields.keys()):
        raise InputError(f"{place} has no field {missing[0]!r}, which the task names.")
    if task.kind == "choice" and row.answer not in task.options(row):
        raise InputError(f"{place} has the answer {row.answer!r}, not one of {task.options(row)}.")


def _text(row: Row) -> tuple[str, ...]:
    return tuple(text for _, text in sorted(row.fields.items()))


def _splits(
    pool: list[Row], tested: list[Row], seed: int, training: int, selection: int, test: int
) -> Splits:
    drawn = random.Random(derive_seed(seed, "own")).sample(pool, selection + training)
    rows = drawn[selection:]
    return Splits(rows[::2], rows[1::2], drawn[:selection], tested[:test])
