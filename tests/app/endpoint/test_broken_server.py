"""Replies that give no answer are counted, and a server that breaks midway stops the run."""

import itertools
import random

import fake_endpoint as fake
import pytest
from fake_endpoint import FakeEndpoint
from shipping import asked, knowing, on, things

import leap_core
from leap_app.endpoint.chat import Endpoint
from leap_app.options import CloudOptions
from leap_core.cloud.interface import CloudError, Request
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter

SORRY = "Sorry, the service is overloaded."
LETTERS = ("A", "B", "C")


@pytest.fixture(autouse=True)
def default_environment(monkeypatch):
    monkeypatch.delenv("LEAP_ALLOW_STREAKS")


def test_the_summary_counts_unreadable_replies(tiny, tmp_path):
    rows = things(40)
    right, refused = knowing(rows), {row["text"] for row in rows[::5]}
    with FakeEndpoint(lambda p: SORRY if asked(p) in refused else right(p)) as server:
        options = on(server, tiny, tmp_path)
        tuned = leap_core.tune(rows, "text", "label", tmp_path / "out", budget=100, **options)
    count = sum(asked(prompt) in refused for prompt in server.prompts)
    assert count > 0 and f"0 empty, {count} unreadable." in tuned.summary()


def honest(truths):
    """A healthy server: prompt n gets `truths[n]`."""
    return lambda prompt: truths[int(prompt)] if prompt.isdigit() else "Yellow"


@pytest.fixture
def run(tmp_path):
    """Each call is a new run on the same ledger, in batches that are shorter than any streak."""

    def run(server, count, batch=7):
        cloud = Endpoint(server.model, server.url, CloudOptions(concurrency=1))
        meter = Meter(cloud, Ledger(tmp_path / "ledger"))
        requests = [
            Request(str(n), 4, choices=LETTERS, is_readable=LETTERS.__contains__)
            for n in range(count)
        ]
        batches = (requests[start : start + batch] for start in range(0, count, batch))
        return [reply.text for part in batches for reply in meter.ask(part)]

    return run


NUMBERS = itertools.count()
FAULTS = {
    "one letter": lambda: "A",
    "an apology": lambda: SORRY,
    "varying errors": lambda: f"Error, request {next(NUMBERS)}",
    "untagged reasoning": lambda: fake.completion(f"We weigh {next(NUMBERS)} and", "length"),
    "hidden reasoning": lambda: fake.null_content("length"),
}


@pytest.mark.parametrize(
    ("fault", "healthy_calls"),
    [*((name, 45) for name in FAULTS), *((name, 0) for name in FAULTS if "varying" not in name)],
)
def test_a_broken_server_stops_the_run_and_its_replies_are_not_kept(run, fault, healthy_calls):
    truths = list(LETTERS) * 30
    right = honest(truths)

    def answer(prompt):
        return right(prompt) if len(server.requests) <= healthy_calls else FAULTS[fault]()

    with FakeEndpoint(answer) as server:
        for _ in range(2):  # running it again does not make the fault acceptable
            with pytest.raises(CloudError, match=r"not kept|reasoning"):
                run(server, len(truths))
        assert len(server.requests) <= healthy_calls + 2 * 24
        server.answer, server.answered = right, []
        assert run(server, len(truths)) == truths
    paid_twice = {truths[int(n)] for n in server.answered if int(n) < healthy_calls}
    assert paid_twice <= ({"A"} if fault == "one letter" else set())


@pytest.mark.parametrize("says", ["A", SORRY])
def test_a_late_healthy_reply_does_not_save_the_faulty_ones_before_it(run, says):
    truths = ["B", "C"] * 25
    right = honest(truths)

    def answer(prompt):
        return right(prompt) if len(server.requests) in (1, 2, 3, 4, 8) else says

    with FakeEndpoint(answer) as server:
        with pytest.raises(CloudError, match="not kept"):
            run(server, len(truths))
        server.answer = right
        assert run(server, len(truths)) == truths


@pytest.mark.parametrize(
    "truths",
    [
        sorted(LETTERS * 50),
        random.Random(0).choices(LETTERS, weights=(95, 3, 2), k=150),
        ["A"] * 150,
        ["A", "B"] + ["I cannot tell."] * 60,
        ["I cannot tell."] * 60,
    ],
    ids=["sorted", "95% majority", "always the first option", "off-topic rows", "those first"],
)
def test_a_true_streak_goes_on_and_costs_few_calls(run, truths):
    with FakeEndpoint(honest(truths)) as server:
        assert run(server, len(truths), batch=50) == truths
    assert len(truths) < len(server.requests) <= len(truths) + 4


def test_a_weak_model_whose_unreadable_replies_vary_goes_on(run):
    with FakeEndpoint(lambda prompt: "yes" if prompt.endswith("0") else "no") as server:
        assert len(run(server, 60)) == len(server.requests) == 60


def test_a_test_that_fails_to_arrive_stops_nothing(run):
    with FakeEndpoint(lambda prompt: "A" if prompt.isdigit() else fake.hiccup(500)) as server:
        assert run(server, 30) == ["A"] * 30
    assert len(server.requests) == 31


def test_streaks_can_be_allowed(run, monkeypatch):
    with FakeEndpoint(lambda prompt: "A") as server:
        with pytest.raises(CloudError, match="LEAP_ALLOW_STREAKS=1"):
            run(server, 30)
        monkeypatch.setenv("LEAP_ALLOW_STREAKS", "1")
        assert run(server, 30) == ["A"] * 30


@pytest.mark.parametrize("says", ["A", SORRY])
def test_tuning_stops_and_goes_on_once_the_server_recovers(tiny, tmp_path, says):
    rows = things(60)
    right = knowing(rows)
    with FakeEndpoint(lambda p: right(p) if len(server.requests) <= 10 else says) as server:
        options = on(server, tiny, tmp_path) | {"budget": 200, "concurrency": 1}
        with pytest.raises(CloudError, match="not kept"):
            leap_core.tune(rows, "text", "label", tmp_path / "out", **options)
        server.answer = right
        tuned = leap_core.tune(rows, "text", "label", tmp_path / "out", **options)
    assert tuned.report["usage"]["unreadable"] == 0
    assert tuned.report["methods"]["sandwich"]["score"] == 1
