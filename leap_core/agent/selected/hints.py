"""The selector: x decides which evidence the cloud is shown, and in which form.

This module needs no torch, so that a dry run can show real prompts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from leap_core.agent.selected.passages import Cells, excerpted
from leap_core.cloud.interface import Request
from leap_core.tasks.task import Row, Task
from leap_core.tasks.templates import Filler, fill

MOST_CANDIDATES = 8
MOST_EXAMPLES = 2  # for each candidate label, or in all where there are no labels
_USUAL_CANDIDATES = 6
_LEAST_CHARACTERS = 200  # of a row, without which a prompt cannot be said to ask about it
EXAMPLE_CHARACTERS = 400  # of each cell of a solved row

# Each number of x is rounded to a whole step away from the start, which is x = 0.
KNOBS = (
    "more candidates",
    "more solved rows",
    "the edge's own opinion",
    "names in place of letters",
    "the likeliest example first",
)


@dataclass(frozen=True)
class Evidence:
    """What only the edge knows about a row."""

    row: Row
    candidates: Sequence[str]  # the likeliest first
    solved: Sequence[Sequence[Row]]  # the nearest first: a list for each candidate label, or one


@dataclass(frozen=True)
class Style:
    candidates: int
    examples: int
    opinion: bool  # candidates in the edge's order, or its draft of a written answer
    lettered: bool
    likeliest_first: bool
    share: float  # of a passage's sentences, which are the candidates where the answer is text


@dataclass(frozen=True)
class Hint:
    text: str
    request: Request
    offered: tuple[str, ...] = ()  # in the order of the request's options, if it has any
    shortened: bool = False
    solved: tuple[Row, ...] = ()  # the rows that `text` opens with
    advice: str = ""  # and the rest of it


class Selector:
    def __init__(self, task: Task, fits: Callable[[str], bool]) -> None:
        self.task, self.fits = task, fits

    def style(self, x: Sequence[float]) -> Style:
        candidates, examples, opinion, names, first = (round(value) for value in x)
        task = self.task
        # A label such as "B" would be taken for a letter. A user's template asks in its own way.
        is_short = any(len(label) == 1 for label in task.labels)
        can_letter = task.structured and (bool(task.option_fields) or not is_short)
        return Style(
            candidates=min(max(_USUAL_CANDIDATES + candidates, 2), MOST_CANDIDATES),
            examples=min(max(_is_classification(task) + examples, 0), MOST_EXAMPLES),
            opinion=opinion > 0,
            lettered=can_letter and names <= 0,
            likeliest_first=first > 0,
            share=2.0 ** min(candidates, 0) if task.kind == "text" else 1.0,
        )

    def hint(self, evidence: Evidence, x: Sequence[float] | None) -> Hint:
        """With no x, the plain prompt: it shows nothing of the edge's."""
        task, row = self.task, evidence.row
        if x is None:
            values = row.fields | {"labels": _listed(task)}
            whole = ["labels"] * lists_every_label(task, self.fits, row)
            prompt, shortened = self._filled(task.manual_template, values, whole)
            choices = tuple(map(spoken, task.choices(row)))
            return Hint("", Request(prompt, task.reply_tokens, choices=choices), (), shortened)
        style = self.style(x)
        offered = self._offered(evidence, style)
        advice, solved = self._advice(evidence, offered, style), self._solved(evidence, style)
        prompt, shortened, solved = self._prompt(row, style, solved, advice)
        if offered and style.lettered:
            letters = tuple(ascii_uppercase[: len(offered)])
            request = Request(prompt, task.reply_tokens, letters, letters)
        else:
            choices = tuple(name_of(task, row, each) for each in offered if task.structured)
            request = Request(prompt, task.reply_tokens, choices=choices)
        text = (examples(task, solved) + advice).strip()
        return Hint(text, request, offered, shortened, tuple(solved), advice.strip())

    def _offered(self, evidence: Evidence, style: Style) -> tuple[str, ...]:
        """Unless the order is to tell, it hides the edge's opinion, which a cloud would echo."""
        if self.task.kind != "choice":
            return ()
        best = evidence.candidates[: style.candidates]
        order = spoken if _is_classification(self.task) else self.task.options(evidence.row).index
        return tuple(best if style.opinion else sorted(best, key=order))

    def _advice(self, evidence: Evidence, offered: tuple[str, ...], style: Style) -> str:
        task, names = self.task, [name_of(self.task, evidence.row, each) for each in offered]
        if not offered:
            drafts = evidence.candidates[: int(style.opinion)]
            return "".join(f"A first try gave: {draft}\n" for draft in drafts)
        if not task.structured:
            return f"It is probably one of these: {'; '.join(names)}."
        marks = [f"{letter}." for letter in ascii_uppercase] if style.lettered else "-" * len(names)
        options = "".join(f"{mark} {name}\n" for mark, name in zip(marks, names, strict=False))
        return f"OPTIONS:\n{options}Answer with the {'letter' if style.lettered else 'option'}."

    def _solved(self, evidence: Evidence, style: Style) -> list[Row]:
        rows = [row for own in evidence.solved[: style.candidates] for row in own[: style.examples]]
        return rows if style.likeliest_first else rows[::-1]

    def _prompt(
        self, row: Row, style: Style, solved: list[Row], advice: str
    ) -> tuple[str, bool, list[Row]]:
        """The prompt, whether the row was cut to fit, and the solved rows that it had room for."""
        task, kept = self.task, list(solved)

        def values(cells: Cells) -> dict[str, str]:
            return self._values(cells, examples(task, kept), advice)

        def fits(cells: Cells) -> bool:
            return self.fits(fill(task.cloud_template, values(cells)))

        wanted = excerpted(task, row.fields, lambda cells: True, style.share)
        while kept and not fits(wanted):
            del kept[-1 if style.likeliest_first else 0]  # the row itself comes before them
        cells = excerpted(task, wanted, fits)
        prompt, cut = self._filled(task.cloud_template, values(cells))
        return prompt, cut or cells != wanted, kept

    def _values(self, cells: Cells, examples: str, advice: str) -> dict[str, str]:
        """A user's template has the one slot for both parts of the hint."""
        if self.task.structured:
            return {**cells, "examples": examples, "hint": advice}
        return {**cells, "hint": (examples + advice).strip()}

    def _filled(
        self, template: str, values: dict[str, str], whole: Sequence[str] = ()
    ) -> tuple[str, bool]:
        filler = Filler(self.fits)
        return filler(template, values, whole), bool(filler.shortened)


def examples(task: Task, rows: Sequence[Row]) -> str:
    return "".join(example(task, row) for row in rows)


def example(task: Task, row: Row) -> str:
    """A solved row, as the cloud is shown it."""
    shown = fill(task.hint_template, {k: v[:EXAMPLE_CHARACTERS] for k, v in row.fields.items()})
    if task.kind == "choice":
        lead = "Label" if _is_classification(task) else "Answer"
        return f"{shown}\n{lead}: {name_of(task, row, row.answer)}\n"
    return f"{shown}\nAnswer: {worked(row)}\n"


def worked(row: Row) -> str:
    """A solved row's answer, behind its formula if it has one."""
    return f"{row.call.removeprefix('Calculate(')[:-1]} = {row.answer}" if row.call else row.answer


def lists_every_label(task: Task, fits: Callable[[str], bool], row: Row) -> bool:
    """Whether the plain prompt has room for all labels, and for the opening of the row."""
    opening = {
        name: text[: _LEAST_CHARACTERS // len(row.fields)] for name, text in row.fields.items()
    }
    return fits(fill(task.manual_template, opening | {"labels": _listed(task)}))


def _listed(task: Task) -> str:
    return "; ".join(map(spoken, task.labels))


def name_of(task: Task, row: Row, option: str) -> str:
    """What the cloud is shown of a label or an option."""
    if task.option_fields:
        return row.fields[task.option_fields[task.options(row).index(option)]]
    return spoken(option)


def spoken(label: str) -> str:
    return label.replace("_", " ")


def _is_classification(task: Task) -> bool:
    return task.kind == "choice" and not task.option_fields
