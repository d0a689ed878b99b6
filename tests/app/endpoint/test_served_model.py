"""A server may put another model behind the name that it is asked for."""

import pytest
from fake_endpoint import FakeEndpoint

from leap_app.endpoint.chat import Endpoint
from leap_core.cloud.interface import Request
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter, ModelChanged

STOP = r"now names its model 'june'.*from 'may'.*same command again.*new folder.*--ledger"


@pytest.fixture
def server():
    with FakeEndpoint(lambda prompt: str(server.served)) as server:
        server.served = "may"
        yield server


@pytest.fixture
def run(server, tmp_path):
    def run(ledger="ledger", tuned_on=None):
        cloud = Endpoint(server.model, server.url)
        return Meter(cloud, Ledger(tmp_path / ledger), tuned_on=tuned_on)

    return run


def texts(meter, prompts):
    return [reply.text for reply in meter.ask([Request(prompt, 4) for prompt in prompts])]


@pytest.mark.parametrize("tuned_on", [None, "may"])
def test_a_new_name_stops_one_run_after_one_call(server, run, tuned_on):
    texts(run(), "a")
    server.served = "june"
    with pytest.raises(ModelChanged, match=STOP):
        texts(run(tuned_on=tuned_on), "abcdefgh")
    assert server.prompts == ["a", "b"]
    assert texts(run(tuned_on=tuned_on), "abc") == ["may", "june", "june"]
    assert texts(run("fresh"), "abc") == ["june"] * 3


def test_a_change_within_a_run_stops_it_and_leaves_no_new_reply(server, run):
    texts(meter := run(), "a")
    server.served = "june"
    with pytest.raises(ModelChanged, match=STOP):
        texts(meter, "b")
    server.served = "may"
    assert texts(run(), "ab") == ["may", "may"] and run().served_model == "may"


@pytest.mark.parametrize("bought", ["", "a"])
def test_a_tuned_folder_stops_once_with_a_ledger_that_never_met_its_model(server, run, bought):
    server.served = "june"
    texts(run(), bought)
    with pytest.raises(ModelChanged, match=STOP):
        texts(run(tuned_on="may"), "a")
    assert texts(run(tuned_on="may"), "ab") == ["june", "june"]


def test_a_warm_ledger_gives_the_name_without_a_call(server, run):
    cold = run()
    assert cold.served_model is None
    texts(cold, "ab")
    texts(warm := run(tuned_on="may"), "ab")
    assert (cold.served_model, warm.served_model, warm.sent) == ("may", "may", 0)


def test_another_model_that_is_asked_for_is_no_change(server, run):
    texts(run(), "a")
    server.model, server.served = "other", "june"
    assert texts(run(), "a") == ["june"]


@pytest.mark.parametrize("name", [None, 7])
def test_a_server_that_gives_no_name_stops_nothing(server, run, name):
    server.served = name
    assert texts(meter := run(tuned_on="may"), "a") == [str(name)] and meter.served_model is None


def test_a_name_holds_no_key_and_no_terminal_escape(server, run, monkeypatch):
    monkeypatch.setenv("LEAP_API_KEY", "made-up-key")
    server.served = "may\x1b[2J made-up-key"
    texts(meter := run(), "a")
    assert meter.served_model == "may [2J [key]"
