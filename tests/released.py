"""The surroundings in which the samples in release/samples were written, and are opened again.

Tiny models stand in a Hub cache of their own under the default models' names, so that the samples
hold no path, and their commands need no `--edge`.
"""

import re
import socket
import zlib
from contextlib import contextmanager
from urllib.parse import urlsplit

import huggingface_hub.constants
import pytest
from fake_endpoint import FakeEndpoint
from shipping import COLOURS, knowing, things

import leap_core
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

# The samples of commit 709b345: for each, its rows, its input columns and its other arguments.
_SUMS = [{"text": f"{n} and {n + 3} make?", "label": 2 * n + 3} for n in range(44)]
_QUIZ = [row | {"a": row["id"], "b": row["id"][::-1]} for row in things(44, "ab")]
_SMALL = {"encoder": "google/flan-t5-small", "budget": 150}
LATER_RUNS = {
    "labels": (things(64, plain=0.5), ["text"], _SMALL | {"budget": 400}),
    "no_examples": (things(44, plain=0.5), ["text"], _SMALL | {"examples": False}),
    "options": (_QUIZ, ["text", "a", "b"], _SMALL),
    "text": ([row | {"label": row["text"][:3]} for row in things(44)], ["text"], _SMALL),
    "calculator": (_SUMS, ["text"], _SMALL | {"tool": "calculator"}),
    "written": (things(44), ["text"], {"hints": "written", "budget": 200}),
    "stopped": (things(64, plain=0.5, seed=2), ["text"], _SMALL | {"budget": 400}),
}


# The samples of commit f800dec: for each, the arguments of `tune`.
_LABELLED, _POOL = things(44, plain=0.5, seed=3), things(60, plain=0.5, seed=4)
_POOL_TEXTS = [row["text"] for row in _POOL]
_MARKUP = "<html><style>p {{margin: 0}}</style><p>{} &amp; more</p></html>"
CALIBRATION_ROWS = things(80, plain=0.5, seed=5)
F800DEC_NEW_ROWS = [row["text"] for row in things(8, plain=0.5, seed=6)]
F800DEC_NEW_ROWS += [_MARKUP.format(text) for text in F800DEC_NEW_ROWS[:2]]
F800DEC_RUNS = {
    "pool": _SMALL | {"data": _LABELLED, "unlabelled": _POOL_TEXTS, "budget": 300},
    "no_examples": _SMALL | {"data": _LABELLED, "unlabelled": _POOL_TEXTS, "examples": False},
    "label_names": _SMALL | {"data": _POOL_TEXTS, "label": None, "labels": COLOURS},
    "calibrated": _SMALL | {"data": _LABELLED, "budget": 300},
    "markup": _SMALL | {"data": [row | {"text": _MARKUP.format(row["text"])} for row in _LABELLED]},
    "written": {"data": _LABELLED, "hints": "written", "budget": 120},
}


def f800dec_cloud(prompt):
    """Right on the rows of F800DEC_RUNS, but for those that name their own label."""
    text = re.findall(r"^(?:Text|text): (.*)$", prompt, re.MULTILINE)[-1].strip('"')
    rows = _LABELLED + _POOL + CALIBRATION_ROWS + things(8, plain=0.5, seed=6)
    return knowing([row for row in rows if " " not in row["text"]])(f"{prompt}\nText: {text}")


def tune_f800dec(samples, name, **changes):
    home = samples / "f800dec"
    usual = {"inputs": "text", "label": "label", "ledger": home / "ledger.sqlite"} | ON_ENDPOINT
    return leap_core.tune(out=home / name, **usual | F800DEC_RUNS[name] | changes)


def later_cloud(prompt):
    """Right on the rows of LATER_RUNS but for those that name their own label, and the options."""
    text = re.findall(r"^(?:Text|Question|text): (.*)$", prompt, re.MULTILINE)[-1].strip('"')
    if text.endswith("make?"):
        return f"The answer is {sum(map(int, text.split()[:3:2]))}."
    if "Reply with the answer only" in prompt or "option is right" in prompt:
        return text[:3] if "answer only" in prompt else "AB"[mark(text) % 2]
    rows = [row for name in ("labels", "stopped") for row in LATER_RUNS[name][0]]
    return knowing([row for row in rows if " " not in row["text"]])(f"{prompt}\nText: {text}")


def tune_later(samples, name, **changes):
    """All rows but the last four, which are for predicting."""
    rows, inputs, options = LATER_RUNS[name]
    options = options | ON_ENDPOINT | {"ledger": samples / "709b345" / "ledger.sqlite"} | changes
    return leap_core.tune(rows[:-4], inputs, "label", samples / "709b345" / name, **options)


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
