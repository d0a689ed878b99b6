"""What a user may choose about a tuning run. This module stays free of heavy imports."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from leap_core.cloud.interface import CloudOptions
from leap_core.errors import InputError, check_choice, whole_number
from leap_core.tuning.defaults import DEFAULT_BUDGET

_CHOICES = {
    "hints": ("selected", "written"),
    "kind": ("classification", "multiple-choice", "text"),
    "metric": ("accuracy", "macro-f1", "token-f1"),
    "tool": ("calculator",),
}


@dataclass(frozen=True)
class Options:
    """The flags of `leap tune`. None leaves the choice to the rows, or to the default."""

    template: str | None = None
    cloud: str | None = None
    base_url: str | None = None
    edge: str | None = None
    budget: int = DEFAULT_BUDGET
    seed: int = 0
    hints: str | None = None
    kind: str | None = None
    metric: str | None = None
    encoder: str | None = None
    tool: str | None = None
    examples: bool = True
    concurrency: int | None = None
    reply_tokens: int | None = None
    extra_body: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        for name, least in {
            "budget": None,
            "seed": None,
            "concurrency": 1,
            "reply_tokens": 1,
        }.items():
            if (value := getattr(self, name)) is not None or least is None:
                object.__setattr__(self, name, whole_number(name, value, least))
        for name, valid in _CHOICES.items():
            if (value := getattr(self, name)) is not None:
                spelt = str(value).lower().replace("_", "-").replace(" ", "-")
                object.__setattr__(self, name, check_choice(name, spelt, valid))
        if self.tool and self.kind:
            raise InputError("Give `tool` or `kind`, not both: a tool's answers are numbers.")
        if self.cloud_options.extra_body and not self.base_url:
            raise InputError("`extra_body` (--extra-body) is for an endpoint: name its URL too.")

    @property
    def cloud_options(self) -> CloudOptions:
        return CloudOptions(self.concurrency, self.reply_tokens, self.extra_body)
