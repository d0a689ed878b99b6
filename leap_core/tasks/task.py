"""A task is data: its templates, its answers and how they are scored."""

from dataclasses import dataclass, field
from typing import Any, Literal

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
        return digest({name: [row.hash for row in rows] for name, rows in self.parts.items()})

    @property
    def parts(self) -> dict[str, list[Row]]:
        """By the names that folders and records hold."""
        return {
            "upper": self.upper,
            "lower": self.lower,
            "selection": self.selection,
            "test": self.test,
        }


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
    # The paper's templates ask for the answer first; users' models may put it anywhere.
    reading: Literal["opening", "conclusion"] = "opening"
    wording: Literal["plain", "any_script"] = "plain"  # what token F1 takes for a word
    structured: bool = False  # have the cloud keep to the options, where it can

    def stored(self) -> dict[str, Any]:
        """As folders and records' keys hold it. A later setting is left out at its default."""
        later = {"reading": self.reading, "wording": self.wording, "structured": self.structured}
        return {
            "kind": self.kind,
            "metric": self.metric,
            "cloud_template": self.cloud_template,
            "manual_template": self.manual_template,
            "hint_template": self.hint_template,
            "adapter_template": self.adapter_template,
            "hint_tokens": self.hint_tokens,
            "reply_tokens": self.reply_tokens,
            "answer_tokens": self.answer_tokens,
            "labels": self.labels,
            "cloud_labels": self.cloud_labels,
            "option_fields": self.option_fields,
        } | {name: value for name, value in later.items() if value != getattr(Task, name)}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Task":
        return cls(
            kind=stored["kind"],
            metric=stored["metric"],
            cloud_template=stored["cloud_template"],
            manual_template=stored["manual_template"],
            hint_template=stored["hint_template"],
            adapter_template=stored["adapter_template"],
            hint_tokens=stored["hint_tokens"],
            reply_tokens=stored["reply_tokens"],
            answer_tokens=stored["answer_tokens"],
            labels=stored["labels"],
            cloud_labels=stored["cloud_labels"],
            option_fields=stored["option_fields"],
            reading=stored.get("reading", "opening"),
            wording=stored.get("wording", "plain"),
            structured=stored.get("structured", False),
        )

    @property
    def calculates(self) -> bool:
        """Whether the tool that the adapter is asked to call is the calculator."""
        return self.kind == "tool" and "calculat" in self.adapter_template.lower()

    def options(self, row: Row) -> list[str]:
        """The answers that a choice allows: its labels, or else the options' own texts."""
        return self.labels or [row.fields[name] for name in self.option_fields]

    def choices(self, row: Row) -> tuple[str, ...]:
        """The only replies to allow the cloud; none if it may write freely."""
        return tuple(self.cloud_labels or self.options(row)) if self.structured else ()

    def spoken(self, row: Row) -> str:
        """The row's answer as the cloud's template asks for it."""
        if self.cloud_labels:
            return self.cloud_labels[self.options(row).index(row.answer)]
        return row.answer
