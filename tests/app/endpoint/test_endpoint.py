"""Concurrency, retries and failures, against a loopback server."""

import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import fake_endpoint as fake
import pytest
from fake_endpoint import PATIENCE, FakeEndpoint

from leap_app.endpoint.chat import Endpoint
from leap_app.endpoint.connection import (
    PATIENCE_SECONDS,
    REPLIES_PER_EXTRA_RETRY,
    RETRIES_BEFORE_FIRST_CONTACT,
    RETRIES_PER_CALL,
)
from leap_app.options import CloudOptions
from leap_core.cloud.interface import CloudError, Reply, Request
from leap_core.errors import InputError

ANTHROPIC_SPEND_LIMIT = {
    "type": "rate_limit_error",
    "message": "Access resumes next month.",
    "details": {"error_code": "enforced_spend_limit_reached"},
}


@pytest.fixture
def clock(monkeypatch):
    """Time that passes only in the waits between attempts, and at once."""
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    passing = SimpleNamespace(sleep=waits.append, monotonic=lambda: sum(waits))
    monkeypatch.setattr("leap_app.endpoint.connection.time", passing)
    return passing.monotonic


def out_of_credit(limit_source):
    """OpenRouter's 402."""
    error = {"message": "It would exceed your credits.", "metadata": {"limit_source": limit_source}}
    return fake.Response(402, {"error": error}, fake.SOON)


def numbered(count):
    return [Request(f"q{i}", 4) for i in range(count)]


def texts(endpoint, requests):
    return {i: reply.text for batch in endpoint.complete(requests) for i, reply in batch.items()}


def join_calls():
    for thread in threading.enumerate():
        if thread.name == "leap-endpoint":
            thread.join(PATIENCE)


def test_replies_come_by_position_with_all_places_in_use():
    together = threading.Barrier(3)

    def answer(prompt):
        if prompt != "q0":
            together.wait(PATIENCE)
        return prompt.upper()

    with FakeEndpoint(answer) as server:
        endpoint = Endpoint(server.model, server.url, CloudOptions(3))
        assert texts(endpoint, numbered(13)) == {i: f"Q{i}" for i in range(13)}
    assert (server.most_at_once, len(server.requests)) == (3, 13)


def test_nothing_is_sent_before_a_reply_is_wanted():
    with FakeEndpoint() as server:
        endpoint = Endpoint(server.model, server.url)
        endpoint.complete(numbered(3))
        assert list(endpoint.complete([])) == []
    assert server.requests == []


def test_a_slow_caller_never_has_more_than_concurrency_unstored():
    with FakeEndpoint() as server:
        stored, at_risk = 0, []
        for batch in Endpoint(server.model, server.url, CloudOptions(3)).complete(numbered(12)):
            join_calls()
            at_risk.append(len(server.requests) - stored)
            stored += len(batch)
    assert (stored, max(at_risk)) == (12, 3)


def test_a_slow_call_holds_up_no_other():
    release = threading.Event()

    def answer(prompt):
        if prompt == "q1":
            release.wait(PATIENCE)
        return prompt

    order = []
    with FakeEndpoint(answer) as server:
        for batch in Endpoint(server.model, server.url, CloudOptions(2)).complete(numbered(5)):
            order += batch
            if 4 in batch:
                release.set()
    assert order == [0, 2, 3, 4, 1]


def test_a_failure_starts_nothing_new_and_keeps_the_replies_in_flight():
    failing = {}

    class Watched(Endpoint):
        def _ask(self, request, stop):
            failing["stop"] = stop
            return super()._ask(request, stop)

    def answer(prompt):
        if prompt == "q1":
            server.wait_for_requests(4)
            return fake.error(402, "Payment required.")
        if prompt != "q0":
            failing["stop"].wait(PATIENCE)
        return prompt

    stored = {}
    with FakeEndpoint(answer) as server, pytest.raises(CloudError, match="credit is used up"):
        for batch in Watched(server.model, server.url, CloudOptions(3)).complete(numbered(20)):
            stored |= batch
    assert sorted(stored) == [0, 2, 3]
    assert len(server.requests) == 4


def test_closing_early_starts_no_call_and_no_retry():
    release = threading.Event()

    def answer(prompt):
        if prompt == "q2":
            release.wait(PATIENCE)
            return fake.hiccup()
        return prompt

    with FakeEndpoint(answer) as server:
        replies = Endpoint(server.model, server.url, CloudOptions(2)).complete(numbered(20))
        assert [*next(replies), *next(replies)] == [0, 1]
        server.wait_for_requests(3)
        replies.close()
        release.set()
        join_calls()
    assert sorted(server.prompts) == ["q0", "q1", "q2"]


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_ends_the_process_while_calls_hang():
    program = """
import signal, sys
from leap_app.endpoint.chat import Endpoint
from leap_core.cloud.interface import Request
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    list(Endpoint("fake-model", sys.argv[1]).complete([Request("q", 1)] * 50))
except KeyboardInterrupt:
    sys.exit(130)
"""
    with FakeEndpoint(faults=[None] + [fake.time_out()] * 4) as server:
        process = subprocess.Popen([sys.executable, "-c", program, server.url])
        try:
            server.wait_for_requests(5)
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE / 2) == 130
        finally:
            process.kill()
    assert len(server.requests) == 5


@pytest.mark.parametrize(
    "fault",
    [
        fake.rate_limit(),
        fake.rate_limit(retry_after=None),
        fake.error(429, "Allocated quota exceeded.", "insufficient_quota"),
        fake.error(429, "You exceeded your current quota. See error-code#token-limit"),
        fake.error(429, "You exceeded your current quota. Please retry in 30.6s."),
        fake.error(200, "Rate limit exceeded", 429),
        out_of_credit("openrouter_in_flight_budget"),
        fake.error(200, "Upstream failed."),
        fake.completion("half", finish="error"),
        fake.hiccup(500),
        fake.hiccup(503),
        fake.hiccup(408),
        fake.cut_connection(),
        fake.cut_connection(midway=False),
    ],
)
def test_a_passing_fault_is_retried(fault, clock):
    with FakeEndpoint(faults=[fault]) as server:
        endpoint = Endpoint(server.model, server.url)
        assert list(endpoint.complete([Request("hi", 4)])) == [
            {0: Reply("HI", prompt_tokens=1, reply_tokens=1)}
        ]
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"Retry-After": "37"}, 37),
        ({"Retry-After": "37", "retry-after-ms": "1500"}, 1.5),
        ({"Retry-After": "Sun, 06 Nov 1994 08:49:37 GMT"}, 0.25),
        *(({"Retry-After": odd}, 0.25) for odd in ("0", "-1", "nan", "soon")),
    ],
)
def test_retry_after_is_honoured(clock, headers, wait):
    with FakeEndpoint(faults=[fake.error(429, "Slow down.", headers=headers)]) as server:
        assert texts(Endpoint(server.model, server.url), numbered(1)) == {0: "Q0"}
    assert clock() == wait


def test_a_time_out_is_retried_and_then_named(clock, monkeypatch):
    monkeypatch.setattr("leap_app.endpoint.connection.TIMEOUT_SECONDS", 0.3)
    server = FakeEndpoint(lambda prompt: fake.time_out())
    with server, pytest.raises(CloudError, match=r"timed out.*Tried 3 times"):
        texts(Endpoint(server.model, server.url), numbered(5))


@pytest.mark.parametrize(
    ("fault", "cause", "attempts"),
    [
        (fake.hiccup(500), "has an outage.*HTTP 500.*Tried 7 times", 1 + RETRIES_PER_CALL),
        (fake.outage(), "has an outage.*maintenance", 1),
        (fake.rate_limit("Fri, 31 Dec 2999 23:59:59 GMT"), "limiting the rate", 1),
        (fake.cut_connection(), "was cut", 1 + RETRIES_BEFORE_FIRST_CONTACT),
        (fake.rate_limit(100), "limiting the rate", 2 + PATIENCE_SECONDS // 100),
        (fake.no_quota(), "quota or credit is used up", 1),
        (fake.error(429, "Limit reached.", "project_spend_limit_exceeded"), "spend limit", 1),
        (fake.Response(429, {"error": ANTHROPIC_SPEND_LIMIT}), "spend limit is reached", 1),
        (fake.error(429, "Over the monthly spending cap.", "RESOURCE_EXHAUSTED"), "spend limit", 1),
        (fake.error(400, "You have reached your specified API usage limits."), "spend limit", 1),
        (fake.error(403, "Budget limit exceeded"), "spend limit is reached", 1),
        (out_of_credit("openrouter_credits"), "quota or credit is used up", 1),
        (fake.error(402, "Insufficient Balance"), "quota or credit is used up", 1),
        (fake.error(200, "Insufficient credits", 402), "quota or credit is used up", 1),
        (fake.error(404, "No such thing.", "DeploymentNotFound"), "does not know the model", 1),
        (fake.error(400, "enable_thinking must be false for non-streaming calls"), "extra-body", 1),
        (fake.Response(400, {"error": {"metadata": {"raw": "Bad top_k"}}}), "Bad top_k", 1),
        (fake.error(403, "Region not supported."), "denies this key access", 1),
        (fake.error(400, "Odd\n{0} %s \x1b[2J" + "x" * 9000), r"rejected.*Odd \{0\} %s", 1),
        (fake.error(400, "max_tokens must be at least 16."), "at least 16", 2),
        (fake.Response(200, "<html>\nSign in</html>"), "not a chat completion.*Sign in", 1),
        (fake.Response(200, {"choices": []}), "not a chat completion", 1),
        (fake.Response(200, {"choices": [{"text": "a"}]}), "not a chat completion", 1),
        (fake.error(200, "Upstream failed."), "outage.*Upstream failed", 1 + RETRIES_PER_CALL),
    ],
)
def test_a_lasting_fault_is_one_line_and_never_a_reply(fault, cause, attempts, clock):
    with FakeEndpoint(lambda prompt: fault) as server, pytest.raises(CloudError, match=cause) as e:
        next(Endpoint(server.model, server.url).complete(numbered(9)))
    assert str(e.value).isprintable()
    assert len(str(e.value)) < 450
    assert len(server.requests) == attempts


def test_a_rate_limit_slows_a_run_and_no_call_is_paid_twice(clock):
    def five_a_second(body):
        return len(server.answered) >= 5 * (clock() + 1) and fake.rate_limit(None)

    with FakeEndpoint(rule=five_a_second) as server:
        endpoint = Endpoint(server.model, server.url)
        assert len(texts(endpoint, numbered(100))) == 100 == len(server.answered)
    assert len(server.requests) > 100


def test_refusals_at_random_use_none_of_the_allowance(clock):
    chance = random.Random(0)
    with FakeEndpoint(rule=lambda body: chance.random() < 0.3 and fake.rate_limit()) as server:
        endpoint = Endpoint(server.model, server.url, CloudOptions(1))
        assert len(texts(endpoint, numbered(100))) == 100 == len(server.answered)
    assert len(server.requests) - 100 > RETRIES_PER_CALL + 100 // REPLIES_PER_EXTRA_RETRY


@pytest.mark.parametrize(
    "fault", [*(fake.error(status, "Down.") for status in (500, 502, 503)), fake.cut_connection()]
)
def test_a_run_outlasts_an_outage_of_a_minute(fault, clock, caplog):
    with FakeEndpoint(rule=lambda body: server.answered and clock() < 60 and fault) as server:
        assert len(texts(Endpoint(server.model, server.url, CloudOptions(1)), numbered(3))) == 3
    assert server.answered == ["q0", "q1", "q2"] and caplog.text.count("busy or down") == 1


def test_a_wait_grows_while_no_reply_comes(clock):
    arrivals = []

    def rule(body):
        arrivals.append(clock())
        return len(arrivals) < 10 and fake.rate_limit(None)

    with FakeEndpoint(rule=rule) as server:
        texts(Endpoint(server.model, server.url), numbered(1))
    assert arrivals == pytest.approx([0, 0.25, 0.5, 1, 2, 4, 8, 16, 24, 32], rel=0.1)


def test_refusals_that_have_passed_leave_every_place_in_use():
    together = threading.Barrier(8)
    with FakeEndpoint(faults=[fake.rate_limit()] * 9) as server:
        endpoint = Endpoint(server.model, server.url, CloudOptions(8))
        texts(endpoint, numbered(1))
        server.answer = lambda prompt: str(together.wait(PATIENCE))
        assert len(texts(endpoint, numbered(8))) == 8 == server.most_at_once


def test_an_unknown_model_and_a_wrong_path_are_told_apart():
    with FakeEndpoint() as server:
        with pytest.raises(CloudError, match="does not know the model 'other'"):
            texts(Endpoint("other", server.url), numbered(9))
        with pytest.raises(CloudError, match="usually ends in /v1"):
            texts(Endpoint(server.model, server.url.removesuffix("/v1")), numbered(9))
    assert len(server.requests) == 2


def test_an_address_with_no_server_is_given_up_early(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint = Endpoint("m", f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")
        tries = 1 + RETRIES_BEFORE_FIRST_CONTACT
        with pytest.raises(CloudError, match=f"Cannot connect.*Tried {tries} times"):
            texts(endpoint, numbered(9))


@pytest.mark.parametrize("earned", [0, 2])
def test_the_allowance_covers_all_calls_and_grows_with_the_replies(clock, earned):
    allowance = RETRIES_PER_CALL + earned
    with FakeEndpoint() as server:
        endpoint = Endpoint(server.model, server.url, CloudOptions(1))
        texts(endpoint, numbered(earned * REPLIES_PER_EXTRA_RETRY))
        server.faults.extend([fake.hiccup(504), None] * 20)
        assert len(texts(endpoint, numbered(allowance))) == allowance
        with pytest.raises(CloudError, match=f"outage.*allowance of {allowance} retries is spent"):
            texts(endpoint, numbered(2))
    assert len(server.requests) - len(server.answered) == allowance + 1


def test_a_blank_model_is_refused():
    with pytest.raises(InputError, match="model"):
        Endpoint(" ", "http://127.0.0.1/v1")
