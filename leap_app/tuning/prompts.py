"""Prompts that suit a user's rows."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from leap_app.defaults import MOST_ANSWER_TOKENS
from leap_app.endpoint.costs import tokens_in
from leap_app.files import LabelledRow, label_key
from leap_app.options import Options
from leap_app.tuning.kinds import Kind
from leap_core.errors import InputError
from leap_core.task import Row, Task
from leap_core.tools import call_for, run_call

_PLACEHOLDER = re.compile(r"\{\{([^{}\n]+)\}\}|\{([^{}\n]+)\}|\[([^\[\]\n]+)\]")
_HINT_WITH_LEAD = re.compile(r"(?:\b(?:note|hint|info)\s*:)?[ ]*\{hint\}\.?\n?", re.IGNORECASE)
_CELL = re.compile(r"(?<!\{)\{(input\d+)\}")
_LISTED_FOR_ADAPTER = 4  # a longer list of labels costs the adapter more time than it gains
_CALCULATION = "Show the calculation."


def field_names(inputs: Sequence[str]) -> dict[str, str]:
    """Our name for each column, so that a column may itself be called `hint` or `reply`."""
    return {column: f"input{number}" for number, column in enumerate(inputs, start=1)}


def is_rewrite(template: str | None, inputs: Sequence[str]) -> bool:
    """Whether the template shows the cloud a hint, and none of the row."""
    return template is not None and "{input" not in _parsed(template, field_names(inputs))


def basic_task(kind: Kind, inputs: Sequence[str], template: str | None) -> Task:
    """What every task starts from: the prompts of written hints, and the simpler reader."""
    names, labels = field_names(inputs), kind.labels
    shown = "\n".join(_question(kind, inputs) + _options(kind, inputs))
    if kind.options:
        ask = short_ask = "Which option is right?"
    elif labels:
        ask = f"Which of these labels fits best: {'; '.join(map(_literal, labels))}?"
        short_ask = ask if len(labels) <= _LISTED_FOR_ADAPTER else "What is this about?"
    else:
        ask = short_ask = "What is the answer?"
    form = "option" if kind.options else "label" if labels else "answer"
    default = f"{shown}\nNote: {{hint}}\n{ask} Reply with the {form} only."
    cloud, manual = _cloud_templates(
        default if template is None else _parsed(template, names), shown
    )
    return Task(
        kind="choice" if labels or kind.options else "text",
        metric="accuracy" if labels or kind.options else "token_f1",
        cloud_template=cloud,
        manual_template=manual,
        hint_template=f"{shown}\n{ask}",
        adapter_template=f"Guess: {{reply}}\n{shown}\n{short_ask}",
        hint_tokens=6,
        reply_tokens=32,
        labels=labels,
        option_fields=[names[column] for column in kind.options],
    )


def written_task(kind: Kind, inputs: Sequence[str], options: Options) -> Task:
    task = basic_task(kind, inputs, options.template)
    # A user's template may ask for reasoning, or for a format of its own.
    task = replace(
        task, reading="conclusion", wording="any_script", structured=not options.template
    )
    if options.tool:
        shown = "\n".join(_question(kind, inputs))
        task = replace(task, kind="tool", metric="accuracy", reply_tokens=64, answer_tokens=32)
        task = replace(task, adapter_template=f"Reply: {{reply}}\n{shown}\nWrite the calculation:")
        if not options.template:
            cloud, manual = _cloud_templates(f"{shown}\nNote: {{hint}}\n{_CALCULATION}", shown)
            task = replace(task, cloud_template=cloud, manual_template=manual)
    return _with_metric(task, options.metric)


def selected_task(kind: Kind, inputs: Sequence[str], options: Options) -> Task:
    """Here `hint_template` shows a solved row, and `adapter_template` asks the edge model."""
    task = written_task(kind, inputs, options)
    question = _question(kind, inputs)
    if len(question) == 1:
        lead = "Text" if kind.labels and not kind.options else "Question"
        question = [f"{lead}: {question[0].rpartition(' ')[2]}"]
    shown = "\n".join(question)
    asking = "Write the calculation:" if options.tool else "Answer:"
    task = replace(task, hint_template=shown, adapter_template=f"{shown}\n{asking}")
    if options.template:
        return task
    if kind.options:
        return replace(
            task, cloud_template=f"{{examples}}{shown}\nWhich option is right?\n{{hint}}"
        )
    if kind.labels:
        return replace(
            task,
            cloud_template=f"{{examples}}{shown}\nWhich label fits this text best?\n{{hint}}",
            manual_template=f"{shown}\nWhich of these labels fits best: {{labels}}? "
            "Reply with the label only.",
        )
    ask = _CALCULATION if options.tool else "Reply with the answer only."
    return replace(
        task,
        cloud_template=f"{{examples}}{shown}\n{{hint}}{ask}",
        manual_template=f"{shown}\n{ask}",
    )


def with_room_for_answers(task: Task, rows: Sequence[LabelledRow]) -> Task:
    """No tokeniser is loaded yet, and none needs more than a token a byte."""
    if task.kind != "text":
        return task
    if long := next((row for row in rows if tokens_in(row.label) > MOST_ANSWER_TOKENS / 2), None):
        raise InputError(
            f"{long.place} has an answer of {len(long.label):,} characters. LEAP writes short "
            f"answers, of at most about {MOST_ANSWER_TOKENS // 2} words and marks."
        )
    longest = min(
        max(len(row.label.encode(errors="replace")) for row in rows) + 2, MOST_ANSWER_TOKENS
    )
    more = max(0, longest - task.answer_tokens)
    return replace(
        task, answer_tokens=task.answer_tokens + more, reply_tokens=task.reply_tokens + more
    )


def with_rows_set_apart(task: Task, hints: str) -> Task:
    """What the cloud is shown of a row stands in quotation marks. An option is no such text."""
    names = ["cloud_template", "manual_template"] + ["hint_template"] * (hints == "selected")

    def quoted(match: re.Match[str]) -> str:
        return match[0] if match[1] in task.option_fields else f"{{{match[1]}!q}}"

    changed: dict[str, Any] = {name: _CELL.sub(quoted, getattr(task, name)) for name in names}
    return replace(task, **changed)


def solved_template(task: Task, inputs: Sequence[str]) -> str:
    """How the plain prompt shows a row, without what it asks."""
    if not task.structured:  # a user's template, which may hold a row anywhere
        return "\n".join(_question(Kind(), inputs))
    return task.manual_template.rpartition("\n")[0]


def as_rows(task: Task, rows: Sequence[LabelledRow], inputs: Sequence[str]) -> list[Row]:
    """The rows with their labels spelt as the task spells them."""
    names, labels = field_names(inputs), _spellings(task.labels)

    def as_row(row: LabelledRow) -> Row:
        fields = {name: row.cells[column] for column, name in names.items()}
        if task.kind == "tool":
            if not (call := call_for(row.label, " ".join(fields.values()))):
                raise InputError(
                    f"{row.place} has the label {row.label[:40]!r}. With the calculator, a label "
                    "is a number, or a formula such as (7 - 2) * 3."
                )
            return Row(fields, run_call(call), call)
        if task.kind != "choice":
            return Row(fields, row.label)
        spellings = labels or _spellings(task.options(Row(fields)))
        if label_key(row.label) not in spellings:
            raise InputError(
                f"{row.place} of the test rows has the label {row.label!r}, which is none of: "
                f"{', '.join(map(repr, spellings.values()))}."
            )
        return Row(fields, spellings[label_key(row.label)])

    return list(map(as_row, rows))


def _spellings(options: Sequence[str]) -> dict[str, str]:
    return {label_key(option): option for option in options}


def _question(kind: Kind, inputs: Sequence[str]) -> list[str]:
    columns = field_names(inputs).items()
    return [f"{_literal(c)}: {{{name}}}" for c, name in columns if c not in kind.options]


def _options(kind: Kind, inputs: Sequence[str]) -> list[str]:
    names = field_names(inputs)
    marks = [f"({_literal(label)})" for label in kind.labels] or ["-"] * len(kind.options)
    lines = [f"{m} {{{names[c]}}}" for m, c in zip(marks, kind.options, strict=False)]
    return ["Options:", *lines] if lines else []


def _with_metric(task: Task, asked: str | None) -> Task:
    if asked == "macro-f1" and task.labels:
        return replace(task, metric="macro_f1")
    if asked == "accuracy":
        return replace(task, metric="accuracy")
    if asked is None or (asked == "token-f1" and task.kind == "text"):
        return task
    suits = "a fixed set of labels" if asked == "macro-f1" else "free text"
    raise InputError(f"The metric {asked} is for {suits}, which these rows are not. See --kind.")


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
    return re.sub(r"\{(input\d+|hint|reply|examples)(!q)?\}", r"{\g<0>}", text)
