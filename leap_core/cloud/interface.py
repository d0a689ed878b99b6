"""All that crosses the boundary to the cloud: text, and log-probabilities where offered."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from leap_core.errors import LeapError

# In characters, for a cloud whose tokeniser we cannot see. It is about 3,000 tokens, so that one
# stray cell cannot run up a bill.
LONGEST_PROMPT = 12_000


@dataclass(frozen=True)
class Request:
    prompt: str
    max_tokens: int
    options: tuple[str, ...] = ()  # openings of a reply whose log-probabilities are wanted
    choices: tuple[str, ...] = ()  # the only replies allowed, where a server can enforce that
    # Whether the task finds an answer in a reply's text. It is not sent, and is in no ledger key.
    is_readable: Callable[[str], bool] | None = field(default=None, compare=False, repr=False)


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


class Cloud(Protocol):
    identity: dict[str, str]  # all that decides a reply besides the request; never a key
    remote: bool  # whether calls leave this process, and so may cost money

    def fits(self, prompt: str) -> bool:
        """Whether the prompt is short enough to be sent whole."""

    def complete(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        """Yield replies by position as they arrive, so that a failure loses none."""


class CloudError(LeapError):
    """The cloud gave no reply. That is no wrong answer: it enters no loss, metric or ledger."""
