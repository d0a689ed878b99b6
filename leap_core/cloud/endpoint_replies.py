"""Read a chat completion, trusting none of its fields to be there."""

import math
from collections.abc import Sequence
from typing import Any

from leap_core.cloud.interface import Reply

LOGPROB_SENTINEL = -9999.0  # OpenAI's "too unlikely to say"

# The server gave up part-way. That is an outage, whatever text came with it.
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")


def read_reply(body: object, options: Sequence[str]) -> Reply | None:
    """The reply in a response's JSON, or None if that is no finished chat completion."""
    choice = _at(body, "choices", 0)
    finish, message = _at(choice, "finish_reason"), _at(choice, "message")
    tokens: dict[str, Any] = {
        "prompt_tokens": _count(_at(body, "usage", "prompt_tokens")),
        "reply_tokens": _count(_at(body, "usage", "completion_tokens")),
    }
    if finish == "content_filter" or _at(message, "refusal"):
        return Reply("", outcome="filtered", **tokens)
    if not isinstance(message, dict) or finish in _BROKEN_OFF:
        return None
    content = message.get("content")
    if isinstance(content, list):
        content = "".join(str(_at(part, "text") or "") for part in content)
    if not isinstance(content, str | None):
        return None
    text = encodable(content or "")
    if finish != "length" and not text.strip():
        return Reply("", outcome="empty", **tokens)
    logprobs = _option_logprobs(_at(choice, "logprobs", "content"), options)
    return Reply(text, logprobs, "truncated" if finish == "length" else "complete", **tokens)


def encodable(text: str) -> str:
    """JSON can hold half a surrogate pair; UTF-8 and SQLite cannot."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _option_logprobs(positions: object, options: Sequence[str]) -> tuple[float, ...] | None:
    """Each option gets the probability of the candidates for the first token that open it."""
    if not options or not isinstance(positions, list):
        return None
    first = next((position for position in positions if _spelling(position)), None)
    candidates = _at(first, "top_logprobs")
    if not isinstance(candidates, list):
        return None
    names = [option.strip().casefold() for option in options]
    if sum(name.startswith(_spelling(first)) for name in names) > 1:
        return None  # the first token does not tell which option the model chose; its text does
    listed = [
        (_spelling(candidate), math.exp(min(logprob, 0.0)))
        for candidate in candidates
        if isinstance(logprob := _at(candidate, "logprob"), int | float)
        and logprob > LOGPROB_SENTINEL
    ]
    masses = [0.0] * len(names)
    for token, probability in listed:
        opened = [i for i, name in enumerate(names) if token and name.startswith(token)]
        for i in [i for i in opened if names[i] == token] or opened:
            masses[i] += probability / (1 if names[i] == token else len(opened))
    if not any(masses):
        return None
    # An option off the list is rarer than every token on it, and than all that they leave over.
    left_over = max(1 - sum(probability for _, probability in listed), 1e-12)
    bound = min(left_over, *(p for p in (*masses, *(p for _, p in listed)) if p > 0))
    return tuple(min(math.log(m), 0.0) if m else math.log(bound) - math.log(2) for m in masses)


def _spelling(candidate: object) -> str:
    token = _at(candidate, "token")
    # Some servers show the tokeniser's own marks for a leading space.
    return token.lstrip("▁Ġ").strip().casefold() if isinstance(token, str) else ""


def _count(value: object) -> int:
    return value if isinstance(value, int) and 0 <= value < 2**31 else 0


def _at(value: Any, *path: str | int) -> Any:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value
