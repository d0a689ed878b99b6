"""All that a tuning run is given, checked before any model loads."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leap_core.errors import InputError
from leap_core.files import LabelledRow, label_key, labelled_from_records, read_labelled
from leap_core.models.names import DEFAULT_EDGE, cloud_name
from leap_core.storage import digest
from leap_core.tasks.task import Splits, Task
from leap_core.tuning.defaults import CALLS_PER_TEST_ROW, FEWEST_ROWS, RECIPE
from leap_core.tuning.splitting import split
from leap_core.tuning.task_from_rows import as_row, infer_task

Table = str | os.PathLike[str] | Iterable[Mapping[str, Any]]


@dataclass(frozen=True)
class Plan:
    inputs: list[str]
    task: Task
    splits: Splits
    label_counts: dict[str, int]
    cloud: str
    base_url: str | None
    edge: str
    budget: int
    seed: int

    @property
    def reserved(self) -> int:
        """Calls set aside for the final comparison."""
        return CALLS_PER_TEST_ROW * len(self.splits.test)

    @property
    def settings(self) -> dict[str, Any]:
        """What must be the same for a run to go on. It never says where an endpoint is."""
        return {
            "inputs": self.inputs,
            "rows": self.splits.fingerprint,
            "template": digest(self.task.stored()),
            "cloud": self.cloud,
            "endpoint": bool(self.base_url),
            "edge": self.edge,
            "seed": self.seed,
            "recipe": RECIPE,
        }


def make_plan(
    data: Table,
    inputs: str | Sequence[str],
    label: str,
    template: str | None,
    cloud: str | None,
    base_url: str | None,
    edge: str | None,
    budget: int,
    seed: int,
    test: Table | None,
) -> Plan:
    inputs = [inputs] if isinstance(inputs, str) else list(inputs)
    for name, value in (("budget", budget), ("seed", seed)):
        if not isinstance(value, int):
            raise InputError(f"`{name}` must be a whole number, not {value!r}.")
    cloud = cloud_name(cloud, base_url)
    labelled = _read(data, inputs, label)
    counts = dict(sorted(Counter(row.label for row in labelled).items(), key=_commonest_first))
    if len(counts) == 1:
        raise InputError(f"Only one class: every row of {label!r} is {next(iter(counts))!r}.")
    if len(labelled) < FEWEST_ROWS:
        raise InputError(f"Too few rows: {len(labelled)}; tuning needs {FEWEST_ROWS}.")
    task = infer_task(labelled, inputs, template)
    held_out = (
        None if test is None else [as_row(task, r, inputs) for r in _read(test, inputs, label)]
    )
    if held_out == []:
        raise InputError("There are no test rows.")
    splits = split(task, [as_row(task, row, inputs) for row in labelled], held_out, seed)
    cloud = cloud if base_url else _located(cloud)
    plan = Plan(
        inputs, task, splits, counts, cloud, base_url, _located(edge or DEFAULT_EDGE), budget, seed
    )
    if budget < (least := plan.reserved + len(splits.selection)):
        raise InputError(
            f"A budget of {budget} is too small: the final comparison takes {plan.reserved} calls, "
            f"and {least} are needed before any tuning."
        )
    return plan


def _read(table: Table, inputs: list[str], label: str) -> list[LabelledRow]:
    if isinstance(table, str | os.PathLike):
        return read_labelled(table, inputs, label)
    return labelled_from_records(table, inputs, label)


def _located(model: str) -> str:
    """A relative folder gets a leading dot, which tells it from a name on the Hub."""
    is_local = (Path(model) / "config.json").is_file()
    return os.path.join(".", os.path.normpath(model)) if is_local else str(model)


def _commonest_first(item: tuple[str, int]) -> tuple[int, str]:
    return -item[1], label_key(item[0])
