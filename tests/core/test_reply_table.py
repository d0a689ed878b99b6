import pytest
import torch

from leap_core import parts
from leap_core.candidates import CandidateHinter
from leap_core.cloud.interface import CloudError, Request
from leap_core.cloud.meter import Meter
from leap_core.cloud.table import TableCloud
from leap_core.errors import InputError
from leap_core.sandwich import Adapter, Sandwich, Trace
from leap_core.task import Row, Task

TASK = Task("text", "token_f1", "{hint} {question}")
ROWS = [Row({"question": "one"}, "1"), Row({"question": "two"}, "2")]
CANDIDATES = [["a", "b", "c"], ["d", "e"]]
# The second row's third entry is padding, and would win if it counted.
FEATURES = torch.tensor([[[0.0], [2.0], [-1.0]], [[1.0], [-1.0], [9.0]]])


def test_each_distinct_cell_is_one_call():
    meter = Meter(TableCloud({"p": "first", "q": "second", "r": "never asked"}))
    replies = meter.ask([Request(prompt, 4) for prompt in "pqp"])
    meter.ask([Request("q", 4)])
    assert [reply.text for reply in replies] == ["first", "second", "first"]
    assert meter.paid_calls == 2


def test_a_prompt_outside_the_table_is_an_error_and_no_call():
    meter = Meter(TableCloud({"p": "first"}))
    with pytest.raises(CloudError, match="no reply to 1 of these 2"):
        meter.ask([Request("p", 4), Request("other", 4)])
    assert meter.paid_calls == 0


def test_two_tables_do_not_share_replies_in_a_ledger():
    first = Meter(TableCloud({"p": "first"}))
    second = Meter(TableCloud({"p": "second"}), first.ledger)
    assert [m.ask([Request("p", 4)])[0].text for m in (first, second)] == ["first", "second"]


@pytest.mark.parametrize(
    ("x", "hints"), [([0.0], "ad"), ([1.0], "bd"), ([-1.0], "ce"), ([[1.0], [-1.0]], "be")]
)
def test_the_hinter_picks_the_best_candidate_under_shared_or_own_weights(x, hints):
    hinter = CandidateHinter(TASK, ROWS, CANDIDATES, FEATURES)
    assert [hint.text for hint in hinter([Trace(r) for r in ROWS], torch.tensor(x))] == list(hints)


def test_it_passes_the_checks_on_parts_and_answers_from_a_table():
    hinter = CandidateHinter(TASK, ROWS, CANDIDATES, FEATURES)
    meter = Meter(TableCloud({"b one": "1", "d two": "2"}))
    sandwich = Sandwich(TASK, hinter, meter, Adapter(TASK), x=torch.ones(1))
    parts.check(sandwich, ROWS)
    assert [trace.answer for trace in sandwich.run(ROWS)] == ["1", "2"]


def test_rows_without_candidates_are_refused():
    with pytest.raises(InputError, match="at least one candidate"):
        CandidateHinter(TASK, ROWS, [["a"], []], FEATURES)
    with pytest.raises(InputError, match="one entry a row"):
        CandidateHinter(TASK, ROWS, CANDIDATES[:1], FEATURES)
    hinter = CandidateHinter(TASK, ROWS, CANDIDATES, FEATURES)
    with pytest.raises(InputError, match="no candidates"):
        hinter([Trace(Row({"question": "three"}))], hinter.start)
