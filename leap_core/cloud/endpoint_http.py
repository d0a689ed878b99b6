"""The HTTP layer under the `openai` client: it counts each attempt and may forbid a retry."""

import threading
from dataclasses import dataclass
from typing import Any

import openai

RETRIES_PER_CALL = 6  # about 20 s of the client's back-off
RETRIES_BEFORE_FIRST_CONTACT = 2  # a mistyped address should fail in seconds
RETRY_ALLOWANCE = 20
REPLIES_PER_EXTRA_RETRY = 10


class NoMoreAttemptsError(openai.OpenAIError):
    """Ends the client's retry loop, which lets its own kind of error through."""


@dataclass
class Exchange:
    """The attempts to deliver one body."""

    stop: threading.Event
    attempts: int = 0
    response: Any = None  # of the last attempt, if it got one
    error: Exception | None = None  # of the last attempt, if it got none
    out_of_allowance: bool = False


class MeteredHttp(openai.DefaultHttpxClient):
    def __init__(self, url: str, retry_allowance: int | None) -> None:
        # A proxy from the environment only tunnels https, but would read all of plain http.
        super().__init__(follow_redirects=False, trust_env=url.startswith("https:"))
        self.attempts = self.retries = 0
        self._replies = 0
        self._contacted = False
        self._fixed_allowance = retry_allowance
        self._meter_lock = threading.Lock()
        self._this_thread = threading.local()

    @property
    def retry_allowance(self) -> int:
        if self._fixed_allowance is not None:
            return self._fixed_allowance
        return RETRY_ALLOWANCE + self._replies // REPLIES_PER_EXTRA_RETRY

    def begin(self, stop: threading.Event) -> Exchange:
        """Treat what this thread sends from now on as attempts at one body."""
        exchange = self._this_thread.exchange = Exchange(stop)
        return exchange

    def send(self, request: Any, **options: Any) -> Any:
        exchange: Exchange = self._this_thread.exchange
        self._admit(exchange)
        try:
            response = super().send(request, **options)
        except Exception as error:
            exchange.response, exchange.error = None, error
            raise
        exchange.response, exchange.error = response, None
        with self._meter_lock:
            self._contacted = True
            self._replies += response.is_success
        return response

    def _admit(self, exchange: Exchange) -> None:
        with self._meter_lock:
            hopeless = not self._contacted and exchange.attempts > RETRIES_BEFORE_FIRST_CONTACT
            if exchange.stop.is_set() or hopeless:
                raise NoMoreAttemptsError
            if exchange.attempts:
                if self.retries >= self.retry_allowance:
                    exchange.out_of_allowance = True
                    raise NoMoreAttemptsError
                self.retries += 1
            exchange.attempts += 1
            self.attempts += 1
