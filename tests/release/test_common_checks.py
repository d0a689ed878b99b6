"""Every part that we ship passes the common checks, and each check can fail."""

import random
from dataclasses import replace

import pytest
from released import LATER_RUNS, URL
from sandwiches import SPLITS, RuleCloud

from leap_app.serving.server import Server
from leap_app.tuning.prompts import field_names
from leap_core import InputError
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.parts import Adapter, Hinter, Opinion, Sandwich, check
from leap_core.sandwich import FewShot
from leap_core.task import Row
from leap_paper.datasets.sst2 import TASK


@pytest.mark.parametrize("name", ["labels", "options", "text", "calculator", "written"])
def test_the_parts_of_each_form(samples, server, name):
    table, inputs, _ = LATER_RUNS[name]
    names = field_names(inputs).items()
    rows = [Row({n: row[c] for c, n in names}, str(row["label"])) for row in table[:4]]
    sandwich = Server.opened(samples / "709b345" / name, URL).sandwich()
    check(sandwich, rows)
    check(replace(sandwich, hinter=FewShot(Hinter(sandwich.task), ["Solved.\n"])), rows)
    assert sandwich.edge and not server.requests


class Edge:
    def __init__(self, look):
        self.look = look


class Rambling(Hinter):
    def __call__(self, traces, x):
        return [self.noted(trace.row, "word " * 100) for trace in traces]


class Creative(Adapter):
    def conclude(self, traces, y):
        return [replace(trace, answer="so-so") for trace in traces]


@pytest.mark.parametrize(
    ("part", "fault"),
    [
        ({"edge": Edge(lambda rows: [Opinion(None, 0)])}, "Edge must give one result"),
        ({"edge": Edge(lambda rows: [Opinion(None, 7)] * len(rows))}, "from 0 to 1"),
        ({"edge": Edge(lambda rows: [Opinion(None, 1 / len(rows))] * len(rows))}, "the same each"),
        ({"edge": Edge(lambda rows: [Opinion(None, random.random()) for _ in rows])}, "the same"),
        ({"hinter": Rambling(TASK)}, "Rambling makes a prompt too long"),
        ({"adapter": Creative(TASK)}, "Creative must answer a choice with one of its options"),
    ],
)
def test_a_faulty_part_is_named(tmp_path, part, fault):
    cloud = RuleCloud()
    cloud.fits = lambda prompt: len(prompt) < 400
    plain = Sandwich.plain(TASK, Meter(cloud, Ledger(tmp_path / "ledger")))
    check(plain, SPLITS.test[:4])
    with pytest.raises(InputError, match=fault):
        check(replace(plain, **part), SPLITS.test[:4])


def test_no_part_is_shown_a_label():
    seen = []
    edge = Edge(lambda rows: seen.extend(rows) or [Opinion(None, 0)] * len(rows))
    rows = [Row({"sentence": "fine"}, "positive", "Calculate(1)", ("good",))]
    (trace,) = replace(Sandwich.plain(TASK, None), edge=edge).run(rows)
    assert seen == [trace.row] == [Row({"sentence": "fine"})]
