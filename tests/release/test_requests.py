"""A tiny run of each form asks what it always asked, or users' ledgers would no longer serve it.

After a deliberate change: raise the plan's or the method's version, and write requests.json again
with `PYTHONPATH=tests python tests/release/test_requests.py`.
"""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from released import LATER_RUNS, ON_ENDPOINT, later_cloud, mark, surroundings

import leap_core
from leap_paper.chapters.dialogue import experiment as dialogue
from leap_paper.harness.setup import Setup

PINNED = Path(__file__).with_name("requests.json")
NAMES = ["labels", "options", "written", "dialogue"]


def asked(name, home, server):
    server.requests.clear()
    if name == "dialogue":
        server.answer = lambda prompt: f"dull {mark(prompt) % 3}"
        setup = Setup("smoke", ON_ENDPOINT["cloud"], ON_ENDPOINT["base_url"])
        dialogue.jobs(setup, "sandwich", 0)[0].compute()
    else:
        server.answer, (rows, inputs, options) = later_cloud, LATER_RUNS[name]
        options = options | ON_ENDPOINT | {"ledger": home / f"{name}.sqlite"}
        leap_core.tune(rows, inputs, "label", home / f"new {name}", **options)
    return {mark(json.dumps(request.body, sort_keys=True)) for request in server.requests}


@pytest.mark.parametrize("name", NAMES)
def test_the_requests_are_the_pinned_ones(samples, server, name):
    found, pinned = asked(name, samples, server), set(json.loads(PINNED.read_text())[name])
    # Another CPU may round a near tie the other way, which changes a few hints.
    assert len(found ^ pinned) <= len(pinned) / 10


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        home = shutil.copytree(PINNED.with_name("samples"), Path(folder) / "samples")
        with surroundings(home) as server:
            found = {name: sorted(asked(name, home, server)) for name in NAMES}
    PINNED.write_text(json.dumps(found) + "\n")
