"""All that crosses the boundary to the cloud: text, and log-probabilities where offered."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from leap_core.errors import InputError, LeapError

_OWN_FIELDS = ("model", "messages", "stream", "n", "max_tokens", "max_completion_tokens")


@dataclass(frozen=True)
class Request:
    prompt: str
    max_tokens: int
    options: tuple[str, ...] = ()  # openings of a reply whose log-probabilities are wanted
    choices: tuple[str, ...] = ()  # the only replies allowed, where a server can enforce that


@dataclass(frozen=True)
class Reply:
    text: str
    logprobs: tuple[float, ...] | None = None  # one for each of the request's options
    outcome: Literal["complete", "truncated", "filtered", "empty"] = "complete"
    prompt_tokens: int = 0
    reply_tokens: int = 0
    unknown_tokens: int = 0  # in the prompt, where the tokeniser is ours to see
    shortened: bool = False  # the prompt was too long for the model
    model: str | None = field(default=None, compare=False)  # as the server named it just now


@dataclass(frozen=True)
class CloudOptions:
    """What a user may set besides the model. None leaves the usual value."""

    concurrency: int | None = None  # calls in flight
    reply_tokens: int | None = None  # in place of each request's own limit
    extra_body: Mapping[str, Any] | None = None  # further fields of each request

    def __post_init__(self) -> None:
        for name in ("concurrency", "reply_tokens"):
            value = getattr(self, name)
            if value is not None and (type(value) is not int or value < 1):
                raise InputError(f"{name} must be a whole number from 1 up, not {value!r}.")
        if self.extra_body is None:
            return
        try:
            json.dumps({**self.extra_body}, allow_nan=False, sort_keys=True)
        except (TypeError, ValueError):
            example = '{"reasoning_effort": "low"}'
            raise InputError(f"extra_body must be a JSON object, such as {example}.") from None
        if own := next((name for name in _OWN_FIELDS if name in self.extra_body), None):
            advice = " Use `reply_tokens` (--reply-tokens)." * own.startswith("max_")
            raise InputError(f"extra_body may not set {own!r}.{advice}")


class Cloud(Protocol):
    identity: dict[str, str]  # all that decides a reply besides the request; never a key
    remote: bool  # whether calls leave this process, and so may cost money

    def fits(self, prompt: str) -> bool:
        """Whether the prompt is short enough to be sent whole."""

    def complete(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        """Yield replies by position as they arrive, so that a failure loses none."""


class CloudError(LeapError):
    """The cloud gave no reply. That is no wrong answer: it enters no loss, metric or ledger."""
