from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leap_core.intervals import interval, paired_interval
from leap_core.metrics import score, token_f1
from leap_core.reading import read_reply
from leap_core.task import Filler, Row, fill
from leap_paper.datasets import float_arithmetic, float_comparison, sst2

ROW = Row({"a": "The sun rose.", "b": "The grass was cut."})


def labelled(*labels, **changes):
    return replace(sst2.TASK, labels=list(labels), cloud_labels=[], **changes)


@pytest.mark.parametrize(
    ("task", "reply", "answer"),
    [
        (sst2.TASK, "Great. It is not terrible.", "positive"),
        (sst2.TASK, "**NEGATIVE**", "negative"),
        (sst2.TASK, "Great question. The answer is: Terrible", "negative"),
        (sst2.TASK, "greatly unclear", None),
        (sst2.TASK, "", None),
        (labelled("card", "card lost"), "Card lost, I think", "card lost"),
        (labelled("late_delivery", "refund"), "a late delivery", "late_delivery"),
        (labelled("C", "C++"), "c++", "C++"),
        (labelled("card lost", "card fee"), "card", None),
        (labelled("A", "B", option_fields=["a", "b"]), "It is a close call: B", "B"),
        (labelled("A", "B", option_fields=["a", "b"]), "someone cut grass", "B"),
        (labelled(option_fields=["a", "b"]), "the sun rose", "The sun rose."),
        (float_comparison.TASK, "Of 2 numbers, Answer[58.4 is larger]", "58.4"),
        (float_comparison.TASK, "1,058.10.", "1058.10"),
        (float_comparison.TASK, "Answer[sentence]", None),
        (replace(sst2.TASK, kind="text"), "Answer: in Oslo; Explanation: so", "in Oslo"),
    ],
)
def test_the_lenient_reader(task, reply, answer):
    assert read_reply(task, ROW, reply) == answer


def test_scores():
    assert score(float_comparison.TASK, Row({}, "58.10"), "58.1") == 1
    assert score(float_comparison.TASK, Row({}, "58.10"), "58.4") == 0
    assert token_f1("the Red fox!", "red dog") == 0.5
    assert score(sst2.TASK, Row({}, "positive"), None) == 0


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(["{", "}", "{hint}", "{text}", "\\1", "{0}", "%s", "x"])))
def test_a_value_is_only_text(pieces):
    text = "".join(pieces)
    filled = fill("<{text}|{hint}|{other}|{{hint}}>", {"text": text, "hint": "H"})
    assert filled == f"<{text}|H|{{other}}|{{hint}}>"


def test_shortening_keeps_the_instruction_and_the_short_values():
    filler = Filler(lambda text: len(text) <= 30)
    values = {"long": "x" * 500, "short": "abc"}
    assert filler("A {long} B {short} C", values) == "A " + "x" * 20 + " B abc C"
    assert filler("{short}", values) == "abc" and filler.shortened == 1


def test_intervals():
    assert interval([1] * 81 + [0] * 182) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert interval([1] * 20)[0] < 0.9
    better, worse = [1] * 60 + [0] * 40, [1] * 50 + [0] * 50
    assert interval(better)[0] < interval(worse)[1] and paired_interval(better, worse)[0] > 0
    low, high = interval([[1] * 100, [0] * 100])  # the seeds disagree, though the rows do not
    assert (low, high) == (0, 1)


@pytest.mark.parametrize("call", ["", "Calculate(12*8)", "Compare(5.3, 5.84)"])
@pytest.mark.parametrize(
    ("data", "reply", "expected"),
    [
        (float_arithmetic, "12 feet * 8 = 90 + 6 = 96 feet.", "96"),
        (float_arithmetic, "12 * 8 = 90. The answer: 96.", "96"),
        (float_arithmetic, "Answer: 8 * 35 = 280", "280"),
        (float_arithmetic, "12 * 8 =", "12"),
        (float_arithmetic, "It is 1/3 of them.", "0.333333"),
        (float_comparison, "The rope is 5.84 - 5.3 = 2.4 long.", "5.84"),
    ],
)
def test_a_calculation_is_read_at_its_result_whatever_the_label(data, call, reply, expected):
    for template in (data.TASK.adapter_template, data.CALLER):
        task = replace(data.TASK, adapter_template=template)
        assert read_reply(task, Row({}, "", call), reply) == expected
