import sys
from itertools import count
from types import SimpleNamespace

import pytest
from sandwiches import RuleCloud

from leap_app import progress
from leap_core.cloud.interface import Request
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter


@pytest.fixture
def meter(tmp_path):
    return Meter(RuleCloud(), Ledger(tmp_path / "ledger"))


def ask(meter, numbers):
    meter.ask([Request(str(number), 1) for number in numbers])


def test_a_log_gets_plain_lines_with_the_time_left(meter, capsys, monkeypatch):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=count(step=60).__next__))
    ask(meter, range(5))
    with progress.progress(meter, 35, "Tuning"):
        ask(meter, range(15))
    lines = capsys.readouterr().err.split("\n")
    assert lines[0] == "  Tuning: 15 of at most 35 calls, at most 02:00 left"
    ask(meter, range(20))
    assert capsys.readouterr() == ("", "")


def test_a_terminal_gets_a_bar_below_the_lines(meter, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress.progress(meter, 40, "Tuning"):
        ask(meter, range(10))
        progress.say("round 1")
    before, _, after = capsys.readouterr().err.partition("round 1\n")
    assert "\rTuning" in before and "10 of at most 40 calls" in after
