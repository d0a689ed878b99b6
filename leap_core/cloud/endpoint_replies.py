"""Read a chat completion, trusting none of its fields to be there."""

import math
import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from leap_core.cloud.interface import Reply, Request
from leap_core.tasks.replies import unwrapped, without_reasoning

LOGPROB_SENTINEL = -9999.0  # OpenAI's "too unlikely to say"
SMALLEST_CONTEXT = 500  # tokens; a lower count is a stand-in, and no sign of a cut

# No common tokeniser puts more into one token: three Chinese, Japanese or Thai signs, or a word.
_LONGEST_TOKEN = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,3}|[^\s\u0e00-\u0e7f\u3040-\u9fff]+")
# Reasoning that a template opened has no tag until it ends, but it starts in a few set ways.
_THINKING_ALOUD = re.compile(
    r"\s*((Okay|Alright|Hmm), (so )?(the user|let's see|let me think|I need to)|Thinking Process:)"
)
_BEFORE_THE_ANSWER = re.compile(
    r"(?is)(.*(</think\w*>|\[/THINK\]|<\|message\|>|<channel\|>))?(.*?\banswer\W*:)?"
)


def read_reply(body: object, request: Request) -> Reply | None:
    """The reply in a response's JSON, or None if that is no finished chat completion."""
    choice = at(body, "choices", 0)
    finish, message = at(choice, "finish_reason"), at(choice, "message")
    tokens: dict[str, Any] = {
        "prompt_tokens": _count(at(body, "usage", "prompt_tokens")),
        "reply_tokens": _reply_tokens(at(body, "usage")),
    }
    if str(finish).startswith("content_filter") or at(message, "refusal"):
        return Reply("", outcome="filtered", **tokens)
    if not isinstance(message, dict):
        return None
    content = message.get("content")
    if isinstance(content, list):
        content = "".join(str(at(part, "text") or "") for part in content)
    if not isinstance(content, str | None):
        return None
    text = without_reasoning(encodable(content or ""))
    reasoned = message.get("reasoning_content") or message.get("reasoning")
    if not text.strip() and finish == "stop":
        text = _misfiled_choice(reasoned, request.choices)
    if not text.strip() or (finish == "length" and _THINKING_ALOUD.match(text)):
        is_cut = finish == "length" or reasoned or (content or "").strip()
        return Reply("", outcome="truncated" if is_cut else "empty", **tokens)
    text = unwrapped(text) if unwrapped(text) in request.choices else text
    logprobs = _option_logprobs(at(choice, "logprobs", "content"), request.options)
    return Reply(text, logprobs, "truncated" if finish == "length" else "complete", **tokens)


def was_cut(prompt: str, counted: int) -> bool:
    """Whether the server counted fewer tokens than `prompt` can have. Some cut without a word."""
    return SMALLEST_CONTEXT <= counted < len(_LONGEST_TOKEN.findall(prompt))


def encodable(text: str) -> str:
    """JSON can hold half a surrogate pair; UTF-8 and SQLite cannot."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _misfiled_choice(reasoning: object, choices: Sequence[str]) -> str:
    """A schema leaves no room for the tag that ends reasoning, so the answer may be filed as it."""
    text = reasoning.strip() if isinstance(reasoning, str) else ""
    is_bare = text in choices or (text.startswith("{") and text.endswith("}"))
    return text if is_bare and unwrapped(text) in choices else ""


def _option_logprobs(positions: object, options: Sequence[str]) -> tuple[float, ...] | None:
    """Each option gets the probability of the candidates for the first token that open it."""
    if not options or not isinstance(positions, list):
        return None
    first = _answers_first_token(positions)
    candidates = at(first, "top_logprobs")
    if not isinstance(candidates, list):
        return None
    names = [_spelling({"token": option}) for option in options]
    if sum(name.startswith(_spelling(first)) for name in names) > 1:
        return None  # the first token does not tell which option the model chose; its text does
    listed = [
        (_spelling(candidate), math.exp(min(logprob, 0.0)))
        for candidate in candidates
        if isinstance(logprob := at(candidate, "logprob"), int | float)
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


def _answers_first_token(positions: list[object]) -> object:
    """Past any reasoning, and past the key of a JSON reply."""
    tokens = [str(at(position, "token") or "") for position in positions]
    lead = _BEFORE_THE_ANSWER.match("".join(tokens))
    start = lead.end() if lead else 0
    ends = accumulate(map(len, tokens))
    return next(
        (p for p, end in zip(positions, ends, strict=True) if end > start and _spelling(p)), None
    )


def _spelling(candidate: object) -> str:
    token = at(candidate, "token")
    # Some servers show the tokeniser's own marks for a space and a line break.
    return token.strip('▁ĠĊ \t\n"*:(){}').casefold() if isinstance(token, str) else ""


def _reply_tokens(usage: object) -> int:
    """All that is billed as output. Some servers count reasoning in the completion, some apart."""
    prompt, total = _count(at(usage, "prompt_tokens")), _count(at(usage, "total_tokens"))
    completion = _count(at(usage, "completion_tokens"))
    reasoning = _count(at(usage, "completion_tokens_details", "reasoning_tokens"))
    if reasoning > completion:
        completion += reasoning
    return max(completion, total - prompt) if prompt else completion


def _count(value: object) -> int:
    return value if isinstance(value, int) and 0 <= value < 2**31 else 0


def at(value: Any, *path: str | int) -> Any:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value
