"""The surroundings in which the samples in release/samples were written, and are opened again.

Tiny models stand in a Hub cache of their own under the default models' names, so that the samples
hold no path, and their commands need no `--edge`.
"""

import socket
import zlib
from contextlib import contextmanager
from urllib.parse import urlsplit

import huggingface_hub.constants
import pytest
from fake_endpoint import FakeEndpoint

from leap_core.models import loading

# The address is part of a ledger's keys, so it is fixed, and led to the server's real port.
URL = "http://127.0.0.1:1/v1"
NEW_ROWS = ["the film is dull", "the music was a delight", "a clever story", "é {hint}, a mess"]
NEW_ROWS += ["the script is wonderful", "tiresome", "the acting was moving", "lifeless , 1 of 10"]
ON_ENDPOINT = {"cloud": "fake-model", "base_url": URL}
RUNS = {
    "endpoint": ON_ENDPOINT | {"budget": 200},
    "local": {"budget": 60},
    "stopped": ON_ENDPOINT | {"budget": 520, "seed": 1},
}
PREDICTIONS = {"whole": {}, "edge_only": {"edge_only": True}, "share": {"cloud_share": 0.5}}
RECORDED = {
    "dataset": "sst2",
    "methods": "manual,sandwich",
    "scale": "smoke",
    "cloud": "google/flan-t5-base",
    "edge": "google/flan-t5-small",
    "device": "cpu",
}


def mark(prompt):
    return zlib.crc32(prompt.encode())


@contextmanager
def surroundings(samples):
    """Yields the server behind `URL`."""
    resolve = socket.getaddrinfo
    with (
        FakeEndpoint(lambda prompt: ("negative", "positive")[mark(prompt) % 2]) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        port = urlsplit(server.url).port
        patch.setattr(socket, "getaddrinfo", lambda _, __, *more: resolve("127.0.0.1", port, *more))
        patch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(samples / "hub"))
        patch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        patch.setenv("LEAP_CACHE_DIR", str(samples / "cache"))
        patch.setenv("LEAP_RUNS_DIR", str(samples / "records"))
        _forget_models()
        try:
            yield server
        finally:
            _forget_models()


def _forget_models():
    for function in vars(loading).values():
        if hasattr(function, "cache_clear"):
            function.cache_clear()
