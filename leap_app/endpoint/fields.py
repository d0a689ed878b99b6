"""The fields of a request, and how they give way to a server that refuses some."""

import logging
import re
import threading
from typing import Any

from leap_app.endpoint.responses import Response
from leap_app.options import CloudOptions
from leap_core.cloud.interface import Reply, Request

# All are sent, since defaults differ: Ollama's temperature is 1, DashScope's presence penalty 1.5.
DECODING = {"temperature": 0, "top_p": 1, "presence_penalty": 0, "frequency_penalty": 0, "seed": 1}
TOP_LOGPROBS = (20, 5)  # the two caps that servers set
LEAST_TOKENS = 16  # some models refuse a lower limit
JSON_TOKENS = 16  # room for the object around a choice

_NO_SUCH_FIELD = re.compile(
    "max_completion_tokens|unsupported|not (supported|permitted)|unexpected|unknown|unrecognized",
    re.IGNORECASE,
)
_TOO_FEW_TOKENS = re.compile(
    r"tokens.*(>=|at least|minimum|or equal to)\D{0,20}16\b", re.IGNORECASE
)
_SCHEMA = re.compile("response.?format|schema|structured|grammar", re.IGNORECASE)
_ESCAPED_IN_JSON = re.compile(r'["\\\x00-\x1f]')
_log = logging.getLogger(__name__)


class Fields:
    def __init__(self, model: str, options: CloudOptions, is_openai: bool) -> None:
        self._model, self._reply_tokens = model, options.reply_tokens
        self._extra = dict(options.extra_body or {})
        if is_openai:
            # New accounts store completions by default. Other servers may refuse the field.
            self._extra.setdefault("store", False)
        self._structured = "response_format" not in self._extra
        self._schema_works = False
        self._refused_choices: set[tuple[str, ...]] = set()
        self._least_tokens = 1
        self._lock = threading.Lock()
        self._decoding = dict(DECODING)
        # The older name goes first: servers that lack it say so, but some ignore the newer one.
        self._length_field = "max_tokens"
        self._top_logprobs: tuple[int, ...] = TOP_LOGPROBS

    def body(self, request: Request, prompt: str) -> dict[str, Any]:
        with self._lock:
            structured = self._structured and bool(request.choices)
            structured = structured and request.choices not in self._refused_choices
            limit = self._reply_tokens or request.max_tokens + JSON_TOKENS * structured
            body: dict[str, object] = {
                "model": self._model,
                "messages": [{"role": "user", "content": prompt}],
                self._length_field: max(limit, self._least_tokens),
                **self._decoding,
            }
            if structured:
                body["response_format"] = _one_of(request.choices)
            if request.options and self._top_logprobs:
                body |= {"logprobs": True, "top_logprobs": self._top_logprobs[0]}
            return {
                name: value for name, value in (body | self._extra).items() if value is not None
            }

    def blames_schema(self, sent: dict[str, object], reply: Reply) -> bool:
        """Whether to ask again without our schema: some servers take one, and then say nothing."""
        if "response_format" not in sent.keys() - self._extra.keys():
            return False
        with self._lock:
            self._schema_works |= bool(reply.text)
            is_blamed = reply.outcome == "empty" and not self._schema_works
            self._structured &= not is_blamed
        return is_blamed

    def give_way(self, request: Request, sent: dict[str, object], refusal: Response) -> bool:
        """Stop sending what `refusal` objects to. True if the next body differs from `sent`."""
        named = {field for field in sent if refusal.names(field)}
        if "top_p" in named:
            named.discard("temperature")  # some models take either but not both
        if "max_tokens" in named and not _NO_SUCH_FIELD.search(refusal.words):
            named.discard("max_tokens")  # the complaint is about its value
        named &= {*DECODING, "max_tokens", "logprobs", "top_logprobs"} - self._extra.keys()
        limit = sent.get("max_tokens") or sent.get("max_completion_tokens")
        with self._lock:
            if limit in range(LEAST_TOKENS) and _TOO_FEW_TOKENS.search(refusal.words):
                self._least_tokens = LEAST_TOKENS
                return True
            # Servers refuse a schema in too many ways to list, and trying without one is free.
            is_ours = "response_format" in sent.keys() - self._extra.keys()
            is_suspect = refusal.status in (400, 422) or _SCHEMA.search(refusal.words)
            if is_ours and is_suspect and not named:
                # The fault may lie in these choices alone: OpenAI refuses some characters.
                if self._schema_works or any(map(_ESCAPED_IN_JSON.search, request.choices)):
                    self._refused_choices.add(request.choices)
                else:
                    self._structured = False
                return True
            if "temperature" in named and "temperature" in self._decoding:
                _log.warning("The endpoint refuses temperature 0, so its replies may vary.")
            self._decoding = {k: v for k, v in self._decoding.items() if k not in named}
            if "max_tokens" in named:
                self._length_field = "max_completion_tokens"
            if "logprobs" in named:
                self._top_logprobs = ()
            elif "top_logprobs" in named and sent["top_logprobs"] in self._top_logprobs:
                self._top_logprobs = self._top_logprobs[1:]
        return bool(named)


def _one_of(choices: tuple[str, ...]) -> dict[str, object]:
    schema = {
        "type": "object",
        "properties": {"answer": {"type": "string", "enum": list(dict.fromkeys(choices))}},
        "required": ["answer"],
        "additionalProperties": False,
    }
    return {
        "type": "json_schema",
        "json_schema": {"name": "reply", "strict": True, "schema": schema},
    }
