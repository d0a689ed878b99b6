import json
import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from fake_endpoint import PATIENCE, FakeEndpoint
from sandwiches import CPU, RuleCloud

from leap_app.endpoint.chat import Endpoint
from leap_app.options import CloudOptions
from leap_core import InputError, LeapError
from leap_core.cloud.interface import CloudError, Reply, Request
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.local import LocalCloud
from leap_core.cloud.meter import BudgetExhausted, Meter
from leap_core.storage import digest


def requests(letters):
    return [Request(f"secret {letter}", 4) for letter in letters]


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "ledger.sqlite")


def test_paid_calls_ignore_the_ledger_and_sent_calls_do_not(ledger):
    cloud = RuleCloud(lambda prompt: prompt[-1])
    cold, warm = Meter(cloud, ledger), Meter(cloud, ledger)
    assert [reply.text for reply in cold.ask(requests("aba"))] == list("aba")
    warm.ask(requests("abc"))
    warm.ask(requests("ca"))
    assert (cold.paid_calls, cold.sent, warm.paid_calls, warm.sent) == (2, 2, 3, 1)
    assert len(cloud.prompts) == 3 and warm.usage["prompt_tokens"] == 9
    assert b"secret" not in ledger.path.read_bytes()


def test_another_model_or_limit_is_another_request(ledger):
    first, second = RuleCloud(lambda _: "one"), RuleCloud(lambda _: "two")
    second.identity = {"backend": "other"}
    Meter(first, ledger).ask([Request("a", 4), Request("a", 5), Request("a", 4, ("x",))])
    Meter(first, ledger).ask([Request("a", 4, ("x",), ("x",))])
    assert len(first.prompts) == 4
    assert Meter(second, ledger).ask([Request("a", 4)])[0].text == "two"


def test_a_batch_past_the_budget_sends_nothing(ledger):
    meter = Meter(RuleCloud(), ledger, budget=3)
    meter.ask(requests("ab"))
    with pytest.raises(BudgetExhausted), meter.reserving(1):
        meter.ask(requests("c"))
    with pytest.raises(BudgetExhausted):
        meter.ask(requests("cd"))
    meter.ask(requests("abc"))
    assert meter.sent == 3


def test_replies_before_an_outage_are_kept(ledger):
    class Failing(RuleCloud):
        def complete(self, requests):
            yield from super().complete(requests[:2])
            raise CloudError("down")

    with pytest.raises(CloudError):
        Meter(Failing(), ledger).ask(requests("abc"))
    meter = Meter(RuleCloud(), ledger)
    meter.ask(requests("abc"))
    assert meter.cloud.prompts == ["secret c"]


def test_two_runs_at_once_buy_each_reply_once(ledger):
    with FakeEndpoint() as server, ThreadPoolExecutor(2) as pool:

        def run(_):
            meter = Meter(Endpoint(server.model, server.url), Ledger(ledger.path))
            return meter.ask(requests("abcdefghijkl"))

        first, second = pool.map(run, range(2))
    assert first == second and len(server.requests) == 12


def test_a_stalled_endpoint_holds_up_only_its_own_runs_and_they_say_so(ledger, monkeypatch):
    mended, told, lines = threading.Event(), threading.Event(), []

    def warn(message, *values):
        lines.append(message % values)
        told.set()

    def run(server):
        meter = Meter(Endpoint(server.model, server.url), Ledger(ledger.path))
        return meter.ask(requests("a"))[0].text

    monkeypatch.setattr("leap_core.cloud.ledger._log.warning", warn)
    stalled = FakeEndpoint(lambda _: "late" if mended.wait(PATIENCE) else "never")
    with stalled, FakeEndpoint() as healthy, ThreadPoolExecutor(2) as pool:
        first = pool.submit(run, stalled)
        stalled.wait_for_requests(1)
        assert (run(healthy), first.done(), lines) == ("SECRET A", False, [])
        second = pool.submit(run, stalled)
        assert told.wait(PATIENCE)
        mended.set()
        assert first.result() == second.result() == "late"
    assert len(stalled.requests) == len(lines) == 1 and "Waiting for another run" in lines[0]


def test_the_first_reply_stands(ledger):
    ledger.store({"key": Reply("first", (-1.0, -2.0))})
    ledger.store({"key": Reply("second")})
    assert ledger.look_up(["key", "absent"]) == {"key": Reply("first", (-1.0, -2.0))}


@pytest.mark.parametrize(
    ("statement", "message"),
    [("PRAGMA user_version = 3", "newer LEAP"), ("PRAGMA application_id = 0", "not a LEAP ledger")],
)
def test_a_foreign_database_is_refused(ledger, statement, message):
    with closing(sqlite3.connect(ledger.path)) as database:
        database.execute(statement)
    with pytest.raises(InputError, match=message):
        Ledger(ledger.path)


def test_another_file_is_left_as_it_is(tmp_path):
    (path := tmp_path / "rows.csv").write_text("text,label\n" * 50)
    with pytest.raises(LeapError, match="not a database"):
        Ledger(path)
    assert path.read_text() == "text,label\n" * 50


def test_a_full_disk_asks_for_space_and_forfeits_no_stored_reply(ledger, monkeypatch):
    connect = sqlite3.connect

    def on_a_full_disk(*arguments, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA max_page_count = 1")  # the file cannot grow
        return database

    with FakeEndpoint() as server:
        meter = Meter(Endpoint(server.model, server.url, CloudOptions(1)), ledger)
        meter.ask(requests("a"))
        with monkeypatch.context() as patch, pytest.raises(LeapError) as caught:
            patch.setattr(sqlite3, "connect", on_a_full_disk)
            meter.ask(requests(range(60)))
        meter.ask(requests(range(60)))
    assert "disk is full. Keep it" in str(caught.value) and "Move" not in str(caught.value)
    assert len(server.requests) == 1 + 60 + 1


def test_a_local_cloud_counts_what_it_cannot_read(ledger, tiny):
    meter = Meter(LocalCloud(tiny("cloud"), CPU), ledger)
    plain, foreign, long = meter.ask([Request(p, 3) for p in ("a", "a 猫", "a b " * 600)])
    assert (plain.unknown_tokens, foreign.unknown_tokens) == (0, 1)
    assert long.shortened and long.prompt_tokens == 512 and not plain.shortened


def test_reasoning_is_taken_out_of_any_reply_and_calls_are_told(ledger):
    meter, told = Meter(RuleCloud(lambda _: "<think>a</think> b"), ledger), []
    meter.on_calls = told.append
    assert [reply.text for reply in meter.ask(requests("xy"))] == ["b", "b"]
    assert told == sorted(told) and told[-1] == 2


@pytest.mark.parametrize("is_writable", [True, False])
@pytest.mark.parametrize("has_checksums", [True, False])
def test_a_ledger_of_format_1_opens_whole(tmp_path, monkeypatch, has_checksums, is_writable):
    path, keys = tmp_path / "ledger", ["checked", "unchecked", "damaged"]
    stored = json.dumps({"text": "é", "logprobs": [-1.0], "outcome": "complete"})
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"PRAGMA application_id = {int.from_bytes(b'LEAP')}")
        database.execute("PRAGMA user_version = 1")
        database.execute("CREATE TABLE replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL)")
        database.executemany("INSERT INTO replies VALUES (?, ?)", [(key, stored) for key in keys])
        if has_checksums:
            checksums = {"checked": f"sha:{digest(['checked', stored])}", "damaged": "sha:0"}
            database.execute("CREATE TABLE checks (key TEXT PRIMARY KEY, sha TEXT NOT NULL)")
            database.executemany("INSERT INTO checks VALUES (?, ?)", checksums.items())
    before = path.read_bytes()
    monkeypatch.setattr("leap_core.cloud.ledger.os.access", lambda *_: is_writable)
    Ledger(path)
    assert (path.read_bytes() == before) is not is_writable
    intact = keys[:2] if has_checksums and is_writable else keys
    assert Ledger(path).look_up(keys) == dict.fromkeys(intact, Reply("é", (-1.0,)))
    assert Ledger(path).served("cloud") == []


def filled(ledger, count=200):
    """A function that asks for the same replies again, and returns how many it had to buy."""

    def ask():
        meter = Meter(RuleCloud(lambda prompt: f"<{prompt}>"), Ledger(ledger.path))
        texts = [reply.text for reply in meter.ask(requests(range(count)))]
        assert texts == [f"<secret {n}>" for n in range(count)]
        return meter.sent

    assert ask() == count
    return ask


@pytest.mark.parametrize("damage", [b"<secret 8>", b'<secret"7>', b"<secret\xff7>"])
def test_only_a_damaged_reply_is_bought_again(ledger, caplog, damage):
    ask = filled(ledger, 9)
    ledger.path.write_bytes(ledger.path.read_bytes().replace(b"<secret 7>", damage))
    assert (ask(), ask()) == (1, 0)
    (line,) = caplog.messages
    assert str(ledger.path) in line and "asked again" in line


@pytest.mark.parametrize(
    "damage", [lambda raw: raw[:4096] + bytes(8192) + raw[3 * 4096 :], lambda raw: raw[:-9000]]
)
def test_a_damaged_file_is_kept_aside_before_anything_is_bought_again(ledger, damage):
    ask = filled(ledger)
    ledger.path.write_bytes(damaged := damage(ledger.path.read_bytes()))
    with pytest.raises(LeapError, match="same command again") as caught:
        ask()
    (kept,) = ledger.path.parent.glob("*.damaged-*")
    assert kept.name in str(caught.value) and kept.read_bytes() == damaged
    assert (ask(), ask()) == (200, 0)


def test_damage_anywhere_gives_right_replies(ledger):
    ask, whole, chance = filled(ledger, 40), ledger.path.read_bytes(), random.Random(0)
    for _ in range(25):
        start = chance.randrange(100, len(whole) - 50)
        ledger.path.write_bytes(whole[:start] + chance.randbytes(50) + whole[start + 50 :])
        with suppress(LeapError):
            ask()
        ask()
        assert ask() == 0
