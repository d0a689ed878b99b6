"""Turn the JSON of a chat completion into a `Reply`. No field is trusted to be there."""

import re
from collections.abc import Sequence
from dataclasses import replace

from leap_app.endpoint.logprobs import option_logprobs
from leap_app.endpoint.responses import get_path
from leap_core.cloud.interface import Reply, Request
from leap_core.reading import unwrapped, without_reasoning

SMALLEST_CONTEXT = 500  # tokens; a lower count is a placeholder, and no sign of a cut prompt

# No common tokeniser puts more into one token: three Chinese, Japanese or Thai signs, or a word.
_LONGEST_TOKEN = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,3}|[^\s\u0e00-\u0e7f\u3040-\u9fff]+")
# Reasoning that the chat template opened has no tag until it ends, but starts in a few set ways.
_UNTAGGED_REASONING = re.compile(
    r"\s*((Okay|Alright|Hmm), (so )?(the user|let's see|let me think|I need to)|Thinking Process:)"
)


def parse_completion(body: object, request: Request) -> Reply | None:
    """Return the reply in a response's JSON, or None if that is no chat completion."""
    reply = _parse_choice(get_path(body, "choices", 0), request)
    if reply is None:
        return None
    usage = get_path(body, "usage")
    prompt_tokens = _token_count(usage, "prompt_tokens")
    return replace(reply, prompt_tokens=prompt_tokens, reply_tokens=_billed_reply_tokens(usage))


def was_cut_by_server(prompt: str, prompt_tokens: int) -> bool:
    """Whether the server counted fewer tokens than `prompt` can have. Some cut it silently."""
    fewest_possible = len(_LONGEST_TOKEN.findall(prompt))
    return SMALLEST_CONTEXT <= prompt_tokens < fewest_possible


def without_lone_surrogates(text: str) -> str:
    """Replace each half of a surrogate pair, which JSON can hold and UTF-8 cannot, with U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _parse_choice(choice: object, request: Request) -> Reply | None:
    """The text, outcome and log-probabilities in the completion's entry of "choices"."""
    finish_reason = get_path(choice, "finish_reason")
    message = get_path(choice, "message")
    if str(finish_reason).startswith("content_filter") or get_path(message, "refusal"):
        return Reply("", outcome="filtered")
    if not isinstance(message, dict):
        return None
    content = _content_text(message.get("content"))
    if content is None:
        return None

    text = without_reasoning(without_lone_surrogates(content))
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    if not text.strip() and finish_reason == "stop":
        text = _choice_in_reasoning(reasoning, request.choices)
    reached_limit = finish_reason == "length"
    if not text.strip() or (reached_limit and _UNTAGGED_REASONING.match(text)):
        # Reasoning with no answer after it counts as cut off, whatever the finish reason.
        was_cut_off = reached_limit or reasoning or content.strip()
        return Reply("", outcome="truncated" if was_cut_off else "empty")

    if unwrapped(text) in request.choices:
        text = unwrapped(text)  # from the JSON object that the schema asks for
    logprobs = option_logprobs(get_path(choice, "logprobs", "content"), request.options)
    return Reply(text, logprobs, "truncated" if reached_limit else "complete")


def _content_text(content: object) -> str | None:
    """A message's content, which may be null, a text or a list of parts. None if it is another."""
    if content is None:
        return ""
    if isinstance(content, list):
        return "".join(str(get_path(part, "text") or "") for part in content)
    return content if isinstance(content, str) else None


def _choice_in_reasoning(reasoning: object, choices: Sequence[str]) -> str:
    """Return the reasoning field if it holds nothing but an allowed answer, and else "".

    A schema forbids the tag that ends reasoning, so some servers file the answer as reasoning.
    """
    if not isinstance(reasoning, str):
        return ""
    text = reasoning.strip()
    is_json_object = text.startswith("{") and text.endswith("}")
    if (text in choices or is_json_object) and unwrapped(text) in choices:
        return text
    return ""


def _billed_reply_tokens(usage: object) -> int:
    """All tokens billed as output. Some servers count reasoning in the completion, some apart."""
    prompt_tokens = _token_count(usage, "prompt_tokens")
    reply_tokens = _token_count(usage, "completion_tokens")
    reasoning_tokens = _token_count(usage, "completion_tokens_details", "reasoning_tokens")
    if reasoning_tokens > reply_tokens:  # so they cannot have been included
        reply_tokens += reasoning_tokens
    if not prompt_tokens:
        return reply_tokens
    return max(reply_tokens, _token_count(usage, "total_tokens") - prompt_tokens)


def _token_count(usage: object, *path: str) -> int:
    """One count in the "usage" object, or 0 if it is missing or absurd."""
    count = get_path(usage, *path)
    return count if isinstance(count, int) and 0 <= count < 2**31 else 0
