"""Classify an HTTP response from a chat server: a reply, a passing failure or a refusal.

Servers that are "OpenAI-compatible" differ in their statuses and in the layout of their errors, so
most errors are recognised by the wording of their message.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

# Patterns in error messages, as the providers word them.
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
_REPLY_LIMIT_REACHED = re.compile(r"output limit was reached", re.IGNORECASE)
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

# Finish reasons of a server that gave up part-way. That is an outage, whatever text came with it.
_ABORTED = ("error", "abort", "insufficient_system_resource")
# The keys under which servers describe an error. Others, such as "input", echo the request.
_ERROR_KEYS = (
    "error", "code", "status", "param", "loc", "message", "msg", "detail", "details",
    "error_code", "metadata", "limit_source", "raw",
)  # fmt: skip
_DEEPEST_ERROR = 6  # levels of nesting that are searched for them
_SHORTEST_ECHO = 21  # characters; a shorter prompt may occur in an error message by chance


@dataclass(frozen=True)
class Response:
    """A parsed HTTP response."""

    status: int  # for an error that came with HTTP 200, the error's own code
    body: object  # the JSON, or else the raw text
    message: str  # the server's description of any error, safe to print

    @classmethod
    def parse(cls, status: int, text: str, prompt: str, sanitise: Callable[[str], str]) -> Self:
        """Parse the response to `prompt`. `sanitise` makes a server's text safe to print."""
        try:
            body = json.loads(text)
        except (ValueError, RecursionError):
            body = text
        error = get_path(body, "error") or get_path(body, "choices", 0, "error")
        message = sanitise(_error_text(body) or _error_text(error))
        # Words in an echoed prompt, such as "content filter", must not be taken for the server's.
        echo = sanitise(prompt)
        if len(echo) >= _SHORTEST_ECHO:
            message = message.replace(echo, "[prompt]")
        was_aborted = get_path(body, "choices", 0, "finish_reason") in _ABORTED
        if status < 300 and (error or was_aborted):
            code = str(get_path(error, "code"))
            status = int(code) if re.fullmatch(r"[45]\d\d", code) else 502
        return cls(status, body, message)

    @property
    def is_success(self) -> bool:
        return self.status < 300

    @property
    def is_transient(self) -> bool:
        """Whether the same request may succeed later."""
        if self.is_over_in_flight_budget:
            return True
        if self.is_out_of_credit or self.is_filtered or self.is_over_token_rate:
            return False
        is_busy = self.status in (408, 409, 429)
        return is_busy or (self.is_outage and self.status != 501)  # 501 is "not implemented"

    @property
    def is_outage(self) -> bool:
        """A server error, unless it is a gateway's way of refusing a field."""
        return self.status >= 500 and not self._matches(_UNKNOWN_FIELD)

    @property
    def is_wrong_key(self) -> bool:
        return self.status == 401 or self._matches(_WRONG_KEY)

    @property
    def is_filtered(self) -> bool:
        """Whether a content filter blocked the prompt or the reply."""
        return self.status in (400, 403, 422, 451, 502) and self._matches(_FILTERED)

    @property
    def is_out_of_credit(self) -> bool:
        """Whether a balance, a quota or a spend limit is used up, so that waiting cannot help."""
        if self.is_over_in_flight_budget:
            return False
        if self.status == 402 or self.is_over_spend_limit:
            return True
        return self._is_client_error and self._matches(_NO_QUOTA) and not self._matches(_THROTTLED)

    @property
    def is_over_spend_limit(self) -> bool:
        return self._is_client_error and self._matches(_SPEND_LIMIT)

    @property
    def is_over_in_flight_budget(self) -> bool:
        """OpenRouter's 402 while the cost of recent calls settles. The balance is not spent."""
        return self.status == 402 and "in_flight_budget" in self.message

    @property
    def is_over_token_rate(self) -> bool:
        """Whether this one request, with its reply limit, exceeds the tokens allowed a minute."""
        is_too_large = self.status == 413 or "request too large" in self.message.lower()
        return is_too_large and self._matches(_THROTTLED)

    @property
    def is_prompt_too_long(self) -> bool:
        """Whether the prompt exceeds the model's context."""
        if self.status == 413:
            return not self.is_over_token_rate
        return self.status in (400, 422) and self._matches(_TOO_LONG)

    @property
    def is_truncation(self) -> bool:
        """Whether reasoning used up the reply limit, which some models report as an error."""
        return self.status == 400 and self._matches(_REPLY_LIMIT_REACHED)

    def objects_to(self, field: str) -> bool:
        """Whether this refuses the request and names `field`, as top_p, "top p" or topP."""
        is_refusal = self.status in (400, 403, 422) or (self.status >= 500 and not self.is_outage)
        any_spelling = field.replace("_", "[_ ]?")
        return is_refusal and self._matches(re.compile(rf"(?<!\w){any_spelling}(?!\w)", re.I))

    def cause(self, model: str) -> str:
        """Why this is no reply and what to do, as a phrase that follows the server's address."""
        if 300 <= self.status < 400:
            return "redirects elsewhere, and redirects are not followed; name the final address"
        if self._matches(_UNKNOWN_MODEL):
            return f"does not know the model {model!r}"
        if self.objects_to("enable_thinking") and "stream" in self.message:
            return """only streams while it thinks; add --extra-body '{"enable_thinking": false}'"""
        if "anthropic-workspace-id" in self.message:
            return "needs your workspace; set LEAP_HEADERS='anthropic-workspace-id: ID'"
        if self.objects_to("reasoning_effort"):
            return 'refuses that reasoning_effort; try "low", with --reply-tokens 4000'
        if self.is_over_spend_limit:
            return "reports that a spend limit is reached; raise it, or wait until it resets"
        if self.is_over_in_flight_budget:
            return "allows no more calls in flight; lower `concurrency`, or add credit"
        if self.is_out_of_credit:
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
        if self.is_prompt_too_long:
            return "finds even a shortened prompt too long for the model's context"
        if self.is_success:
            return "sent something that is not a chat completion"
        return "rejected the request"

    @property
    def _is_client_error(self) -> bool:
        return 400 <= self.status < 500

    def _matches(self, pattern: re.Pattern[str]) -> bool:
        return pattern.search(self.message) is not None


def get_path(value: Any, *path: str | int) -> Any:
    """Return `value[path[0]][path[1]]...` of parsed JSON, or None if any step is missing."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def _error_text(value: object, depth: int = 0) -> str:
    """Join the strings that describe an error, from however deep in its JSON they are."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        value = [value.get(key) for key in _ERROR_KEYS]
    if not isinstance(value, list) or depth > _DEEPEST_ERROR:
        return ""
    texts = [_error_text(part, depth + 1) for part in value]
    return " ".join(text for text in texts if text)
