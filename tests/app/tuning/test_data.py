"""How `tune` sorts its tables into labelled examples and a pool, and what it says about them."""

import pytest

from leap_app.options import Options
from leap_app.tuning.plan import make_plan


def examples(labels, count=36):
    return [{"text": f"ticket {n}", "team": labels[n % len(labels)]} for n in range(count)]


def plan_of(data, options=None, **tables):
    return make_plan(data, "text", "team", options or Options(), **tables)


TICKETS = examples(["billing", "tech"])


def test_conflicting_labels_are_counted_and_located():
    repeats = [("TICKET  0", "tech"), ("ticket 0", "sales"), ("ticket 1", "billing")]
    harmless = [("ticket 2", "Billing"), ("", "tech"), ("", "billing")]
    added = [{"text": text, "team": team} for text, team in repeats + harmless]
    (warning,) = plan_of(TICKETS + added).warnings
    assert "conflict for 2 of the texts" in warning
    assert "record 1 has 'billing', and record 37 has the same text with 'tech'" in warning
    assert plan_of(TICKETS + added[3:]).warnings == []


@pytest.mark.parametrize(
    ("labels", "named", "classes", "warning"),
    [
        ([0, 1, 2], None, ["0", "1", "2"], "to mark them as unlabelled"),
        (["billing", "tech"], None, ["billing", "tech"], "to mark them as unlabelled"),
        ([0, 1], None, ["-1", "0", "1"], "for a class beside 0 and 1"),
        ([0, 1], ["0", "1"], ["0", "1"], None),
        ([0, 1, 2], ["-1", "0", "1", "2"], ["-1", "0", "1", "2"], None),
        ([1], None, ["-1", "1"], None),
        ([-2, 0, 1], None, ["-1", "-2", "0", "1"], None),
    ],
)
def test_minus_one_marks_unlabelled_rows_unless_it_is_on_a_scale(labels, named, classes, warning):
    marked = [{"text": f"other {n}", "team": -1} for n in range(5)]
    plan = plan_of(examples(labels) + marked, labels=named)
    assert plan.task.labels == classes
    assert [number for number, _ in plan.pool] == ([] if "-1" in classes else [37, 38, 39, 40, 41])
    assert [warning in text for text in plan.data_warnings] == ([True] if warning else [])


@pytest.mark.parametrize("options", [Options(), Options(tool="calculator")])
def test_minus_one_is_an_ordinary_answer_to_a_question(options):
    plan = plan_of(examples(range(-1, 35)), options)
    assert plan.label_counts["-1"] == 1 and not plan.pool and not plan.data_warnings
