"""Make sense of a response. Every server words its own, so no field is trusted to be there."""

import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

from leap_core.cloud.interface import Reply, Request
from leap_core.reading import unwrapped, without_reasoning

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
_FILTERED = re.compile(
    r"data_?inspection_?failed|content[_ ]filter|content_policy_violation"
    r"|content management policy|inappropriate content|violating our usage policy"
    r"|content exists risk|requires moderation|input was flagged|prohibited_content",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window)|maximum model length|max[_-]model[_-]len"
    r"|range of input length|(prompt|input) is too long|string_above_max_length",
    re.IGNORECASE,
)
_UNKNOWN_FIELD = re.compile(
    r"(not support|unsupported|unknown|unrecognized|unexpected)\W*(\w+ )?(param|field|keyword)"
    r"|(param|field).{0,60}not supported",
    re.IGNORECASE,
)
_LIMIT_REACHED = re.compile(r"output limit was reached", re.IGNORECASE)
_UNKNOWN_MODEL = re.compile(
    r"(model|deployment)_?not_?found|(unknown|invalid|no such) model|is pinned to|not a valid model"
    r"|model\b.{0,200}(not found|not exist)",
    re.IGNORECASE,
)
_WRONG_KEY = re.compile(r"(invalid|incorrect)[_ ]?api[_ ]?key|api key not valid", re.IGNORECASE)
_NO_QUOTA = re.compile(r"quota|arrearage|credit|billing|balance", re.IGNORECASE)
# A cap that lasts until the month ends or someone raises it. It may be worded as a rate limit.
_SPEND_LIMIT = re.compile(
    r"spend(ing)?[_ ](limit|cap)|API usage limits?|usage_limit_exceeded"
    r"|budget[_ ](limit |has been )?exceeded",
    re.IGNORECASE,
)
# DashScope and Gemini throttle in the very words of OpenAI's spent balance, and add one of these.
_THROTTLED = re.compile(
    r"rate[_ -]?limit|token-limit|throttl|(?<!free )allocated quota|resource.{1,10}exhausted"
    r"|(retry|try again) (in|after|later)|per[_ ]?(second|minute)",
    re.IGNORECASE,
)
# The server gave up part-way. That is an outage, whatever text came with it.
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")
_ERROR_PARTS = (
    "error code status param loc message msg detail details error_code metadata limit_source raw"
)


@dataclass(frozen=True)
class Response:
    status: int  # an error's own, if it came with HTTP 200
    body: object
    words: str  # the server's about an error, safe to print

    @classmethod
    def read(cls, status: int, text: str, prompt: str, quote: Callable[[str], str]) -> Self:
        try:
            body = json.loads(text)
        except (ValueError, RecursionError):
            body = text
        error = at(body, "error") or at(body, "choices", 0, "error")
        words = quote(_words(body) or _words(error))
        # An echoed prompt must not pass for the server's verdict. A word or two may be chance.
        if len(echo := quote(prompt)) > 20:
            words = words.replace(echo, "[prompt]")
        if status < 300 and (error or at(body, "choices", 0, "finish_reason") in _BROKEN_OFF):
            code = str(at(error, "code"))
            status = int(code) if re.fullmatch(r"[45]\d\d", code) else 502
        return cls(status, body, words)

    @property
    def is_wrong_key(self) -> bool:
        return self.status == 401 or bool(_WRONG_KEY.search(self.words))

    @property
    def is_filter(self) -> bool:
        return self.status in (400, 403, 422, 451, 502) and bool(_FILTERED.search(self.words))

    @property
    def is_over_in_flight_budget(self) -> bool:
        """OpenRouter's 402 while the cost of recent calls settles. The balance is not spent."""
        return self.status == 402 and "in_flight_budget" in self.words

    @property
    def is_spent(self) -> bool:
        if self.is_over_in_flight_budget:
            return False
        no_quota = _NO_QUOTA.search(self.words) and not _THROTTLED.search(self.words)
        is_refused = 400 <= self.status < 500 and bool(no_quota)
        return self.status == 402 or is_refused or self.is_over_spend_limit

    @property
    def is_over_spend_limit(self) -> bool:
        return 400 <= self.status < 500 and bool(_SPEND_LIMIT.search(self.words))

    @property
    def is_outage(self) -> bool:
        """Some gateways report a field that they refuse as a fault of their own."""
        return self.status >= 500 and not _UNKNOWN_FIELD.search(self.words)

    @property
    def may_pass(self) -> bool:
        """Whether the same body may fare better later."""
        if self.is_over_in_flight_budget:
            return True
        is_busy = self.status in (408, 409, 429) or (self.is_outage and self.status != 501)
        return is_busy and not (self.is_spent or self.is_filter or self.is_over_token_rate)

    @property
    def is_over_token_rate(self) -> bool:
        """This one request, with its reply limit, is more than a minute's tokens."""
        is_too_large = self.status == 413 or "request too large" in self.words.lower()
        return is_too_large and bool(_THROTTLED.search(self.words))

    @property
    def is_too_long(self) -> bool:
        return (self.status == 413 and not self.is_over_token_rate) or (
            self.status in (400, 422) and bool(_TOO_LONG.search(self.words))
        )

    @property
    def is_truncation(self) -> bool:
        """Reasoning used up the length limit, which some models report as an error."""
        return self.status == 400 and bool(_LIMIT_REACHED.search(self.words))

    def names(self, field: str) -> bool:
        pattern = r"(?<!\w)" + field.replace("_", "[_ ]?") + r"(?!\w)"
        is_our_fault = self.status in (400, 403, 422) or (self.status >= 500 and not self.is_outage)
        return is_our_fault and bool(re.search(pattern, self.words, re.I))

    def cause(self, model: str) -> str:
        if 300 <= self.status < 400:
            return "redirects elsewhere, and redirects are not followed; name the final address"
        if _UNKNOWN_MODEL.search(self.words):
            return f"does not know the model {model!r}"
        if self.names("enable_thinking") and "stream" in self.words:
            return """only streams while it thinks; add --extra-body '{"enable_thinking": false}'"""
        if "anthropic-workspace-id" in self.words:
            return "needs your workspace; set LEAP_HEADERS='anthropic-workspace-id: ID'"
        if self.names("reasoning_effort"):
            return 'refuses that reasoning_effort; try "low", with --reply-tokens 4000'
        if self.is_over_spend_limit:
            return "reports that a spend limit is reached; raise it, or wait until it resets"
        if self.is_over_in_flight_budget:
            return "allows no more calls in flight; lower `concurrency`, or add credit"
        if self.is_spent:
            return "reports that the quota or credit is used up"
        if self.is_over_token_rate:
            return (
                "allows fewer tokens a minute than one prompt and its reply limit come to; "
                "lower `reply_tokens` (--reply-tokens), or have the server's limit raised"
            )
        if self.status == 429:
            return "is limiting the rate of calls; try again later"
        if self.is_outage or self.status == 408:
            return "has an outage; try again later"
        if self.status in (404, 405):
            return "has no chat completions there; it usually ends in /v1, or Azure's ?api-version="
        if self.status == 403:
            return f"denies this key access to {model!r}"
        if self.is_too_long:
            return "finds even a shortened prompt too long for the model's context"
        if self.status < 300:
            return "sent something that is not a chat completion"
        return "rejected the request"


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


def _words(body: object, depth: int = 0) -> str:
    """The parts of an error that describe it, without those that echo the request."""
    if isinstance(body, dict):
        body = [body.get(part) for part in _ERROR_PARTS.split()]
    if isinstance(body, list) and depth <= 6:
        return " ".join(filter(None, (_words(part, depth + 1) for part in body)))
    return body if isinstance(body, str) else ""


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
