from types import SimpleNamespace

import pandas as pd
import pytest
from fake_endpoint import FakeEndpoint
from sandwiches import by_parity
from shipping import knowing, leap, on, things

import leap_core
from leap_paper.datasets import invented


@pytest.fixture(scope="session")
def reviews(tmp_path_factory):
    """A file of 60 rows: 12 for testing, so 36 calls are reserved."""
    path = tmp_path_factory.mktemp("rows") / "reviews.csv"
    rows = [(r.fields["sentence"], r.answer) for r in invented.reviews(0, 0, 60, 0).selection]
    pd.DataFrame(rows, columns=["text", "mood"]).to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def answer():
    return lambda prompt: "positive" if by_parity(prompt) == "Great" else "negative"


@pytest.fixture
def server(answer):
    with FakeEndpoint(answer) as fake:
        yield fake


@pytest.fixture(scope="session")
def mixed(tiny, tmp_path_factory):
    """A finished run in which the edge knows half of the rows, and the cloud the other half."""
    home = tmp_path_factory.mktemp("mixed")
    rows, new = things(150, plain=0.5), things(40, plain=0.5, seed=1)
    pd.DataFrame(new).to_csv(home / "new.csv", index=False)
    with FakeEndpoint(knowing([row for row in rows + new if " " not in row["text"]])) as server:
        options = on(server, tiny, home)
        tuned = leap_core.tune(rows, "text", "label", home / "out", **options)

        def command(name, *arguments, folder=home / "out", ledger=home / "ledger"):
            return leap(name, folder, *arguments, "--base-url", server.url, "--ledger", ledger)

        yield SimpleNamespace(
            rows=rows, new=home / "new.csv", folder=home / "out", options=options, tuned=tuned,
            server=server, prompts=list(server.prompts), leap=command,
        )  # fmt: skip
