"""A server that says nothing is broken, and its silence is no answer."""

import sqlite3
from contextlib import closing

import fake_endpoint as fake
import pytest
from fake_endpoint import FakeEndpoint

from leap_app.endpoint.chat import Endpoint
from leap_core.cloud.interface import CloudError, Reply, Request
from leap_core.cloud.ledger import Ledger, request_key
from leap_core.cloud.meter import Meter

CHOICES = [Request(f"q{i}", 8, choices=("billing", "shipping")) for i in range(60)]


@pytest.fixture
def server():
    with FakeEndpoint(lambda prompt: "shipping") as server:
        yield server


@pytest.fixture
def ask(server, tmp_path):
    """Each call is a new run on the same ledger."""

    def ask(requests=CHOICES):
        meter = Meter(Endpoint(server.model, server.url), Ledger(tmp_path / "ledger"))
        return [reply.text for reply in meter.ask(requests)]

    return ask


def test_a_schema_that_empties_replies_is_left_out(server, ask):
    server.rule = lambda body: "response_format" in body and fake.null_content()
    assert ask() == ["shipping"] * 60
    assert len(server.requests) == 61


@pytest.mark.parametrize(("good", "most_empty"), [(0, 4), (30, 19)])
def test_empty_replies_stop_the_run_and_a_mended_server_is_asked_again(
    server, ask, good, most_empty
):
    server.faults.extend([None] * good + [fake.null_content()] * 60)
    with pytest.raises(CloudError, match="sends empty replies"):
        ask()
    assert len(server.requests) <= good + most_empty
    server.faults.clear()
    assert ask() == ["shipping"] * 60
    assert len(server.answered) == 60


def test_an_empty_reply_among_answers_is_an_outcome_and_is_bought_once(server, ask):
    server.answer = lambda prompt: "" if prompt.endswith("7") else "shipping"
    assert ask() == ask() == (["shipping"] * 7 + ["", "shipping", "shipping"]) * 6
    assert len(server.requests) == 60
    assert all("response_format" in request.body for request in server.requests)


@pytest.mark.parametrize(
    "silence",
    [
        Reply("", outcome="empty"),
        Reply("", outcome="truncated"),
        Reply("<|channel|>analysis<|message|>The", outcome="truncated"),
    ],
)
def test_an_outage_that_an_earlier_release_stored_is_asked_again(server, ask, tmp_path, silence):
    genuine = [Reply("billing"), Reply("", outcome="empty"), Reply("", outcome="filtered")] * 10
    identity = Endpoint(server.model, server.url).identity
    keys = [request_key(identity, request) for request in CHOICES]
    Ledger(tmp_path / "ledger").store(dict(zip(keys, genuine + [silence] * 30, strict=True)))
    with closing(sqlite3.connect(tmp_path / "ledger")) as database:
        database.execute("DROP TABLE served")  # as an earlier release left it
        database.execute("PRAGMA user_version = 1")
        assert ask() == ask() == ["billing", "", ""] * 10 + ["shipping"] * 30
        assert database.execute("SELECT count(*) FROM replies").fetchone() == (90,)
    assert sorted(server.prompts) == [f"q{i}" for i in range(30, 60)]


def test_a_streak_that_this_release_accepted_is_bought_once(server, ask):
    server.answer = lambda prompt: "" if int(prompt[1:]) >= 54 else "shipping"
    assert ask() == ask() == ["shipping"] * 54 + [""] * 6
    assert len(server.requests) == 60
