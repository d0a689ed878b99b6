"""All that a tuning run is given, checked before any model loads."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from leap_app import defaults
from leap_app.files import LabelledRow, label_key, labelled_from_records, read_labelled
from leap_app.options import Options
from leap_app.storage.migrate import PLAN_VERSION
from leap_app.tuning import prompts
from leap_app.tuning.kinds import Kind, infer_kind, label_warnings
from leap_app.tuning.pool import Labels, Pool, Table, read_labels, read_pool, with_labels
from leap_app.tuning.splitting import split, split_off_test, unsplit
from leap_core.errors import InputError
from leap_core.storage import digest
from leap_core.task import Row, Splits, Task


@dataclass(frozen=True)
class Plan:
    options: Options
    inputs: list[str]
    label: str | None
    hints: str
    task: Task
    splits: Splits
    label_counts: dict[str, int]
    recipe: dict[str, Any]  # of written hints
    has_own_test: bool = False
    pool: Pool = ()
    is_judged: bool = True  # whether there are solved rows enough to judge any choice by

    @property
    def cloud(self) -> str:
        usual = defaults.SELECTING_CLOUD if self.hints == "selected" else defaults.DEFAULT_CLOUD
        if function := self.options.cloud_function:
            return function.name
        name = str(self.options.cloud or usual)
        return name if self.options.base_url else _located(name)

    @property
    def edge(self) -> str:
        return _located(self.options.edge or defaults.DEFAULT_EDGE)

    @property
    def encoder(self) -> str:
        return _located(self.options.encoder or defaults.DEFAULT_ENCODER)

    @property
    def compared(self) -> int:
        """The rows of the final comparison: the test rows, or some cross-validated ones."""
        if self.splits.test or not self.is_judged:
            return len(self.splits.test)
        most = defaults.MOST_COMPARED_WITH_POOL if self.pool else defaults.MOST_TEST_ROWS
        # Half of the budget at three calls a row, or beside a pile a fifth at two.
        affordable = max(1, self.options.budget // (10 if self.pool else 6))
        return min(len(self.splits.training), most, affordable if self.makes_calls else most)

    @property
    def makes_calls(self) -> bool:
        """A pile teaches something even with no budget."""
        return self.options.budget != 0 or not self.pool

    @property
    def has_few_shot(self) -> bool:
        """Whether that prompt is among the rivals."""
        return self.options.examples and not self.pool

    @property
    def reserved(self) -> int:
        """Calls set aside for that comparison."""
        # After the default prompt a second call is the plain prompt, which is counted already.
        second = self.widens and bool(self.options.template)
        each = 1 if self.is_rewrite else 2 + self.has_few_shot + second
        return self.compared * each * self.makes_calls

    @property
    def widens(self) -> bool:
        """Whether the cloud may decline a shortlist, and is then asked again."""
        return self.hints == "selected" and self.task.classifies

    @property
    def is_rewrite(self) -> bool:
        return prompts.is_rewrite(self.options.template, self.inputs)

    @property
    def warnings(self) -> list[str]:
        options, labels = self.options, list(self.label_counts)
        return label_warnings(self.task, labels, bool(options.template), not options.kind)

    @property
    def marks(self) -> dict[str, str]:
        """Which rows were learnt from and which were tested, without their text."""
        parts = {"training": self.splits.training + self.splits.selection, "test": self.splits.test}
        return {name: " ".join(sorted(map(mark, rows))) for name, rows in parts.items()}

    @cached_property
    def to_learn(self) -> list[Row]:
        """The pile's distinct rows that nobody has solved, in an order that no file decides."""
        solved = {row.identity for row in self.splits.training + self.splits.test}
        rows = sorted((row for _, row in self.pool), key=lambda row: row.hash)
        new = {row.identity: row for row in rows if not (row.is_blank or row.identity in solved)}
        return list(new.values())

    @cached_property
    def pool_marks(self) -> list[str]:
        return [digest(row.identity, 12) for _, row in self.pool]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What must be the same for a run to go on. It never says where an endpoint is."""
        options = self.options
        settings = {
            "inputs": self.inputs,
            "rows": self.splits.fingerprint,
            "template": digest(self.task.stored()),
            "cloud": self.cloud,
            "endpoint": bool(self.options.base_url),
            "seed": options.seed,
        }
        if self.hints == "written":
            settings |= {"edge": self.edge, "recipe": self.recipe}
        else:
            settings |= {"hints": self.hints, "encoder": self.encoder}
            settings |= {"edge": self.edge} if self.task.kind != "choice" else {}
        later = {
            "plan": PLAN_VERSION,
            "chooses_encoder": self.hints == "selected" and not options.encoder,
            "pile": self.pool and digest([(number, row.fields) for number, row in self.pool]),
            "function": options.cloud_function is not None,
            "no_examples": not options.examples,
            "reply_tokens": options.reply_tokens,
            "extra_body": dict(options.extra_body or {}),
        }
        return settings | {name: value for name, value in later.items() if value}


def mark(row: Row) -> str:
    """A hash of its text and, behind a colon, one of its answer."""
    return f"{digest(row.identity, 12)}:{digest([row.answer, row.call], 6)}"


def text_marks(marks: Iterable[str]) -> set[str]:
    """Without the answers, so that a corrected row is still the same row."""
    return {each.partition(":")[0] for each in marks}


def make_plan(
    data: Table,
    inputs: str | Sequence[str],
    label: str | None,
    options: Options,
    test: Table | None = None,
    earlier: Mapping[str, Any] | None = None,
    compare: bool = True,
    unlabelled: Table | None = None,
    labels: Labels | None = None,
) -> Plan:
    """`earlier` is a run in the same folder. Without `compare`, no row or call is set aside."""
    inputs = [inputs] if isinstance(inputs, str) else list(inputs)
    named = {} if labels is None else read_labels(labels)
    if label is None and (test is not None or not named):
        way_on = "" if named else ", or the labels' names (--labels) if no row is solved"
        raise InputError(f"Give the column of right answers (--label){way_on}.")
    found = read_table(data, inputs, label, unsolved=True) if label else []
    labelled = with_labels([row for row in found if row.label], named)
    unsolved = [row for row in found if not row.label]
    pool = read_pool([unlabelled, None if label else data], unsolved, inputs)
    counts = dict(sorted(Counter(row.label for row in labelled).items(), key=_commonest_first))
    needs_no_rows = bool(named and pool)
    if len(counts) == 1 and not needs_no_rows:
        raise InputError(f"Only one class: every row of {label!r} is {next(iter(counts))!r}.")
    if len(labelled) < defaults.FEWEST_ROWS and not needs_no_rows:
        way_on = " With the labels' names (--labels) it needs none." * bool(pool)
        raise InputError(
            f"Too few rows: {len(labelled)}; tuning needs {defaults.FEWEST_ROWS}.{way_on}"
        )
    hints = _hints(options, inputs, earlier)
    task = _task(labelled, inputs, options, hints, named)
    if pool or named:
        _check_teachable(task, hints, pool, unsolved)
    task = prompts.with_room_for_answers(task, labelled)
    task = task if options.template else prompts.with_rows_set_apart(task, hints)
    rows, held_out = prompts.as_rows(task, labelled, inputs), None
    if test is not None and label:
        held_out = prompts.as_rows(task, read_table(test, inputs, label), inputs)
        if not held_out:
            raise InputError("There are no test rows.")
    most = defaults.MOST_ROWS
    if len(rows) > most:
        raise InputError(f"There are {len(rows):,} rows; tuning takes at most {most:,}.")
    learnable = {row.identity for row in rows} - {row.identity for row in held_out or []}
    has_most_labels = len(counts) >= max(2, len(named) / 2)
    is_judged = not needs_no_rows or (len(learnable) >= defaults.FEWEST_ROWS and has_most_labels)
    if hints == "written":
        splits = split(task, rows, held_out, options.seed)
    elif not is_judged:
        splits = unsplit(rows, held_out or [])
    else:
        splits = split_off_test(task, rows, held_out if compare else [], options.seed)
    counts |= {name: 0 for name in named if name not in counts}
    plan = Plan(options, inputs, label, hints, task, splits, counts, defaults.RECIPE)
    plan = replace(plan, has_own_test=test is not None, pool=pool, is_judged=is_judged)
    if pool and not plan.to_learn and (unlabelled is not None or not is_judged):
        raise InputError("Every row of the pile is blank, or has the text of a solved row.")
    plan = plan if plan.to_learn else replace(plan, pool=())
    reserved = plan.reserved if compare else 0
    least = reserved + (len(splits.selection) or defaults.FEWEST_CALLS)
    if options.budget < least and plan.makes_calls:
        raise InputError(
            f"A budget of {options.budget} is too small: the final comparison takes {reserved} "
            f"calls, and {least} are needed before any tuning."
        )
    return plan


def _hints(options: Options, inputs: list[str], earlier: Mapping[str, Any] | None) -> str:
    is_rewrite = prompts.is_rewrite(options.template, inputs)
    was_written = earlier is not None and "recipe" in earlier["settings"]
    hints = options.hints or ("written" if is_rewrite or was_written else "selected")
    if hints == "selected" and is_rewrite:
        raise InputError(
            "A template without a column is a rewrite, which needs written hints: selected ones "
            "would send rows' text. Leave out `hints`, or put a column in the template."
        )
    if hints == "written" and options.encoder:
        raise InputError(
            "`encoder` is for selected hints. Give `hints` as selected, or no encoder."
        )
    return hints


def _task(
    rows: list[LabelledRow],
    inputs: list[str],
    options: Options,
    hints: str,
    named: dict[str, str],
) -> Task:
    if named:
        if options.tool or options.kind not in (None, "classification"):
            raise InputError("`labels` (--labels) is for a classification, with no other kind.")
        options = replace(options, kind="classification")
    kind = Kind() if options.tool else infer_kind(rows, inputs, options.kind)
    kind = Kind(sorted(named, key=label_key)) if named else kind
    if hints == "written":
        return prompts.written_task(kind, inputs, options)
    if options.edge and (kind.labels or kind.options):
        raise InputError(
            "With selected hints a choice needs no `edge`: its model is the `encoder`. For the "
            "paper's form with this edge model, add `hints` as written (--hints written)."
        )
    descriptions = {name: text for name, text in named.items() if text}
    return replace(prompts.selected_task(kind, inputs, options), descriptions=descriptions)


def _check_teachable(task: Task, hints: str, pool: Pool, unsolved: list[LabelledRow]) -> None:
    if hints != "selected" or not task.classifies:
        empty = "".join(f"{row.place}: the label is empty. " for row in unsolved[:1])
        raise InputError(
            f"{empty}Unlabelled rows and `labels` are for a classification with selected hints. "
            "Label those rows or leave them out, or give --kind classification if it is one."
        )
    if len(pool) * len(task.labels) > defaults.MOST_BELIEFS:
        raise InputError(
            f"The pile has {len(pool):,} rows. With {len(task.labels):,} labels the most is "
            f"{defaults.MOST_BELIEFS // len(task.labels):,}; answer the rest with `leap predict`."
        )


def read_table(
    table: Table, inputs: list[str], label: str, unsolved: bool = False
) -> list[LabelledRow]:
    if isinstance(table, str | os.PathLike):
        return read_labelled(table, inputs, label, unsolved)
    return labelled_from_records(table, inputs, label, unsolved)


def _located(model: str) -> str:
    """A relative folder gets a leading dot, which tells it from a name on the Hub."""
    is_local = (Path(model) / "config.json").is_file()
    return os.path.join(".", os.path.normpath(model)) if is_local else str(model)


def _commonest_first(item: tuple[str, int]) -> tuple[int, str]:
    return -item[1], label_key(item[0])
