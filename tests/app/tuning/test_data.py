"""How `tune` sorts its tables into labelled examples and a pool, and what it says about them."""

import pandas as pd
import pytest

from leap_app.options import Options
from leap_app.tuning.plan import make_plan
from leap_core.errors import InputError


def examples(labels, count=36):
    return [{"text": f"ticket {n}", "team": labels[n % len(labels)]} for n in range(count)]


def plan_of(data, options=None, **tables):
    return make_plan(data, "text", "team", options or Options(), **tables)


TICKETS = examples(["billing", "tech"])


def test_conflicting_labels_are_counted_and_located():
    repeats = [("TICKET  0", "tech"), ("ticket 0", "sales"), ("ticket 1", "billing")]
    harmless = [("ticket 2", "Billing"), ("", "tech"), ("", "billing")]
    added = [{"text": text, "team": team} for text, team in repeats + harmless]
    warning, no_text = plan_of(TICKETS + added).warnings
    assert "conflict for 2 of the texts" in warning
    assert "record 1 has 'billing', and record 37 has the same text with 'tech'" in warning
    assert no_text == "There is a label but no text in 2 of the rows, such as record 41."
    assert plan_of(TICKETS + added[3:4]).warnings == []


@pytest.mark.parametrize("label", ["tech.", "Ｔｅｃｈ"])
def test_a_label_that_looks_like_another_is_pointed_out(label):
    (warning,) = plan_of([*TICKETS, {"text": "new", "team": label}]).warnings
    assert f"{label!r} (record 37) and 'tech' (record 2) count as two" in warning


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


@pytest.mark.parametrize("write", [pd.DataFrame.to_csv, pd.DataFrame.to_excel])
def test_labels_typed_into_the_pool_are_examples_and_are_not_asked_about(tmp_path, write):
    typed = {"a": "TECH ", "b": None, "c": "sales", "d": "#N/A", "e": "-1", "f": "[]", "": "tech"}
    path = tmp_path / "pool.xlsx"
    write(pd.DataFrame({"text": list(typed), "Team": list(typed.values())}), path)
    plan = plan_of(TICKETS, unlabelled=path)
    assert plan.label_counts == {"tech": 19, "billing": 18, "sales": 1}
    assert sorted(row.text for row in plan.to_learn) == ["b", "d", "e", "f"]
    assert [number for number, _ in plan.pool] == list(range(1, 8))
    (warning,) = plan.warnings
    assert warning.startswith("2 of the pool's rows") and "such as 'sales'" in warning


def test_a_label_in_the_pool_is_checked_like_any_other():
    pool = [{"text": "ticket 0", "team": "tech"}, {"text": "new"}]
    assert "record 1 of the pool has the same text" in plan_of(TICKETS, unlabelled=pool).warnings[1]
    rejected = [pool[0] | {"answer": "reject"}, pool[1]]
    assert plan_of(TICKETS, unlabelled=rejected).warnings == []
    with pytest.raises(InputError, match="record 1 of the pool has the label 'sales'"):
        plan_of(TICKETS, unlabelled=[{"text": "a", "team": "sales"}], labels=["billing", "tech"])
    with pytest.raises(InputError, match="or a label of its own"):
        plan_of(TICKETS, unlabelled=[{"text": "a", "team": "unknown"}])


def test_labels_in_a_pool_without_a_label_column_are_pointed_out():
    pool = [{"text": "a", "label": "tech"}, {"text": "b"}]
    plan = make_plan(pool, "text", None, Options(), labels=["billing", "tech"])
    assert len(plan.to_learn) == 2 and "give --label label" in plan.warnings[0]


def test_a_huge_cell_does_not_have_the_pool_refused():
    plan = plan_of(TICKETS, unlabelled=["short", "long " * 50_000])
    assert [len(row.text) for _, row in plan.pool] == [5, 100_000]
