"""Build the JSON body of a request, and learn which of its fields a server refuses."""

import logging
import re
import threading
from typing import Any

from leap_app.endpoint.responses import Response
from leap_app.options import CloudOptions
from leap_core.cloud.interface import Reply, Request

# All are sent, since defaults differ: Ollama's temperature is 1, DashScope's presence penalty 1.5.
DECODING = {"temperature": 0, "top_p": 1, "presence_penalty": 0, "frequency_penalty": 0, "seed": 1}
TOP_LOGPROBS = (20, 5)  # the two caps that servers set, in the order in which they are tried
LEAST_TOKENS = 16  # some models refuse a lower reply limit
JSON_TOKENS = 16  # added to the reply limit, for the JSON object around a choice

_NEGOTIABLE_FIELDS = {*DECODING, "max_tokens", "logprobs", "top_logprobs"}
_NO_SUCH_FIELD = re.compile(
    "max_completion_tokens|unsupported|not (supported|permitted)|unexpected|unknown|unrecognized",
    re.IGNORECASE,
)
_LIMIT_TOO_LOW = re.compile(r"tokens.*(>=|at least|minimum|or equal to)\D{0,20}16\b", re.IGNORECASE)
_ABOUT_SCHEMA = re.compile("response.?format|schema|structured|grammar", re.IGNORECASE)
_ESCAPED_IN_JSON = re.compile(r'["\\\x00-\x1f]')
_log = logging.getLogger(__name__)


class Fields:
    """The fields that one endpoint is sent. All calls in flight share it.

    It starts with every field that we would like, and drops or changes those that the server
    refuses, so that a refusal costs one attempt in a run. The user's `extra_body` overrides our
    fields, and is never changed.
    """

    def __init__(self, model: str, options: CloudOptions, is_openai: bool) -> None:
        self._model = model
        self._user_reply_limit = options.reply_tokens
        self._user_fields = dict(options.extra_body or {})
        if is_openai:
            # New accounts store completions by default. Other servers may refuse the field.
            self._user_fields.setdefault("store", False)
        self._lock = threading.Lock()
        self._decoding = dict(DECODING)
        # The older name goes first: servers that lack it say so, but some ignore the newer one.
        self._limit_field = "max_tokens"
        self._lowest_limit = 1
        self._top_logprobs: tuple[int, ...] = TOP_LOGPROBS  # those not yet refused
        self._uses_schemas = "response_format" not in self._user_fields
        self._has_schema_worked = False
        self._refused_choices: set[tuple[str, ...]] = set()

    def body(self, request: Request, prompt: str) -> dict[str, Any]:
        """The JSON for `request`, with `prompt` in place of its own, which may be too long."""
        with self._lock:
            has_schema = (
                self._uses_schemas
                and bool(request.choices)
                and request.choices not in self._refused_choices
            )
            task_limit = request.max_tokens + (JSON_TOKENS if has_schema else 0)
            body: dict[str, Any] = {
                "model": self._model,
                "messages": [{"role": "user", "content": prompt}],
                self._limit_field: max(self._user_reply_limit or task_limit, self._lowest_limit),
                **self._decoding,
            }
            if has_schema:
                body["response_format"] = _choice_schema(request.choices)
            if request.options and self._top_logprobs:
                body["logprobs"] = True
                body["top_logprobs"] = self._top_logprobs[0]
        body |= self._user_fields
        # A user's null removes one of our fields.
        return {name: value for name, value in body.items() if value is not None}

    def drop_schema_if_empty(self, sent: dict[str, Any], reply: Reply) -> bool:
        """Stop sending schemas if the first reply under one is empty, and say whether to resend.

        Some servers accept a schema that they cannot follow, and then return no text.
        """
        if not self._has_our_schema(sent):
            return False
        with self._lock:
            if reply.text:
                self._has_schema_worked = True
            if reply.outcome != "empty" or self._has_schema_worked:
                return False
            self._uses_schemas = False
        return True

    def adapt(self, request: Request, sent: dict[str, Any], refusal: Response) -> bool:
        """Stop sending what `refusal` objects to, and say whether resending is worth a try."""
        refused = self._refused_fields(sent, refusal)
        limit = sent.get("max_tokens") or sent.get("max_completion_tokens")
        # Servers refuse a schema in too many ways to list, and trying without one is free.
        may_be_about_schema = refusal.status in (400, 422) or _ABOUT_SCHEMA.search(refusal.message)
        with self._lock:
            if limit in range(LEAST_TOKENS) and _LIMIT_TOO_LOW.search(refusal.message):
                self._lowest_limit = LEAST_TOKENS
                return True
            if refused:
                self._drop_fields(refused, sent)
                return True
            if self._has_our_schema(sent) and may_be_about_schema:
                self._drop_schema(request.choices)
                return True
        return False

    def _has_our_schema(self, sent: dict[str, Any]) -> bool:
        return "response_format" in sent and "response_format" not in self._user_fields

    def _refused_fields(self, sent: dict[str, Any], refusal: Response) -> set[str]:
        """The fields that `refusal` names, among those that we may change."""
        refused = {field for field in sent if refusal.objects_to(field)}
        if "top_p" in refused:
            refused.discard("temperature")  # some models take either, but not both
        if not _NO_SUCH_FIELD.search(refusal.message):
            refused.discard("max_tokens")  # the complaint is about its value, and not its name
        return (refused & _NEGOTIABLE_FIELDS) - self._user_fields.keys()

    def _drop_fields(self, refused: set[str], sent: dict[str, Any]) -> None:
        if "temperature" in refused and "temperature" in self._decoding:
            _log.warning("The endpoint refuses temperature 0, so its replies may vary.")
        for field in refused:
            self._decoding.pop(field, None)
        if "max_tokens" in refused:
            self._limit_field = "max_completion_tokens"
        if "logprobs" in refused:
            self._top_logprobs = ()
        elif "top_logprobs" in refused and sent["top_logprobs"] in self._top_logprobs:
            # Otherwise another call in flight has already moved on to the next cap.
            self._top_logprobs = self._top_logprobs[1:]

    def _drop_schema(self, choices: tuple[str, ...]) -> None:
        """Drop the schema for these choices if they may be the fault, and else for all."""
        # OpenAI refuses a quotation mark or a line break in an enum.
        has_awkward_choice = any(_ESCAPED_IN_JSON.search(choice) for choice in choices)
        if self._has_schema_worked or has_awkward_choice:
            self._refused_choices.add(choices)
        else:
            self._uses_schemas = False


def _choice_schema(choices: tuple[str, ...]) -> dict[str, Any]:
    """A `response_format` that allows only `{"answer": choice}`."""
    distinct_choices = list(dict.fromkeys(choices))
    schema = {
        "type": "object",
        "properties": {"answer": {"type": "string", "enum": distinct_choices}},
        "required": ["answer"],
        "additionalProperties": False,
    }
    return {
        "type": "json_schema",
        "json_schema": {"name": "reply", "strict": True, "schema": schema},
    }
