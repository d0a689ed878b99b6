"""The data of a task: its rows, their splits, its prompt templates, and how they are filled."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from leap_core.storage import digest

_MOST_COUNTED = 100_000  # truncated prompts; the cap bounds the memory of an endless stream


@dataclass(frozen=True)
class Row:
    """One example: its input texts by name, and its label if it has one."""

    fields: dict[str, str]
    answer: str = ""  # the label
    call: str = ""  # the tool call that gives the answer, in tasks that have a tool
    also: tuple[str, ...] = ()  # other answers that count as right

    @property
    def hash(self) -> str:
        """A short, stable hash of the inputs and the label."""
        return digest([self.fields, self.answer], 10)

    @property
    def text(self) -> str:
        """All the inputs, joined by spaces."""
        return " ".join(self.fields.values())

    @property
    def is_blank(self) -> bool:
        return not self.text.strip()

    @property
    def identity(self) -> tuple[str, ...]:
        """A key for finding duplicates: equal for inputs that differ only in case or spacing."""
        return tuple(" ".join(text.casefold().split()) for text in self.fields.values())


@dataclass(frozen=True)
class Splits:
    """Four disjoint sets of labelled rows. The first two make up the training set."""

    upper: list[Row]  # for the upper loss F, which trains the hinter
    lower: list[Row]  # for the lower loss g, which trains the adapter
    selection: list[Row]  # the validation set, under the name that stored files use
    test: list[Row]

    @property
    def fingerprint(self) -> str:
        """A hash of which rows are in which set, and in what order."""
        return digest({name: [row.hash for row in rows] for name, rows in self.parts.items()})

    @property
    def training(self) -> list[Row]:
        return self.upper + self.lower

    @property
    def parts(self) -> dict[str, list[Row]]:
        """The four sets by name."""
        return dict(vars(self))


@dataclass(frozen=True)
class Task:
    """What to ask the models, and how to read and score their answers.

    A template names a row's fields in braces, as in "Is this spam? {text}".
    """

    kind: Literal["choice", "text", "tool"]  # the answer: an option, free text, or a tool's result
    metric: Literal["accuracy", "macro_f1", "token_f1"]
    cloud_template: str  # the cloud's prompt, with {hint}
    manual_template: str = ""  # the cloud's prompt with no hint, for the cloud-only baseline
    hint_template: str = ""  # the prompt of a language model that writes hints
    # The prompt of a language model as the adapter. It holds {reply}, the cloud's text, or
    # {read}, the answer that was parsed from that text.
    adapter_template: str = ""
    hint_tokens: int = 16  # the most tokens in a written hint
    reply_tokens: int = 16  # the most tokens in the cloud's reply
    answer_tokens: int = 24  # the most tokens that the adapter writes
    labels: list[str] = field(default_factory=list)
    cloud_labels: list[str] = field(default_factory=list)  # what the prompt calls each option
    option_fields: list[str] = field(default_factory=list)  # those of a multiple choice
    # Where to look for the answer in a reply. The paper's templates ask for it first, but a chat
    # model may reason and then conclude.
    reading: Literal["opening", "conclusion"] = "opening"
    wording: Literal["plain", "any_script"] = "plain"  # how token F1 splits a text into words
    structured: bool = False  # constrain the reply to the options, if the server can
    descriptions: dict[str, str] = field(default_factory=dict)  # of some or all labels

    def stored(self) -> dict[str, Any]:
        """The fields as tuned folders store them. Optional ones are left out at their defaults."""
        defaults = {
            "reading": "opening",
            "wording": "plain",
            "structured": False,
            "descriptions": {},
        }
        return {
            name: value
            for name, value in asdict(self).items()
            if name not in defaults or value != defaults[name]
        }

    @property
    def calculates(self) -> bool:
        """Whether the tool that the adapter is asked to call is the calculator."""
        return self.kind == "tool" and "calculat" in self.adapter_template.lower()

    @property
    def classifies(self) -> bool:
        """Whether all rows choose among the same labels, unlike in multiple choice."""
        return self.kind == "choice" and not self.option_fields

    def options(self, row: Row) -> list[str]:
        """The answers that this row allows: the task's labels, or else the row's own options."""
        return self.labels or [row.fields[name] for name in self.option_fields]

    def choices(self, row: Row) -> tuple[str, ...]:
        """The replies to which the cloud is constrained; empty if it may write freely."""
        if not self.structured:
            return ()
        return tuple(self.cloud_labels or self.options(row))

    def spoken(self, row: Row) -> str:
        """The row's label as the cloud's prompt spells it, such as "Great" for "positive"."""
        if self.cloud_labels:
            return self.cloud_labels[self.options(row).index(row.answer)]
        return row.answer


def fill(template: str, values: Mapping[str, str]) -> str:
    """Replace `{name}` with its value, and `{name!q}` with its value in quotation marks.

    `{{name}}` gives a literal `{name}`, and all other braces stay as they are. There is only one
    pass, so braces inside a value are never expanded.
    """
    never_matches = "(?!)"
    names = "|".join(map(re.escape, values)) or never_matches
    escaped = rf"\{{(?P<literal>\{{(?:{names})(?:!q)?\}})\}}"
    placeholder = rf"\{{(?P<name>{names})(?P<quote>!q)?\}}"

    def replacement(match: re.Match[str]) -> str:
        if match["literal"]:
            return match["literal"]
        value = values[match["name"]]
        return _quoted(value) if match["quote"] else value

    return re.sub(f"{escaped}|{placeholder}", replacement, template)


def _quoted(text: str) -> str:
    """Quote a text so that it cannot pass for part of the prompt.

    Its double quotes become single ones, and its later lines are indented.
    """
    lines = text.replace('"', "'").splitlines()
    return '"' + "\n  ".join(lines) + '"'


class Filler:
    """Fills templates for one model, truncating the values of a prompt that is too long for it."""

    def __init__(self, fits: Callable[[str], bool]) -> None:
        self.fits = fits
        self._truncated_hashes: set[int] = set()

    @property
    def shortened(self) -> int:
        """How many distinct prompts have been truncated."""
        return len(self._truncated_hashes)

    def __call__(self, template: str, values: Mapping[str, str], kept: Sequence[str] = ()) -> str:
        """Fill the template. If it does not fit, cap all values but `kept` at one common length."""
        whole_prompt = fill(template, values)
        if self.fits(whole_prompt):
            return whole_prompt
        if self.shortened < _MOST_COUNTED:
            self._truncated_hashes.add(hash(whole_prompt))

        def capped_prompt(length: int) -> str:
            capped = {
                name: value if name in kept else value[:length] for name, value in values.items()
            }
            return fill(template, capped)

        # Binary search for the greatest length that fits.
        fitting = 0
        too_long = max(map(len, values.values()))
        while too_long - fitting > 1:
            middle = (fitting + too_long) // 2
            if self.fits(capped_prompt(middle)):
                fitting = middle
            else:
                too_long = middle
        return capped_prompt(fitting)
