"""Check an endpoint's base URL, and give it one spelling."""

import re
from urllib.parse import urlsplit

from leap_core.errors import InputError

_DEFAULT_PORTS = {"http": 80, "https": 443}
_SPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f]")
_ALLOWED_QUERY = re.compile(r"(api-version=[\w.-]+)?")  # Azure needs this one

# Neither message repeats the URL, since it may hold a secret.
_NOT_AN_ADDRESS = (
    "The base URL must be an http:// or https:// address, such as http://localhost:8000/v1."
)
_MAY_HOLD_A_SECRET = (
    "The base URL must hold no user name, password, fragment or query, but for "
    "Azure's api-version. Put the key in LEAP_API_KEY."
)


def normalise_url(base_url: str) -> str:
    """Return the canonical form of a base URL, or raise `InputError`.

    The URL is part of the ledger's keys, so two spellings of one address must give the same text.
    The host is put in lower case. A default port, a final slash and "/chat/completions" go.
    """
    if not isinstance(base_url, str) or _SPACE_OR_CONTROL.search(base_url.strip()):
        raise InputError(_NOT_AN_ADDRESS)
    try:
        parts = urlsplit(base_url.strip())
        host = parts.hostname or ""
        port = parts.port
        host.encode("idna")  # raises for a name that DNS cannot hold
    except ValueError:
        raise InputError(_NOT_AN_ADDRESS) from None
    if parts.scheme not in _DEFAULT_PORTS or not host:
        raise InputError(_NOT_AN_ADDRESS)
    if "@" in parts.netloc or parts.fragment or not _ALLOWED_QUERY.fullmatch(parts.query):
        raise InputError(_MAY_HOLD_A_SECRET)

    is_ipv6 = ":" in host
    authority = f"[{host}]" if is_ipv6 else host
    if port is not None and port != _DEFAULT_PORTS[parts.scheme]:
        authority += f":{port}"
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    query = f"?{parts.query}" if parts.query else ""
    return f"{parts.scheme}://{authority}{path}{query}"


def completions_url(base_url: str) -> str:
    """The address that requests are posted to. Azure's query stays at the end."""
    address, question_mark, query = base_url.partition("?")
    return f"{address}/chat/completions{question_mark}{query}"
