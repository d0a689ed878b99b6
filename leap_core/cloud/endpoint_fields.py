"""The fields of a request, and how they give way to a server that refuses some."""

import logging
import re
import threading

from leap_core.cloud.endpoint_refusals import Refusal
from leap_core.cloud.interface import Request

# All are sent, since defaults differ: Ollama's temperature is 1, DashScope's presence penalty 1.5.
DECODING = {"temperature": 0, "top_p": 1, "presence_penalty": 0, "frequency_penalty": 0, "seed": 1}
TOP_LOGPROBS = (20, 5)  # the two caps that servers set

_NO_SUCH_FIELD = re.compile(
    "max_completion_tokens|unsupported|not (supported|permitted)|unexpected|unknown|unrecognized",
    re.IGNORECASE,
)
_log = logging.getLogger(__name__)


class Fields:
    def __init__(self, model: str) -> None:
        self._model = model
        self._lock = threading.Lock()
        self._decoding = dict(DECODING)
        # The older name goes first: servers that lack it say so, but some ignore the newer one.
        self._length_field = "max_tokens"
        self._top_logprobs: tuple[int, ...] = TOP_LOGPROBS

    def body(self, request: Request, prompt: str) -> dict[str, object]:
        with self._lock:
            body: dict[str, object] = {
                "model": self._model,
                "messages": [{"role": "user", "content": prompt}],
                self._length_field: request.max_tokens,
                **self._decoding,
            }
            if request.options and self._top_logprobs:
                body |= {"logprobs": True, "top_logprobs": self._top_logprobs[0]}
            return body

    def give_way(self, sent: dict[str, object], refusal: Refusal) -> bool:
        """Stop sending what `refusal` objects to. True if the next body differs from `sent`."""
        named = {field for field in sent if refusal.names(field)}
        if "top_p" in named:
            named.discard("temperature")  # some models take either but not both
        if "max_tokens" in named and not _NO_SUCH_FIELD.search(refusal.words):
            named.discard("max_tokens")  # the complaint is about its value
        named &= {*DECODING, "max_tokens", "logprobs", "top_logprobs"}
        with self._lock:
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
