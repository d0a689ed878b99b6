"""The boundary to the cloud: prompts go out, and text and perhaps log-probabilities come back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from leap_core.errors import LeapError

# In characters, for a cloud whose tokeniser we cannot see. It is about 3,000 tokens, so that one
# stray cell cannot run up a bill.
LONGEST_PROMPT = 12_000


@dataclass(frozen=True)
class Request:
    """One call to the cloud.

    Attributes:
        max_tokens: the limit on the reply's length.
        options: the possible starts of a reply whose log-probabilities are wanted.
        choices: the only replies allowed, where a server can enforce that with a JSON schema.
        is_readable: tells whether the task finds an answer in a reply's text. It is not sent, and
            is no part of the ledger's key.
    """

    prompt: str
    max_tokens: int
    options: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    is_readable: Callable[[str], bool] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Reply:
    """The cloud's response to one request.

    Attributes:
        logprobs: one for each of the request's `options`, if the cloud gives them.
        outcome: "truncated" if it reached its limit, "filtered" if it was blocked or refused.
        unknown_tokens: in the prompt. Only a local model's tokeniser can tell.
        shortened: whether the prompt was too long for the model, and was cut.
        model: the model's name as the server just gave it. The ledger does not store it here.
    """

    text: str
    logprobs: tuple[float, ...] | None = None
    outcome: Literal["complete", "truncated", "filtered", "empty"] = "complete"
    prompt_tokens: int = 0
    reply_tokens: int = 0
    unknown_tokens: int = 0
    shortened: bool = False
    model: str | None = field(default=None, compare=False)


class Cloud(Protocol):
    """A black-box language model."""

    identity: dict[str, str]  # all that decides a reply besides the request; never an API key
    remote: bool  # whether calls leave this process, and so may cost money

    def fits(self, prompt: str) -> bool:
        """Whether the prompt is short enough to be sent whole."""

    def complete(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        """Yield replies by position in `requests` as they arrive, so that a failure loses none."""


class CloudError(LeapError):
    """The cloud gave no reply. That is not a wrong answer: it enters no loss, metric or ledger."""
