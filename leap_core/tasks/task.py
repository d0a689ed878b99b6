"""A task is data: its templates, its answers and how they are scored."""

from dataclasses import dataclass, field
from typing import Literal

from leap_core.storage import digest


@dataclass(frozen=True)
class Row:
    fields: dict[str, str]
    answer: str = ""
    call: str = ""  # the tool call that gives the answer, in tasks that have a tool
    also: tuple[str, ...] = ()  # other answers that count as right

    @property
    def hash(self) -> str:
        return digest([self.fields, self.answer], 10)


@dataclass(frozen=True)
class Splits:
    """Four disjoint sets: F is measured on `upper`, g on `lower`; `selection` picks the state."""

    upper: list[Row]
    lower: list[Row]
    selection: list[Row]
    test: list[Row]

    @property
    def fingerprint(self) -> str:
        return digest({name: [row.hash for row in rows] for name, rows in vars(self).items()})


@dataclass(frozen=True)
class Task:
    """Templates name a row's fields in braces, and also `{hint}` or `{reply}`."""

    kind: Literal["choice", "text", "tool"]
    metric: Literal["accuracy", "macro_f1", "token_f1"]
    cloud_template: str  # with {hint}
    manual_template: str
    hint_template: str
    adapter_template: str  # with {reply}, or {read}: the answer in it, if there is one
    hint_tokens: int
    reply_tokens: int
    answer_tokens: int = 24
    labels: list[str] = field(default_factory=list)
    cloud_labels: list[str] = field(default_factory=list)  # what the template calls each label
    option_fields: list[str] = field(default_factory=list)  # the text of each option, if per row

    def options(self, row: Row) -> list[str]:
        """The answers that a choice allows: its labels, or else the options' own texts."""
        return self.labels or [row.fields[name] for name in self.option_fields]

    def spoken(self, row: Row) -> str:
        """The row's answer as the cloud's template asks for it."""
        if self.cloud_labels:
            return self.cloud_labels[self.options(row).index(row.answer)]
        return row.answer
