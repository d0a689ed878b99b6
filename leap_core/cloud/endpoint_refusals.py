"""Make sense of a response that holds no reply. Every server words these its own way."""

import re
from dataclasses import dataclass

from leap_core.cloud.endpoint_access import Key
from leap_core.cloud.endpoint_replies import at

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
# DashScope and Gemini throttle in the very words of OpenAI's spent balance, and add one of these.
_THROTTLED = re.compile(
    r"rate[_ -]?limit|token-limit|throttl|(?<!free )allocated quota|resource.{1,10}exhausted"
    r"|(retry|try again) (in|after|later)|per[_ ]?(second|minute)",
    re.IGNORECASE,
)
# The server gave up part-way. That is an outage, whatever text came with it.
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")
_QUOTED_CHARACTERS = 240


@dataclass(frozen=True)
class Refusal:
    status: int
    words: str  # the server's, without the key

    @classmethod
    def read(cls, status: int, body: object, key: Key, prompt: str = "") -> "Refusal":
        error = at(body, "error") or at(body, "choices", 0, "error")
        words = key.hide(_words(body) or _words(error))
        # An echoed prompt must not pass for the server's verdict. A word or two may be chance.
        if len(prompt) > 20:
            words = words.replace(key.hide(prompt), "[prompt]")
        if status < 300 and (error or at(body, "choices", 0, "finish_reason") in _BROKEN_OFF):
            code = str(at(error, "code"))
            status = int(code) if re.fullmatch(r"[45]\d\d", code) else 502
        return cls(status, key.quote(words))

    @property
    def is_filter(self) -> bool:
        return self.status in (400, 403, 422, 451, 502) and bool(_FILTERED.search(self.words))

    @property
    def is_spent(self) -> bool:
        no_quota = _NO_QUOTA.search(self.words) and not _THROTTLED.search(self.words)
        return self.status == 402 or (400 <= self.status < 500 and bool(no_quota))

    @property
    def is_outage(self) -> bool:
        """Some gateways report a field that they refuse as a fault of their own."""
        return self.status >= 500 and not _UNKNOWN_FIELD.search(self.words)

    @property
    def may_pass(self) -> bool:
        """Whether the same body may fare better later."""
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

    def explain(self, url: str, model: str, key: Key) -> str:
        """One line: the cause, what to do, and what the server said."""
        if self.status == 401 or _WRONG_KEY.search(self.words):
            # Not quoted: servers repeat part of a wrong key.
            if key.variable is None:
                return f"{url} wants a key (HTTP {self.status}). {key.advice()}"
            return f"{url} refused the key in {key.variable} (HTTP {self.status})."
        said = self.words[:_QUOTED_CHARACTERS] + "…" * (len(self.words) > _QUOTED_CHARACTERS)
        return f"{url} {self._cause(model)} (HTTP {self.status}{': ' if said else ''}{said})."

    def _cause(self, model: str) -> str:
        if 300 <= self.status < 400:
            return "redirects elsewhere, and redirects are not followed; name the final address"
        if _UNKNOWN_MODEL.search(self.words):
            return f"does not know the model {model!r}"
        if self.names("enable_thinking") and "stream" in self.words:
            return """only streams while it thinks; add --extra-body '{"enable_thinking": false}'"""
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


def _words(body: object, depth: int = 0) -> str:
    """The parts of an error that describe it, without those that echo the request."""
    if depth > 6:
        return ""
    if isinstance(body, dict):
        parts = (
            "error",
            "code",
            "status",
            "param",
            "loc",
            "message",
            "msg",
            "detail",
            "metadata",
            "raw",
        )
        body = [body.get(part) for part in parts]
    if isinstance(body, list):
        return " ".join(filter(None, (_words(part, depth + 1) for part in body)))
    return body if isinstance(body, str) else ""
