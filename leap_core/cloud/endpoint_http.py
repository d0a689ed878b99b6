"""The HTTP layer under the `openai` client. The client waits and retries; this says how long."""

import json
import logging
import threading
import time
from dataclasses import dataclass, field
from typing import Any

import openai

from leap_core.cloud.endpoint_access import Key
from leap_core.cloud.endpoint_refusals import Refusal

PATIENCE_SECONDS = 300  # without any reply, for failures that cost nothing
BACK_OFF_SECONDS = (0.25, 8.0)  # the least and the most
RETRIES_PER_CALL = 6  # of attempts that may be billed; they span more than a minute
RETRIES_BEFORE_FIRST_CONTACT = 2  # a mistyped address should fail in seconds
REPLIES_PER_EXTRA_RETRY = 10

_NOT_BILLED = (408, 409, 429, 503, 529)  # the server turned the call away
_log = logging.getLogger(__name__)


class NoMoreAttemptsError(openai.OpenAIError):
    """Ends the client's retry loop, which lets its own kind of error through."""


@dataclass
class Exchange:
    """The attempts to deliver one body."""

    stop: threading.Event
    prompt: str
    began: float = field(default_factory=lambda: time.monotonic())
    attempts: int = 0
    lost: int = 0  # attempts that failed and may be billed
    pause: float = 0.0  # before the next attempt, besides the client's back-off
    content: object = None  # of the last response
    failure: Refusal | Exception | None = None  # of the last attempt
    out_of_allowance: bool = False


class MeteredHttp(openai.DefaultHttpxClient):
    def __init__(self, url: str, key: Key, concurrency: int, retry_allowance: int | None) -> None:
        # A proxy from the environment only tunnels https, but would read all of plain http.
        super().__init__(follow_redirects=False, trust_env=url.startswith("https:"))
        self.attempts = self.retries = self._replies = self._lost = 0
        self._key, self._concurrency, self._fixed_allowance = key, concurrency, retry_allowance
        self._own_headers = {"Authorization": f"Bearer {key.reveal()}"}
        if "?api-version=" in url:
            self._own_headers["api-key"] = key.reveal()
        self._contacted = self._warned = False
        self._last_reply = time.monotonic()
        self._meter_lock = threading.Lock()
        self._this_thread = threading.local()

    @property
    def retry_allowance(self) -> int:
        if self._fixed_allowance is not None:
            return self._fixed_allowance
        return RETRIES_PER_CALL * self._concurrency + self._replies // REPLIES_PER_EXTRA_RETRY

    def begin(self, stop: threading.Event, prompt: str) -> Exchange:
        """Treat what this thread sends from now on as attempts at one body."""
        exchange = self._this_thread.exchange = Exchange(stop, prompt)
        return exchange

    def send(self, request: Any, **options: Any) -> Any:
        exchange: Exchange = self._this_thread.exchange
        if not self._key.is_for_openai:
            # The client fills headers from OPENAI_* variables, so none of its own are kept.
            plain = {"Content-Type": "application/json", "Accept": "application/json"}
            plain["User-Agent"] = f"OpenAI/Python {openai.__version__}"
            request = self.build_request(
                "POST",
                request.url,
                content=request.content,
                headers=plain,
                extensions=request.extensions,
            )
        request.headers.update(self._own_headers)
        if exchange.pause:
            time.sleep(exchange.pause)
        with self._meter_lock:
            if exchange.stop.is_set():
                raise NoMoreAttemptsError
            self.retries += bool(exchange.attempts)
            exchange.attempts += 1
            self.attempts += 1
        try:
            response = super().send(request, **options)
        except Exception as error:
            exchange.failure = error
            self._allow_retry(exchange, is_free=is_unreachable(error))
            raise
        self._contacted, exchange.content = True, _parse(response.text)
        refusal = Refusal.read(response.status_code, exchange.content, self._key, exchange.prompt)
        exchange.failure = refusal
        if refusal.status >= 300:
            if not refusal.may_pass:
                raise NoMoreAttemptsError
            self._allow_retry(exchange, is_free=refusal.status in _NOT_BILLED)
            if refusal.status in _NOT_BILLED and "retry-after" not in response.headers:
                response.headers.setdefault("retry-after-ms", str(1000 * self._back_off(exchange)))
            response.status_code = refusal.status  # it may have come as HTTP 200
            return response
        with self._meter_lock:
            self._replies, self._last_reply = self._replies + 1, time.monotonic()
        return response

    def _back_off(self, exchange: Exchange) -> float:
        """As long as no reply has come: it doubles in an outage, but not while others get by."""
        least, most = BACK_OFF_SECONDS
        return min(max(time.monotonic() - max(exchange.began, self._last_reply), least), most)

    def _allow_retry(self, exchange: Exchange, is_free: bool) -> None:
        with self._meter_lock:
            exchange.lost += not is_free
            exchange.pause = 0 if is_free else 2**exchange.lost - 2
            exchange.out_of_allowance = not is_free and self._lost >= self.retry_allowance
            waited = time.monotonic() - max(exchange.began, self._last_reply)
            if (
                exchange.out_of_allowance
                or exchange.lost > RETRIES_PER_CALL
                or (is_free and waited > PATIENCE_SECONDS)
                or (not self._contacted and exchange.attempts > RETRIES_BEFORE_FIRST_CONTACT)
            ):
                raise NoMoreAttemptsError
            self._lost += not is_free
            if exchange.attempts > RETRIES_BEFORE_FIRST_CONTACT and not self._warned:
                self._warned = True
                _log.warning("The endpoint is busy or down. Waiting and trying again.")


def is_unreachable(error: Exception) -> bool:
    return type(error).__name__.startswith(("Connect", "Proxy"))


def _parse(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
