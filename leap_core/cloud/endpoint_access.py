"""Where an endpoint is, and the key that opens it."""

import logging
import os
import re
from urllib.parse import urlsplit

from leap_core.errors import InputError

KEY_VARIABLES = ("LEAP_API_KEY", "OPENAI_API_KEY")  # the second is for OpenAI's host alone
OPENAI_HOST = "https://api.openai.com"
PLACEHOLDER_KEY = "no-key"  # the client wants one even for a server that does not
SHORTEST_SECRET = 8  # a shorter key is a stand-in such as "EMPTY", which a reply may well hold

# At debug level these repeat a server's status line and headers.
_HTTP_LOGGERS = ("openai._base_client", "httpx", "httpx2", "httpcore.http11", "httpcore2.http11")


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
            _log_filter.keys[self._value] = self
            for name in _HTTP_LOGGERS:
                logging.getLogger(name).addFilter(_log_filter)

    def reveal(self) -> str:
        return self._value

    def advice(self) -> str:
        """What to do for a server that wants a key and got none."""
        if self.is_for_openai:
            return "Set LEAP_API_KEY or OPENAI_API_KEY."
        return f"Set LEAP_API_KEY. OPENAI_API_KEY is sent only to {OPENAI_HOST}."

    def hide(self, text: str) -> str:
        return text.replace(self._value, "[key]") if len(self._value) >= SHORTEST_SECRET else text

    def quote(self, text: str) -> str:
        """A server's text as one line that is safe to print: no key, and no terminal escape."""
        return " ".join("".join(c if c.isprintable() else " " for c in self.hide(text)).split())


class _KeyFilter(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self.keys: dict[str, Key] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        for key in list(self.keys.values()):
            message = record.getMessage()
            if (hidden := key.hide(message)) != message:
                record.msg, record.args = hidden, ()
        return True


_log_filter = _KeyFilter()
