"""The API key and the other headers of a request, all taken from the environment."""

import logging
import os
import re
from functools import cache
from urllib.parse import urlsplit

import openai

from leap_app.endpoint.address import normalise_url
from leap_core.errors import InputError

KEY_VARIABLES = ("LEAP_API_KEY", "OPENAI_API_KEY")  # the second is for OpenAI's host alone
HEADERS_VARIABLE = "LEAP_HEADERS"
OPENAI_HOST = "https://api.openai.com"
PLACEHOLDER_KEY = "no-key"  # for a server that wants none
SHORTEST_SECRET = 8  # a shorter key is a dummy such as "EMPTY", which a reply may well contain

_HEADER_LINE = re.compile(r"(?P<name>[A-Za-z0-9_-]+): *(?P<value>[!-~][ -~]*)")
# Only a key in LEAP_API_KEY is hidden in messages, and the last two are for HTTP itself to set.
_RESERVED_HEADERS = ("authorization", "api-key", "x-api-key", "host", "content-length")
_HTTP_LOGGERS = ("httpx", "httpx2", "httpcore.http11", "httpcore2.http11")


class Key:
    """The API key for one endpoint, with the means to keep it out of any text.

    Attributes:
        is_for_openai: whether the endpoint is OpenAI's own.
        variable: the environment variable that supplied the key, or None if none did.
    """

    def __init__(self, base_url: str) -> None:
        parts = urlsplit(normalise_url(base_url))
        self.is_for_openai = f"{parts.scheme}://{parts.netloc}" == OPENAI_HOST
        allowed = KEY_VARIABLES if self.is_for_openai else KEY_VARIABLES[:1]
        self.variable = next((name for name in allowed if os.environ.get(name, "").strip()), None)
        self._value = os.environ[self.variable].strip() if self.variable else PLACEHOLDER_KEY
        if not (self._value.isascii() and self._value.isprintable()):
            raise InputError(
                f"{self.variable} holds a line break or a character that no key has. Set it again."
            )
        self._is_secret = len(self._value) >= SHORTEST_SECRET
        if self._is_secret:
            _hide_in_logs(self._value)

    def reveal(self) -> str:
        """The key itself, for a request's header."""
        return self._value

    def hide(self, text: str) -> str:
        """Replace the key with "[key]" wherever `text` repeats it."""
        return text.replace(self._value, "[key]") if self._is_secret else text

    def sanitise(self, text: str) -> str:
        """Make a server's text safe to print: one line, with no key and no terminal escape."""
        characters = (char if char.isprintable() else " " for char in self.hide(text))
        return " ".join("".join(characters).split())

    def explain_refusal(self, url: str, status: int) -> str:
        """The message for a key that is wrong or missing.

        It omits the server's own message, which often repeats a part of the key.
        """
        if self.variable:
            return f"{url} refused the key in {self.variable} (HTTP {status})."
        if self.is_for_openai:
            advice = "Set LEAP_API_KEY or OPENAI_API_KEY."
        else:
            advice = f"Set LEAP_API_KEY. OPENAI_API_KEY is sent only to {OPENAI_HOST}."
        return f"{url} wants a key (HTTP {status}). {advice}"


def request_headers(key: Key, is_azure: bool) -> dict[str, str]:
    """All the headers that we set, by lower-case name."""
    if key.is_for_openai:
        # The library adds the organisation, project and custom headers of OPENAI_* variables.
        with openai.OpenAI(api_key=key.reveal()) as client:
            defaults = client.default_headers
        headers = {
            name.lower(): value for name, value in defaults.items() if isinstance(value, str)
        }
    else:
        headers = {
            "content-type": "application/json",
            "accept": "application/json",
            "user-agent": f"OpenAI/Python {openai.__version__}",
        }
    headers["authorization"] = f"Bearer {key.reveal()}"
    if is_azure:
        headers["api-key"] = key.reveal()
    return headers | _user_headers()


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


@cache  # so that each key gets one filter
def _hide_in_logs(secret: str) -> None:
    """Mask `secret` in the HTTP library's logs, which at debug level repeat a server's headers."""

    def mask(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if secret in message:
            record.msg = message.replace(secret, "[key]")
            record.args = ()
        return True  # the record is still logged

    for name in _HTTP_LOGGERS:
        logging.getLogger(name).addFilter(mask)
