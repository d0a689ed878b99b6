"""What kind of task a user's rows are, and prompts that suit it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import product

from leap_core.errors import InputError
from leap_core.files import LabelledRow, label_key
from leap_core.tasks.task import Row, Task
from leap_core.tuning.defaults import MOST_LABELS

_OPTION_COLUMN = re.compile(r"(option|choice|answer|ending|opt|)[\s_-]*([a-z]|\d)")
_PLACEHOLDER = re.compile(r"\{\{([^{}\n]+)\}\}|\{([^{}\n]+)\}|\[([^\[\]\n]+)\]")
_HINT_WITH_LEAD = re.compile(r"(?:\b(?:note|hint|info)\s*:)?[ ]*\{hint\}\.?\n?", re.IGNORECASE)
_LISTED_FOR_ADAPTER = 4  # a longer list of labels costs the adapter more time than it gains


def field_names(inputs: Sequence[str]) -> dict[str, str]:
    """Our name for each column, so that a column may itself be called `hint` or `reply`."""
    return {column: f"input{number}" for number, column in enumerate(inputs, start=1)}


def infer_task(rows: Sequence[LabelledRow], inputs: Sequence[str], template: str | None) -> Task:
    names, labels = field_names(inputs), sorted({row.label for row in rows}, key=label_key)
    few = len(labels) <= min(MOST_LABELS, len(rows) / 3)
    options = _lettered_options(labels, inputs) if few else []
    if not options:
        options = _columns_holding_the_label(rows, inputs)
        labels = labels if few and not options else []
    lines = [
        f"{_literal(column)}: {{{name}}}" for column, name in names.items() if column not in options
    ]
    if options:
        marks = [f"({_literal(label)})" for label in labels] or ["-"] * len(options)
        lines += ["Options:", *(f"{m} {{{names[c]}}}" for m, c in zip(marks, options, strict=True))]
        ask = short_ask = "Which option is right?"
    elif labels:
        ask = f"Which of these labels fits best: {'; '.join(map(_literal, labels))}?"
        short_ask = ask if len(labels) <= _LISTED_FOR_ADAPTER else "What is this about?"
    else:
        ask = short_ask = "What is the answer?"
    shown = "\n".join(lines)
    form = "option" if options else "label" if labels else "answer"
    default = f"{shown}\nNote: {{hint}}\n{ask} Reply with the {form} only."
    cloud, manual = _cloud_templates(
        default if template is None else _parsed(template, names), shown
    )
    return Task(
        kind="choice" if labels or options else "text",
        metric="accuracy" if labels or options else "token_f1",
        cloud_template=cloud,
        manual_template=manual,
        hint_template=f"{shown}\n{ask}",
        adapter_template=f"Guess: {{reply}}\n{shown}\n{short_ask}",
        hint_tokens=6,
        reply_tokens=32,
        labels=labels,
        option_fields=[names[column] for column in options],
    )


def as_row(task: Task, row: LabelledRow, inputs: Sequence[str]) -> Row:
    """The row with its label spelt as the task spells it."""
    fields = {name: row.cells[column] for column, name in field_names(inputs).items()}
    if task.kind != "choice":
        return Row(fields, row.label)
    spellings = {label_key(option): option for option in task.options(Row(fields))}
    if label_key(row.label) not in spellings:
        raise InputError(
            f"{row.place} of the test rows has the label {row.label!r}, which is none of: "
            f"{', '.join(map(repr, spellings.values()))}."
        )
    return Row(fields, spellings[label_key(row.label)])


def _lettered_options(labels: list[str], inputs: Sequence[str]) -> list[str]:
    """The columns that labels such as A to D, 0 to 3 or the columns' own names point to."""
    by_name = {label_key(column): column for column in inputs}
    if all(label_key(label) in by_name for label in labels):
        return [by_name[label_key(label)] for label in labels]
    runs = [list(run[: len(labels)]) for run in ("abcdefghi", "012345678", "123456789")]
    if [label.lower() for label in labels] not in runs:
        return []
    families: dict[str, dict[str, str]] = defaultdict(dict)
    for column in inputs:
        if match := _OPTION_COLUMN.fullmatch(column.strip().lower()):
            families[match[1]][match[2]] = column
    # Two bare columns `a` and `b`, with labels 0 and 1, are more likely a pair to be judged.
    if len(labels) == 2:
        families.pop("", None)
    for marked, run in product(families.values(), runs):
        if sorted(marked.keys() - {"q"}) == run:
            return [marked[mark] for mark in run]
    return []


def _columns_holding_the_label(rows: Sequence[LabelledRow], inputs: Sequence[str]) -> list[str]:
    """The option columns of a multiple choice whose label is the right option's own text."""
    found: set[str] = set()
    for row in rows:
        holding = {c for c in inputs if label_key(row.cells[c]) == label_key(row.label)}
        if not holding:
            return []
        found |= holding
    return [column for column in inputs if column in found] if len(found) > 1 else []


def _parsed(template: str, names: dict[str, str]) -> str:
    """A user's template, with `{column}`, `{{column}}` or the paper's `[COLUMN]`, in our names."""
    known = {"hint": "hint", "optimized_info": "hint"} | {label_key(c): n for c, n in names.items()}

    def translated(match: re.Match[str]) -> str:
        word = match[1] or match[2] or match[3]
        if label_key(word) in known:
            return "{" + known[label_key(word)] + "}"
        if not match[3] and word.strip().isidentifier():
            valid = ", ".join("{" + name + "}" for name in [*names, "hint"])
            raise InputError(f"The template has {match[0]}, which is none of: {valid}.")
        return match[0]

    parsed = _PLACEHOLDER.sub(translated, template)
    if not any("{" + name + "}" in parsed for name in known.values()):
        raise InputError(
            f"The template must hold {{hint}} or a column, such as {{{next(iter(names))}}}."
        )
    return parsed


def _cloud_templates(template: str, shown: str) -> tuple[str, str]:
    """The cloud's prompt with a hint, and without one."""
    if "{hint}" not in template:
        return template + "\nNote: {hint}", template
    if re.search(r"\{input\d+\}", template):
        return template, _HINT_WITH_LEAD.sub("", template)
    return template, template.replace("{hint}", shown)


def _literal(text: str) -> str:
    return re.sub(r"\{(input\d+|hint|reply|examples)\}", r"{\g<0>}", text)
