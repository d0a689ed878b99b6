"""Post a request to an endpoint, and retry the failures that may pass.

A failure is *free* if the server turned the call away, and *billable* if it may have done the work.
Free failures are retried for a fixed time. Billable ones are retried a fixed number of times, out
of an allowance that all calls share, which bounds what an outage can cost.
"""

import json
import logging
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import openai

from leap_app.endpoint.access import Key, request_headers
from leap_app.endpoint.address import completions_url
from leap_app.endpoint.responses import Response
from leap_core.cloud.interface import CloudError
from leap_core.errors import InputError

CONNECT_SECONDS = 10.0
TIMEOUT_SECONDS = 120.0  # for which a server may send nothing
PATIENCE_SECONDS = 300  # for which free failures are retried while no call gets a reply
FLEX_TIMEOUT_SECONDS = 900.0  # OpenAI's advice for its half-price "flex" tier, which queues calls
FLEX_PATIENCE_SECONDS = 1800  # so that a call that timed out in that queue is tried again
SHORTEST_BACK_OFF_SECONDS = 0.25
LONGEST_BACK_OFF_SECONDS = 8.0
LONGEST_RETRY_AFTER = 120  # seconds; a server that asks for more is down, and not merely busy
RETRIES_PER_CALL = 6  # after billable failures; with their back-off they span over a minute
RETRIES_BEFORE_FIRST_CONTACT = 2  # a mistyped address should fail in seconds
REPLIES_PER_EXTRA_RETRY = 10  # the shared allowance grows by a tenth of the replies

_FREE_STATUSES = (402, 408, 409, 429, 503, 529)
_QUOTED_CHARACTERS = 240  # of a server's message, so that an error stays one line
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Failure:
    """An attempt that failed in a way that may pass."""

    message: str
    is_free: bool
    retry_after: float | None = None  # the seconds that the server asked us to wait


class Connection:
    """The HTTP client of one endpoint. All calls in flight share it.

    Attributes:
        retries: the attempts that repeated a failed one, or that rechecked the server.
    """

    def __init__(self, url: str, model: str, concurrency: int, is_flex: bool) -> None:
        self.key = Key(url)
        self.retries = 0
        self._url = url
        self._model = model
        self._concurrency = concurrency
        self._timeout = FLEX_TIMEOUT_SECONDS if is_flex else TIMEOUT_SECONDS
        self._patience = FLEX_PATIENCE_SECONDS if is_flex else PATIENCE_SECONDS
        self._http = _http_client(url, self.key, self._timeout)
        self._lock = threading.Lock()
        self._reply_count = 0
        self._billable_retries = 0
        self._last_reply_time = time.monotonic()
        self._has_responded = False
        self._has_warned = False

    def post(
        self, body: dict[str, Any], prompt: str, stop: threading.Event, is_recheck: bool = False
    ) -> Response | None:
        """Return the first response that a retry would not change, whether a reply or a refusal.

        Returns None once `stop` is set, and raises `CloudError` when the retries run out.
        `prompt` is the one in `body`, to be removed from any error that echoes it. A recheck is
        tried only once.
        """
        start_time = time.monotonic()
        attempts = 0
        billable_failures = 0
        while not stop.is_set():
            attempts += 1
            if attempts > 1 or is_recheck:
                with self._lock:
                    self.retries += 1
            result = self._attempt(body, prompt)
            if isinstance(result, Response):
                return result

            if not result.is_free:
                billable_failures += 1
            # A reply to any other call shows that the server is up, and restarts this clock.
            silent_seconds = time.monotonic() - max(start_time, self._last_reply_time)
            if is_recheck or self._gives_up(result, attempts, billable_failures, silent_seconds):
                tried = f" Tried {attempts} times." if attempts > 1 else ""
                raise CloudError(result.message + tried)
            if not result.is_free:
                self._spend_retry(result)
            if attempts > RETRIES_BEFORE_FIRST_CONTACT and not self._has_warned:
                self._has_warned = True
                _log.warning("The endpoint is busy or down. Waiting and trying again.")
            time.sleep(_back_off(result, billable_failures, silent_seconds))
        return None

    def explain(self, refusal: Response) -> str:
        """One line with the cause of a refusal, what to do, and the server's own message."""
        if refusal.is_wrong_key:
            return self.key.explain_refusal(self._url, refusal.status)
        detail = f"HTTP {refusal.status}"
        if refusal.message:
            detail += f": {refusal.message[:_QUOTED_CHARACTERS]}"
        if len(refusal.message) > _QUOTED_CHARACTERS:
            detail += "…"
        return f"{self._url} {refusal.cause(self._model)} ({detail})."

    def _attempt(self, body: dict[str, Any], prompt: str) -> Response | _Failure:
        """Post once."""
        try:
            raw = self._http.post(completions_url(self._url), content=json.dumps(body))
        except Exception as error:
            # Returned and not raised: the error may quote the key, so no traceback may chain it.
            return self._transport_failure(error)
        self._has_responded = True
        response = Response.parse(raw.status_code, raw.text, prompt, self.key.sanitise)
        if response.is_success:
            with self._lock:
                self._reply_count += 1
                self._last_reply_time = time.monotonic()
        if not response.is_transient:
            return response
        is_free = response.status in _FREE_STATUSES
        return _Failure(self.explain(response), is_free, _retry_after(raw.headers))

    def _transport_failure(self, error: Exception) -> _Failure:
        """Describe an attempt that got no response. It is free only if it never connected."""
        # By name, because the versions of `openai` use different HTTP libraries.
        error_type = type(error).__name__
        detail = self.key.sanitise(str(error))[:_QUOTED_CHARACTERS] or error_type
        if error_type.startswith(("Connect", "Proxy")):
            message = f"Cannot connect to {self._url} ({detail}). Check the URL and the server."
            return _Failure(message, is_free=True)
        if "Timeout" in error_type:
            message = f"{self._url} timed out: it sent nothing for {self._timeout:g} s."
        else:
            message = f"The connection to {self._url} was cut before the reply ended ({detail})."
        return _Failure(message, is_free=False)

    def _gives_up(
        self, failure: _Failure, attempts: int, billable_failures: int, silent_seconds: float
    ) -> bool:
        """Whether one call has been retried enough."""
        if failure.retry_after and failure.retry_after > LONGEST_RETRY_AFTER:
            return True
        if not self._has_responded and attempts > RETRIES_BEFORE_FIRST_CONTACT:
            return True
        if failure.is_free:
            return silent_seconds > self._patience
        return billable_failures > RETRIES_PER_CALL

    def _spend_retry(self, failure: _Failure) -> None:
        """Take one billable retry from the shared allowance, or raise if it is spent."""
        with self._lock:
            earned = self._reply_count // REPLIES_PER_EXTRA_RETRY
            allowance = RETRIES_PER_CALL * self._concurrency + earned
            if self._billable_retries >= allowance:
                raise CloudError(
                    f"{failure.message} The allowance of {self._billable_retries} retries is spent."
                )
            self._billable_retries += 1


def _back_off(failure: _Failure, billable_failures: int, silent_seconds: float) -> float:
    """The seconds to wait before the next attempt.

    Waiting as long as the server has been silent doubles the wait in an outage, but keeps it short
    while other calls get replies. Billable failures add 0, 2, 6, 14... seconds.
    """
    seconds = failure.retry_after
    if seconds is None:
        seconds = min(max(silent_seconds, SHORTEST_BACK_OFF_SECONDS), LONGEST_BACK_OFF_SECONDS)
    if not failure.is_free:
        seconds += 2**billable_failures - 2
    return seconds


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a server asks us to wait, as a date, in seconds or in milliseconds.

    The last of these that parses wins.
    """
    value = headers.get("retry-after", "")
    seconds = 0.0
    with suppress(ValueError, TypeError, OverflowError):
        seconds = (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds()
    with suppress(ValueError):
        seconds = float(value)
    with suppress(ValueError):
        seconds = float(headers.get("retry-after-ms", "")) / 1000
    return seconds if seconds > 0 else None


def _http_client(url: str, key: Key, timeout: float) -> openai.DefaultHttpxClient:
    """Make the HTTP client, and explain any proxy in the environment that it cannot use."""
    variables = "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY"
    try:
        return openai.DefaultHttpxClient(
            headers=request_headers(key, is_azure="?api-version=" in url),
            timeout=openai.Timeout(timeout, connect=CONNECT_SECONDS),
            follow_redirects=False,
            # A proxy from the environment only tunnels https, but would read all of plain http.
            trust_env=url.startswith("https:"),
        )
    except ImportError:
        raise InputError(
            f"{variables} names a SOCKS proxy, which needs one more package. "
            "Run `pip install socksio`, or unset the variable."
        ) from None
    except ValueError as error:
        if "scheme for proxy" not in str(error):
            raise
        # The library's own message repeats the address, which may hold a password.
        raise InputError(
            f"The proxy in {variables} must begin with http://, https:// or socks5://."
        ) from None
