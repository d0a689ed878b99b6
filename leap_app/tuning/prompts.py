"""Building the `Task`, with its prompt templates, for a user's columns and labels.

A task has four templates. `cloud_template` is the cloud's prompt, and `manual_template` the same
without a hint, for the cloud-only baseline. `hint_template` and `adapter_template` are for the
local models. In all of them the input columns are `{input1}`, `{input2}` and so on.

The wording is part of each ledger key, so changing it makes users pay for their replies again.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from leap_app.defaults import MOST_ANSWER_TOKENS
from leap_app.endpoint.costs import tokens_in
from leap_app.files import LabelledRow, label_key
from leap_app.options import Options
from leap_app.tuning.kinds import Kind
from leap_app.tuning.templates import escape, parse_template, placeholder, with_and_without_hint
from leap_core.errors import InputError
from leap_core.formulas import call_for
from leap_core.task import Row, Task
from leap_core.tools import run_call

_UNESCAPED_INPUT = re.compile(r"(?<!\{)\{(?P<field>input\d+)\}")
_MAX_LABELS_FOR_ADAPTER = 4  # a longer list of labels costs the adapter more time than it gains
_ASK_FOR_CALCULATION = "Show the calculation."

# Limits in tokens. Hints and replies are a few words; a calculation needs twice a reply's room.
_HINT_TOKENS = 6
_REPLY_TOKENS = 32
_CALCULATION_REPLY_TOKENS = 64
_FORMULA_TOKENS = 32
_SPECIAL_TOKENS = 2  # a tokeniser may add one at each end of an answer


def field_names(inputs: Sequence[str]) -> dict[str, str]:
    """Map each input column to its field, so that a column may itself be called `hint`."""
    return {column: f"input{number}" for number, column in enumerate(inputs, start=1)}


def is_rewrite(template: str | None, inputs: Sequence[str]) -> bool:
    """Return whether a user's template shows the cloud a hint, and none of the row."""
    return template is not None and "{input" not in parse_template(template, field_names(inputs))


def written_task(kind: Kind, inputs: Sequence[str], options: Options) -> Task:
    """Return the task for written hints, the paper's form.

    `hint_template` asks a local model to write the hint, and `adapter_template` asks another to
    turn the cloud's reply into the answer.
    """
    row_template = "\n".join(_input_lines(kind, inputs) + _option_lines(kind, inputs))
    question, adapter_question, reply_format = _questions(kind)
    if options.template is None:
        template = f"{row_template}\nNote: {{hint}}\n{question} {reply_format}"
    else:
        template = parse_template(options.template, field_names(inputs))
    cloud_template, manual_template = with_and_without_hint(template, row_template)
    is_choice = bool(kind.labels or kind.options)
    task = Task(
        kind="choice" if is_choice else "text",
        metric="accuracy" if is_choice else "token_f1",
        cloud_template=cloud_template,
        manual_template=manual_template,
        hint_template=f"{row_template}\n{question}",
        adapter_template=f"Guess: {{reply}}\n{row_template}\n{adapter_question}",
        hint_tokens=_HINT_TOKENS,
        reply_tokens=_REPLY_TOKENS,
        labels=kind.labels,
        option_fields=[field_names(inputs)[column] for column in kind.options],
        # A user's template may ask for reasoning before the answer, or for a format of its own.
        reading="conclusion",
        structured=not options.template,
        wording="any_script",
    )
    if options.tool:
        task = _with_calculator(task, row_template, has_user_template=bool(options.template))
    return _with_metric(task, options.metric)


def selected_task(kind: Kind, inputs: Sequence[str], options: Options) -> Task:
    """Return the task for selected hints, the default form.

    Here `hint_template` shows one labelled example to the cloud, and `adapter_template` asks the
    edge model for its own answer. In `cloud_template`, `{examples}` stands for the retrieved
    examples and `{hint}` for the shortlist.
    """
    row_template = _selected_row_template(kind, inputs)
    edge_question = "Write the calculation:" if options.tool else "Answer:"
    task = replace(
        written_task(kind, inputs, options),
        hint_template=row_template,
        adapter_template=f"{row_template}\n{edge_question}",
    )
    if options.template:
        return task
    opening = f"{{examples}}{row_template}"
    if kind.options:
        return replace(task, cloud_template=f"{opening}\nWhich option is right?\n{{hint}}")
    if kind.labels:
        return replace(
            task,
            cloud_template=f"{opening}\nWhich label fits this text best?\n{{hint}}",
            manual_template=f"{row_template}\nWhich of these labels fits best: {{labels}}? "
            "Reply with the label only.",
        )
    instruction = _ASK_FOR_CALCULATION if options.tool else "Reply with the answer only."
    return replace(
        task,
        cloud_template=f"{opening}\n{{hint}}{instruction}",
        manual_template=f"{row_template}\n{instruction}",
    )


def with_room_for_answers(task: Task, rows: Sequence[LabelledRow]) -> Task:
    """Raise a free-text task's token limits to fit its longest label. Refuse very long labels."""
    if task.kind != "text":
        return task
    max_words = MOST_ANSWER_TOKENS // 2  # a word or a mark may take two tokens
    for row in rows:
        if tokens_in(row.label) > max_words:
            raise InputError(
                f"{row.place} has an answer of {len(row.label):,} characters. LEAP writes short "
                f"answers, of at most about {max_words} words and marks."
            )
    # No tokeniser is loaded yet, but none needs more than one token for each byte.
    longest_bytes = max(len(row.label.encode(errors="replace")) for row in rows)
    needed_tokens = min(longest_bytes + _SPECIAL_TOKENS, MOST_ANSWER_TOKENS)
    extra_tokens = max(0, needed_tokens - task.answer_tokens)
    return replace(
        task,
        answer_tokens=task.answer_tokens + extra_tokens,
        reply_tokens=task.reply_tokens + extra_tokens,
    )


def with_quoted_inputs(task: Task, hints: str) -> Task:
    """Quote the inputs in all that the cloud sees, to set a row's text apart from the instructions.

    The options of a multiple choice stay bare, since the cloud is to repeat one of them.
    """

    def quote_input(match: re.Match[str]) -> str:
        if match["field"] in task.option_fields:
            return match[0]
        return placeholder(f"{match['field']}!q")

    task = replace(
        task,
        cloud_template=_UNESCAPED_INPUT.sub(quote_input, task.cloud_template),
        manual_template=_UNESCAPED_INPUT.sub(quote_input, task.manual_template),
    )
    if hints == "selected":  # only then does this template reach the cloud
        task = replace(task, hint_template=_UNESCAPED_INPUT.sub(quote_input, task.hint_template))
    return task


def example_template(task: Task, inputs: Sequence[str]) -> str:
    """Return how the few-shot baseline shows an example: its own prompt without the question."""
    has_user_template = not task.structured
    if has_user_template:  # which may hold the row anywhere, so the columns are just listed
        return "\n".join(_input_lines(Kind(), inputs))
    without_last_line, _, _ = task.manual_template.rpartition("\n")
    return without_last_line


def as_rows(task: Task, examples: Sequence[LabelledRow], inputs: Sequence[str]) -> list[Row]:
    """Convert a table's examples to the task's rows, with each label spelt as the task has it."""
    field_of_column = field_names(inputs)
    label_spellings = _by_key(task.labels)  # made once: there may be a thousand labels
    rows = []
    for example in examples:
        fields = {name: example.cells[column] for column, name in field_of_column.items()}
        if task.kind == "tool":
            rows.append(_calculator_row(example, fields))
        elif task.kind == "choice":
            spellings = label_spellings or _by_key(task.options(Row(fields)))
            rows.append(Row(fields, _allowed_label(example, spellings)))
        else:
            rows.append(Row(fields, example.label))
    return rows


def _calculator_row(example: LabelledRow, fields: dict[str, str]) -> Row:
    """Return a row whose answer is the result of the number or formula in the example's label."""
    call = call_for(example.label, " ".join(fields.values()))
    if not call:
        raise InputError(
            f"{example.place} has the label {example.label[:40]!r}. With the calculator, a label "
            "is a number, or a formula such as (7 - 2) * 3."
        )
    return Row(fields, run_call(call), call)


def _allowed_label(example: LabelledRow, spellings: dict[str, str]) -> str:
    """Look the label up. Only a test row can fail: the training rows define what is allowed."""
    spelling = spellings.get(label_key(example.label))
    if spelling is None:
        raise InputError(
            f"{example.place} of the test rows has the label {example.label!r}, which is none of: "
            f"{', '.join(map(repr, spellings.values()))}."
        )
    return spelling


def _by_key(labels: Sequence[str]) -> dict[str, str]:
    return {label_key(label): label for label in labels}


def _questions(kind: Kind) -> tuple[str, str, str]:
    """Return the cloud's question, the adapter's, and the sentence on how the cloud is to reply."""
    if kind.options:
        question = "Which option is right?"
        return question, question, "Reply with the option only."
    if kind.labels:
        question = f"Which of these labels fits best: {'; '.join(map(escape, kind.labels))}?"
        is_short = len(kind.labels) <= _MAX_LABELS_FOR_ADAPTER
        adapter_question = question if is_short else "What is this about?"
        return question, adapter_question, "Reply with the label only."
    question = "What is the answer?"
    return question, question, "Reply with the answer only."


def _input_lines(kind: Kind, inputs: Sequence[str]) -> list[str]:
    """Return a line such as `subject: {input1}` for each input column that is not an option."""
    return [
        f"{escape(column)}: {placeholder(name)}"
        for column, name in field_names(inputs).items()
        if column not in kind.options
    ]


def _option_lines(kind: Kind, inputs: Sequence[str]) -> list[str]:
    """Return the lines that list a multiple choice's options, under their labels if it has any."""
    if not kind.options:
        return []
    field_of_column = field_names(inputs)
    lines = ["Options:"]
    for index, column in enumerate(kind.options):
        bullet = f"({escape(kind.labels[index])})" if kind.labels else "-"
        lines.append(f"{bullet} {placeholder(field_of_column[column])}")
    return lines


def _selected_row_template(kind: Kind, inputs: Sequence[str]) -> str:
    """Show a row without its options. A lone input is headed "Text" or "Question", not by name."""
    fields = [name for column, name in field_names(inputs).items() if column not in kind.options]
    if len(fields) != 1:
        return "\n".join(_input_lines(kind, inputs))
    is_classification = kind.labels and not kind.options
    heading = "Text" if is_classification else "Question"
    return f"{heading}: {placeholder(fields[0])}"


def _with_calculator(task: Task, row_template: str, has_user_template: bool) -> Task:
    """Make a free-text task one in which the adapter writes a formula for the calculator."""
    task = replace(
        task,
        kind="tool",
        metric="accuracy",
        reply_tokens=_CALCULATION_REPLY_TOKENS,
        answer_tokens=_FORMULA_TOKENS,
        adapter_template=f"Reply: {{reply}}\n{row_template}\nWrite the calculation:",
    )
    if has_user_template:
        return task
    template = f"{row_template}\nNote: {{hint}}\n{_ASK_FOR_CALCULATION}"
    cloud_template, manual_template = with_and_without_hint(template, row_template)
    return replace(task, cloud_template=cloud_template, manual_template=manual_template)


def _with_metric(task: Task, requested: str | None) -> Task:
    """Apply `--metric`, or refuse one that does not suit the kind of task."""
    if requested == "macro-f1" and task.labels:
        return replace(task, metric="macro_f1")
    if requested == "accuracy":
        return replace(task, metric="accuracy")
    if requested is None or (requested == "token-f1" and task.kind == "text"):
        return task
    suits = "a fixed set of labels" if requested == "macro-f1" else "free text"
    raise InputError(
        f"The metric {requested} is for {suits}, which these rows are not. See --kind."
    )
