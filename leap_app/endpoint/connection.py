"""Deliver a body to an endpoint: its address, its key, and how long to keep trying."""

import json
import logging
import os
import re
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from itertools import count
from urllib.parse import urlsplit

import openai

from leap_app.endpoint.responses import Response
from leap_core.cloud.interface import CloudError
from leap_core.errors import InputError

KEY_VARIABLES = ("LEAP_API_KEY", "OPENAI_API_KEY")  # the second is for OpenAI's host alone
OPENAI_HOST = "https://api.openai.com"
HEADERS_VARIABLE = "LEAP_HEADERS"
PLACEHOLDER_KEY = "no-key"  # the client wants one even for a server that does not
SHORTEST_SECRET = 8  # a shorter key is a stand-in such as "EMPTY", which a reply may well hold
TIMEOUT_SECONDS = 120.0  # of silence
CONNECT_SECONDS = 10.0
PATIENCE_SECONDS = 300  # without any reply, for failures that cost nothing
FLEX_TIMEOUT_SECONDS = 900.0  # OpenAI's advice for its half-price "flex" tier, which queues calls
FLEX_PATIENCE_SECONDS = 1800  # so that a call that timed out in that queue is tried again
BACK_OFF_SECONDS = (0.25, 8.0)  # the least and the most
LONGEST_RETRY_AFTER = 120  # seconds
RETRIES_PER_CALL = 6  # of attempts that may be billed; they span more than a minute
RETRIES_BEFORE_FIRST_CONTACT = 2  # a mistyped address should fail in seconds
REPLIES_PER_EXTRA_RETRY = 10

_NOT_BILLED = (402, 408, 409, 429, 503, 529)  # the server turned the call away
_QUOTED_CHARACTERS = 240
_HEADER_LINE = re.compile(r"(?P<name>[A-Za-z0-9_-]+): *(?P<value>[!-~][ -~]*)")
# Only a key in LEAP_API_KEY is hidden in messages, and the others are for HTTP itself to set.
_RESERVED_HEADERS = ("authorization", "api-key", "x-api-key", "host", "content-length")
_log = logging.getLogger(__name__)


def normalise_url(base_url: str) -> str:
    """One spelling for each endpoint. A refused URL is not repeated: it may hold a secret."""
    wrong = InputError(
        "The base URL must be an http:// or https:// address, such as http://localhost:8000/v1."
    )
    if not isinstance(base_url, str) or re.search(r"[\s\x00-\x1f\x7f]", base_url.strip()):
        raise wrong
    try:
        parts = urlsplit(base_url.strip())
        host, port = parts.hostname, parts.port
        (host or "").encode("idna")
    except ValueError:
        raise wrong from None
    if parts.scheme not in ("http", "https") or not host:
        raise wrong
    if (
        "@" in parts.netloc
        or parts.fragment
        or not re.fullmatch(r"(api-version=[\w.-]+)?", parts.query)
    ):
        raise InputError(
            "The base URL must hold no user name, password, fragment or query, but for "
            "Azure's api-version. Put the key in LEAP_API_KEY."
        )
    address = f"[{host}]" if ":" in host else host
    if port not in (None, 443 if parts.scheme == "https" else 80):
        address += f":{port}"
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return f"{parts.scheme}://{address}{path}?{parts.query}".removesuffix("?")


class Key:
    """The API key from the environment, and the means to keep it out of any text."""

    def __init__(self, base_url: str) -> None:
        parts = urlsplit(normalise_url(base_url))
        self.is_for_openai = f"{parts.scheme}://{parts.netloc}" == OPENAI_HOST
        variables = KEY_VARIABLES if self.is_for_openai else KEY_VARIABLES[:1]
        self.variable = next((n for n in variables if os.environ.get(n, "").strip()), None)
        self._value = os.environ[self.variable].strip() if self.variable else PLACEHOLDER_KEY
        if not (self._value.isascii() and self._value.isprintable()):
            raise InputError(
                f"{self.variable} holds a line break or a character that no key has. Set it again."
            )
        if len(self._value) >= SHORTEST_SECRET:
            _hide_in_logs(self._value)

    def reveal(self) -> str:
        return self._value

    def hide(self, text: str) -> str:
        return text.replace(self._value, "[key]") if len(self._value) >= SHORTEST_SECRET else text

    def quote(self, text: str) -> str:
        """A server's text as one line that is safe to print: no key, and no terminal escape."""
        return " ".join("".join(c if c.isprintable() else " " for c in self.hide(text)).split())


class Connection:
    """Shared by the calls in flight, whose retries come out of one allowance."""

    def __init__(self, url: str, model: str, concurrency: int, is_flex: bool) -> None:
        self.key, self._url, self._model, self._concurrency = Key(url), url, model, concurrency
        address, mark, query = url.partition("?")
        self._target = f"{address}/chat/completions{mark}{query}"
        self._timeout = FLEX_TIMEOUT_SECONDS if is_flex else TIMEOUT_SECONDS
        self._patience = FLEX_PATIENCE_SECONDS if is_flex else PATIENCE_SECONDS
        self._http = _http_client(url, self.key, self._timeout)
        self._lock = threading.Lock()
        self._replies = self._lost = 0  # the latter failed, and may be billed
        self.retries = 0  # attempts that repeated a failed one
        self._last_reply = time.monotonic()
        self._has_responded = self._has_warned = False

    def post(
        self, body: dict[str, object], prompt: str, stop: threading.Event, is_recheck: bool = False
    ) -> Response | None:
        """The first response that trying again would not change, or None once `stop` is set."""
        began, lost, attempts = time.monotonic(), 0, count(1)
        while not stop.is_set():
            attempt = next(attempts)
            with self._lock:
                self.retries += attempt > 1 or is_recheck
            try:
                raw = self._http.post(self._target, content=json.dumps(body))
            except Exception as error:
                # Only words are kept: the error may quote the key, so it must not be our context.
                (failure, is_free), told = self._explain_silence(error), None
            else:
                self._has_responded = True
                response = Response.read(raw.status_code, raw.text, prompt, self.key.quote)
                if response.status < 300:
                    with self._lock:
                        self._replies, self._last_reply = self._replies + 1, time.monotonic()
                if not response.may_pass:
                    return response
                failure, is_free = self.explain(response), response.status in _NOT_BILLED
                told = _retry_after(raw.headers)
            lost += not is_free
            waited = time.monotonic() - max(began, self._last_reply)
            if (
                is_recheck
                or (waited > self._patience if is_free else lost > RETRIES_PER_CALL)
                or (told and told > LONGEST_RETRY_AFTER)
                or (not self._has_responded and attempt > RETRIES_BEFORE_FIRST_CONTACT)
            ):
                raise CloudError(failure + f" Tried {attempt} times." * (attempt > 1))
            if not is_free:
                self._spend_retry(failure)
            if attempt > RETRIES_BEFORE_FIRST_CONTACT and not self._has_warned:
                self._has_warned = True
                _log.warning("The endpoint is busy or down. Waiting and trying again.")
            # As long as no reply has come: it doubles in an outage, but not while others get by.
            least, most = BACK_OFF_SECONDS
            pause = told or min(max(waited, least), most)
            time.sleep(pause if is_free else pause + 2**lost - 2)
        return None

    def explain(self, refusal: Response) -> str:
        """One line: the cause, what to do, and what the server said."""
        status = f"HTTP {refusal.status}"
        if not refusal.is_wrong_key:  # servers repeat part of a wrong key
            said = refusal.words[:_QUOTED_CHARACTERS]
            status += f": {said}" * bool(said) + "…" * (said != refusal.words)
            return f"{self._url} {refusal.cause(self._model)} ({status})."
        if self.key.variable:
            return f"{self._url} refused the key in {self.key.variable} ({status})."
        advice = f"Set LEAP_API_KEY. OPENAI_API_KEY is sent only to {OPENAI_HOST}."
        if self.key.is_for_openai:
            advice = "Set LEAP_API_KEY or OPENAI_API_KEY."
        return f"{self._url} wants a key ({status}). {advice}"

    def _explain_silence(self, error: Exception) -> tuple[str, bool]:
        """One line, and whether the attempt surely cost nothing."""
        url, kind = self._url, type(error).__name__
        detail = self.key.quote(str(error))[:_QUOTED_CHARACTERS] or kind
        if kind.startswith(("Connect", "Proxy")):
            return f"Cannot connect to {url} ({detail}). Check the URL and the server.", True
        if "Timeout" in kind:
            return f"{url} timed out: it sent nothing for {self._timeout:g} s.", False
        return f"The connection to {url} was cut before the reply ended ({detail}).", False

    def _spend_retry(self, failure: str) -> None:
        with self._lock:
            earned = self._replies // REPLIES_PER_EXTRA_RETRY
            if self._lost >= RETRIES_PER_CALL * self._concurrency + earned:
                raise CloudError(f"{failure} The allowance of {self._lost} retries is spent.")
            self._lost += 1


def _http_client(url: str, key: Key, timeout: float) -> openai.DefaultHttpxClient:
    """The client reads the environment's proxies as it is made, and may refuse them."""
    variables = "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY"
    try:
        return openai.DefaultHttpxClient(
            headers=_headers(key, is_azure="?" in url),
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


def _headers(key: Key, is_azure: bool) -> dict[str, str]:
    if key.is_for_openai:  # the library fills these from OPENAI_* variables
        with openai.OpenAI(api_key=key.reveal()) as client:
            usual = {k.lower(): v for k, v in client.default_headers.items() if isinstance(v, str)}
    else:
        usual = {"content-type": "application/json", "accept": "application/json"}
        usual["user-agent"] = f"OpenAI/Python {openai.__version__}"
    usual["authorization"] = f"Bearer {key.reveal()}"
    if is_azure:
        usual["api-key"] = key.reveal()
    return usual | _user_headers()


def _user_headers() -> dict[str, str]:
    """Parse LEAP_HEADERS. A wrong line is not repeated, since it may hold a secret."""
    headers = {}
    for line in os.environ.get(HEADERS_VARIABLE, "").strip().splitlines():
        header = _HEADER_LINE.fullmatch(line.strip())
        if header is None:
            raise InputError(f"Each line of {HEADERS_VARIABLE} must be `Name: value`, in ASCII.")
        name = header["name"].lower()
        if name in _RESERVED_HEADERS:
            raise InputError(f"{HEADERS_VARIABLE} may not set {name}. A key goes in LEAP_API_KEY.")
        headers[name] = header["value"]
    return headers


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a server asks us to wait. It may name milliseconds, seconds or a date."""
    seconds, value = 0.0, headers.get("retry-after", "")
    with suppress(ValueError, TypeError, OverflowError):
        seconds = (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds()
    with suppress(ValueError):
        seconds = float(value)
    with suppress(ValueError):
        seconds = float(headers.get("retry-after-ms", "")) / 1000
    return seconds if seconds > 0 else None


@cache
def _hide_in_logs(secret: str) -> None:
    """At debug level the HTTP library repeats a server's status line and headers."""

    def hide(record: logging.LogRecord) -> bool:
        if secret in (message := record.getMessage()):
            record.msg, record.args = message.replace(secret, "[key]"), ()
        return True

    for name in ("httpx", "httpx2", "httpcore.http11", "httpcore2.http11"):
        logging.getLogger(name).addFilter(hide)
