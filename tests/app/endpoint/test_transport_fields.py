"""Fields such as service_tier reach the server, but neither the ledger's keys nor the folder."""

import json
import time

import pandas as pd
import pytest
from fake_endpoint import FakeEndpoint
from shipping import knowing, leap, on, things

import leap_core
from leap_app.endpoint.chat import Endpoint
from leap_app.options import CloudOptions
from leap_core.cloud.interface import Request
from leap_core.cloud.meter import Meter

FLEX = {"service_tier": "flex"}
ROWS, NEW = things(40), things(6, seed=1)


def test_a_flex_call_may_outlast_the_usual_timeout(monkeypatch):
    monkeypatch.setattr("leap_app.endpoint.connection.TIMEOUT_SECONDS", 0.05)
    with FakeEndpoint(lambda prompt: time.sleep(0.2) or "late") as server:
        meter = Meter(Endpoint(server.model, server.url, CloudOptions(extra_body=FLEX)))
        assert meter.ask([Request("hi", 4)])[0].text == "late"
    assert [request.body["service_tier"] for request in server.requests] == ["flex"]


@pytest.fixture
def server():
    with FakeEndpoint(knowing(ROWS + NEW)) as server:
        yield server


@pytest.fixture
def tune(server, tiny, tmp_path):
    def tune(out, extra_body):
        options = on(server, tiny, tmp_path) | {"budget": 100, "extra_body": extra_body}
        return leap_core.tune(ROWS, "text", "label", tmp_path / out, **options)

    return tune


def test_they_are_sent_and_not_stored(server, tune, tmp_path):
    tune("flex", FLEX | {"user": "someone", "top_k": 1}).predict(NEW[:2], cloud_share=1)
    assert all(request.body["service_tier"] == "flex" for request in server.requests)
    stored = json.loads((tmp_path / "flex" / "leap.json").read_text())
    assert stored["settings"]["extra_body"] == {"top_k": 1}
    server.requests.clear()
    tune("flex", {"top_k": 1})
    tune("standard", {"top_k": 1})
    assert not server.requests

    pd.DataFrame(NEW).to_csv(tmp_path / "new.csv")
    command = ["predict", tmp_path / "flex", tmp_path / "new.csv", "--base-url", server.url]
    assert leap(*command, "--cloud-share=1", "--extra-body", json.dumps(FLEX))[0] == 0
    assert {(r.body["service_tier"], r.body["top_k"]) for r in server.requests} == {("flex", 1)}
    status, _, errors = leap(*command, '--extra-body={"top_k": 2}')
    assert status == 2 and "can only set service_tier" in errors


def test_what_was_stored_with_them_is_still_found(server, tune, tmp_path, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("leap_app.options.TRANSPORT_FIELDS", ())
        answers = tune("out", FLEX).predict(NEW, cloud_share=1)
    assert "flex" in (tmp_path / "out" / "leap.json").read_text()
    server.requests.clear()
    loaded = leap_core.load(tmp_path / "out", base_url=server.url, ledger=tmp_path / "ledger")
    assert loaded.predict(NEW, cloud_share=1) == answers
    assert tune("out", FLEX).report["calls"] == tune("again", FLEX).report["calls"] > 0
    assert not server.requests
