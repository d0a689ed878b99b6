"""Selected hints: prompts that show the cloud the edge's shortlist and similar labelled examples.

`Selector` is the hinter, and its five weights x choose the prompt's style. `Listing` is the plain
prompt with every label. This module needs no torch, so that a dry run can show real prompts.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Any

import numpy as np

from leap_core.cloud.interface import Request
from leap_core.reading import read_choice
from leap_core.sandwich import Fits, Hint, Hinter, Trace
from leap_core.selected.excerpts import Cells, excerpt, largest_count
from leap_core.task import Filler, Row, Task, fill

# These limits bound the length of a prompt, and so the cost of a call.
MOST_CANDIDATES = 8  # on a shortlist
MOST_EXAMPLES = 2  # for each candidate label, or in all where there are no labels
EXAMPLE_CHARACTERS = 400  # of each input of a labelled example

_DEFAULT_CANDIDATES = 6  # at x = 0
_LEAST_ROW_CHARACTERS = 200  # a prompt with less of its row cannot be said to ask about it

NONE_FITS = "none of these"  # the option by which the cloud declines a shortlist
_DECLINING_WORDS = re.compile(r"\bnone of\b", re.IGNORECASE)

# What raising each coordinate of x does. Each is rounded to a whole step from the start, x = 0.
KNOBS = (
    "more candidates",
    "more labelled examples",
    "the edge's own opinion",
    "names in place of letters",
    "the likeliest example first",
)


@dataclass(frozen=True)
class Style:
    """The discrete settings of a prompt, which `Selector.style` decodes from x."""

    candidates: int  # the length of the shortlist
    examples: int  # labelled examples for each candidate
    opinion: bool  # show the edge's ranking of the candidates, or its draft of a written answer
    lettered: bool  # ask for an option's letter, not its name
    likeliest_first: bool  # otherwise the likeliest candidate's examples come last, next to the row
    share: float  # of a passage's sentences to keep; below 1 only where the answer is free text


class Listing(Hinter):
    """The plain prompt. It lists every label by name, and shows nothing of the edge's."""

    def __call__(self, traces: Sequence[Trace], x: Any) -> list[Hint]:
        return [_plain_hint(self.task, self.fill.fits, trace.row) for trace in traces]


class Selector(Hinter):
    """Builds each row's prompt from the edge's opinion of it, in the style that x encodes."""

    start = np.zeros(len(KNOBS))

    def __init__(self, task: Task, fits: Fits = lambda _: True, widens: bool = True) -> None:
        """`fits` tells whether a prompt is short enough for the cloud.

        With `widens`, a classification falls back from the shortlist to all labels: in a second
        call if the cloud declines the shortlist, and at once if the row is out of distribution.
        """
        super().__init__(task, fits)
        self.widens = widens and task.classifies
        self.most_calls = 2 if self.widens else 1
        is_a_label = any(spoken(label).casefold() == NONE_FITS for label in task.labels)
        can_decline = self.widens and task.structured and not is_a_label
        self._decline_options = [NONE_FITS] if can_decline else []

    def __call__(self, traces: Sequence[Trace], x: Any) -> list[Hint]:
        """Return each row's hint. x has shape (5,), or (rows, 5) to give each row its own."""
        x_by_row = np.broadcast_to(x.tolist(), (len(traces), len(KNOBS))).tolist()
        pairs = zip(traces, x_by_row, strict=True)
        return [self.hint(trace, self.style(row_x)) for trace, row_x in pairs]

    def again(self, trace: Trace) -> Request | None:
        """Return a second request with all labels if the reply declines the shortlist."""
        if not (self.widens and trace.hint.offered):
            return None
        answer = chosen(self.task, trace, trace.reply.text, self._decline_options)
        if answer:
            has_declined = answer in self._decline_options
        else:
            has_declined = bool(_DECLINING_WORDS.search(trace.reply.text))
        return self._hint_with_all_labels(trace).request if has_declined else None

    def style(self, x: Iterable[float]) -> Style:
        """Round x, whose coordinates `KNOBS` names, to the settings of a prompt."""
        candidates, examples, opinion, names, first = (round(value) for value in x)
        task = self.task
        # A label such as "B" would be taken for a letter. A user's template asks in its own way.
        has_one_letter_label = any(len(label) == 1 for label in task.labels)
        can_letter = task.structured and (bool(task.option_fields) or not has_one_letter_label)
        default_examples = 1 if task.classifies else 0
        # For free text the "candidates" are a passage's sentences, and each step down halves them.
        sentence_share = 2.0 ** min(candidates, 0) if task.kind == "text" else 1.0
        return Style(
            candidates=min(max(_DEFAULT_CANDIDATES + candidates, 2), MOST_CANDIDATES),
            examples=min(max(default_examples + examples, 0), MOST_EXAMPLES),
            opinion=opinion > 0,
            lettered=can_letter and names <= 0,
            likeliest_first=first > 0,
            share=sentence_share,
        )

    def hint(self, trace: Trace, style: Style) -> Hint:
        """Build one row's hint and request: labelled examples, the row, and then the advice."""
        if (
            self.widens and trace.opinion.is_ood
        ):  # out of distribution, so a shortlist would mislead
            return self._hint_with_all_labels(trace)
        shortlist = self._shortlist(trace, style)
        advice = self._advice(trace, shortlist, style)
        wanted_examples = self._examples(trace, style)
        prompt, is_shortened, examples = self._prompt(trace.row, style, wanted_examples, advice)
        request = self._request(prompt, trace.row, shortlist, style)
        text = (_format_examples(self.task, examples) + advice).strip()
        return Hint(text, request, is_shortened, shortlist, tuple(examples), advice.strip())

    def _hint_with_all_labels(self, trace: Trace) -> Hint:
        """Return the plain prompt, with every label or with as many of the likeliest as fit."""
        task = self.task
        fits = self.fill.fits
        if not task.structured:  # the user's own template lists no labels, so its hint must
            template = task.cloud_template.replace("{hint}", "It is one of these: {labels}.")
            task = replace(task, manual_template=template)
        if lists_every_label(task, fits, trace.row):
            return _plain_hint(task, fits, trace.row)

        ranking = np.argsort((-trace.opinion.logprobs).tolist(), kind="stable")

        def with_top_labels(count: int) -> Task:
            return replace(task, labels=[task.labels[index] for index in sorted(ranking[:count])])

        def has_room_for(count: int) -> bool:
            return lists_every_label(with_top_labels(count), fits, trace.row)

        count = largest_count(len(ranking) - 1, has_room_for)
        return _plain_hint(with_top_labels(count), fits, trace.row)

    def _shortlist(self, trace: Trace, style: Style) -> tuple[str, ...]:
        """Return the edge's top candidates, or none where the answer is not a choice.

        A cloud tends to echo the edge's ranking, so that is hidden unless the style shows it.
        """
        if self.task.kind != "choice":
            return ()
        candidates = trace.opinion.candidates[: style.candidates]
        if style.opinion:
            return tuple(candidates)
        if self.task.classifies:
            return tuple(sorted(candidates, key=spoken))
        return tuple(sorted(candidates, key=self.task.options(trace.row).index))

    def _advice(self, trace: Trace, shortlist: tuple[str, ...], style: Style) -> str:
        """Write the part of the hint that follows the row: the shortlist, or the edge's draft."""
        task = self.task
        if not shortlist:
            drafts = trace.opinion.candidates
            return f"A first try gave: {drafts[0]}\n" if style.opinion and drafts else ""

        names = [
            _option_text(task, trace.row, option) + _description(task, option)
            for option in shortlist
        ]
        if not task.structured:
            return f"It is probably one of these: {'; '.join(names)}."
        names += self._decline_options
        if style.lettered:
            lines = [f"{ascii_uppercase[index]}. {name}" for index, name in enumerate(names)]
            instruction = "Answer with the letter."
        else:
            lines = [f"- {name}" for name in names]
            instruction = "Answer with the option."
        return "\n".join(["OPTIONS:", *lines, instruction])

    def _examples(self, trace: Trace, style: Style) -> list[Row]:
        """Return the nearest labelled examples of each candidate, in the order to show them."""
        examples: list[Row] = []
        for nearest in trace.opinion.examples[: style.candidates]:
            examples += nearest[: style.examples]
        return examples if style.likeliest_first else examples[::-1]

    def _prompt(
        self, row: Row, style: Style, examples: list[Row], advice: str
    ) -> tuple[str, bool, list[Row]]:
        """Fill the template. Return the prompt, whether the row was cut, and the examples kept.

        A prompt that is too long first loses examples, then a passage's least relevant sentences,
        and last the ends of its longest texts.
        """
        template = self.task.cloud_template
        kept_examples = list(examples)

        def fits(cells: Cells) -> bool:
            return self.fill.fits(fill(template, self._values(cells, kept_examples, advice)))

        # The style may ask for an excerpt whatever the length. That does not count as a cut.
        wanted_cells = excerpt(self.task, row.fields, lambda cells: True, style.share)
        least_likely = -1 if style.likeliest_first else 0
        while kept_examples and not fits(wanted_cells):
            del kept_examples[least_likely]
        cells = excerpt(self.task, wanted_cells, fits)
        values = self._values(cells, kept_examples, advice)
        prompt, is_truncated = _fill_to_fit(self.fill.fits, template, values)
        return prompt, is_truncated or cells != wanted_cells, kept_examples

    def _values(self, cells: Cells, examples: list[Row], advice: str) -> dict[str, str]:
        """Return the template's values. A user's template has one slot for examples and advice."""
        examples_text = _format_examples(self.task, examples)
        if self.task.structured:
            return {**cells, "examples": examples_text, "hint": advice}
        return {**cells, "hint": (examples_text + advice).strip()}

    def _request(self, prompt: str, row: Row, shortlist: tuple[str, ...], style: Style) -> Request:
        """Wrap the prompt with the replies that it allows: letters, names, or any text."""
        task = self.task
        if shortlist and style.lettered:
            letters = tuple(ascii_uppercase[: len(shortlist) + len(self._decline_options)])
            return Request(prompt, task.reply_tokens, options=letters, choices=letters)
        if not task.structured:
            return Request(prompt, task.reply_tokens)
        names = [_option_text(task, row, option) for option in shortlist]
        return Request(prompt, task.reply_tokens, choices=(*names, *self._decline_options))


def chosen(task: Task, trace: Trace, reply: str, extra_options: Sequence[str] = ()) -> str | None:
    """Parse a reply into the option that it names, by letter or by words; None if it names none.

    The letters are those of the trace's hint. `extra_options` followed the shortlist there.
    """
    options = task.options(trace.row)
    option_by_name: dict[str, str] = {}  # where two names clash, the later one wins
    for field, option in zip(task.option_fields, options, strict=False):
        option_by_name[trace.row.fields[field]] = option
    for option in [*options, *extra_options]:
        option_by_name[spoken(option)] = option
    letters = trace.hint.request.options
    for letter, option in zip(letters, [*trace.hint.offered, *extra_options], strict=False):
        option_by_name[letter] = option
    return read_choice(reply, option_by_name)


def lists_every_label(task: Task, fits: Fits, row: Row) -> bool:
    """Whether the plain prompt has room for all labels, and for the opening of the row."""
    opening = {
        name: text[: _LEAST_ROW_CHARACTERS // len(row.fields)] for name, text in row.fields.items()
    }
    return fits(fill(task.manual_template, opening | {"labels": _label_list(task)}))


def example(task: Task, row: Row) -> str:
    """Write a labelled example as a prompt shows it: its inputs, and a line with its answer."""
    inputs = {name: text[:EXAMPLE_CHARACTERS] for name, text in row.fields.items()}
    question = fill(task.hint_template, inputs)
    if task.kind != "choice":
        return f"{question}\nAnswer: {worked(row)}\n"
    heading = "Label" if task.classifies else "Answer"
    return f"{question}\n{heading}: {_option_text(task, row, row.answer)}\n"


def worked(row: Row) -> str:
    """Return a labelled example's answer, with its formula if it has one: "2 * 3 = 6"."""
    if not row.call:
        return row.answer
    formula = row.call.removeprefix("Calculate(").removesuffix(")")
    return f"{formula} = {row.answer}"


def spoken(label: str) -> str:
    """Spell a label as prompts do, with spaces for underscores."""
    return label.replace("_", " ")


def described(task: Task, label: str) -> str:
    """Spell a label as prompts do, followed by its description if it has one."""
    return spoken(label) + _description(task, label)


def _description(task: Task, label: str) -> str:
    return f" ({task.descriptions[label]})" if label in task.descriptions else ""


def _label_list(task: Task) -> str:
    return "; ".join(described(task, label) for label in task.labels)


def _format_examples(task: Task, rows: Sequence[Row]) -> str:
    return "".join(example(task, row) for row in rows)


def _option_text(task: Task, row: Row, option: str) -> str:
    """Return what a prompt shows for an answer: a label's name, or the text of the row's option."""
    if task.option_fields:
        position = task.options(row).index(option)
        return row.fields[task.option_fields[position]]
    return spoken(option)


def _plain_hint(task: Task, fits: Fits, row: Row) -> Hint:
    """Build the plain prompt. If it is too long, the row is cut before the list of labels is."""
    values = row.fields | {"labels": _label_list(task)}
    keep_whole = ["labels"] if lists_every_label(task, fits, row) else []
    prompt, is_shortened = _fill_to_fit(fits, task.manual_template, values, keep_whole)
    choices = tuple(spoken(choice) for choice in task.choices(row))
    return Hint("", Request(prompt, task.reply_tokens, choices=choices), is_shortened)


def _fill_to_fit(
    fits: Fits, template: str, values: dict[str, str], keep_whole: Sequence[str] = ()
) -> tuple[str, bool]:
    """Fill the template, truncating values until it fits. Also return whether any was truncated."""
    filler = Filler(fits)
    prompt = filler(template, values, keep_whole)
    return prompt, bool(filler.shortened)
