"""No test set is split off, and no baseline is paid for, where it could not tell methods apart."""

import pytest
from shipping import asked, knowing, on, things

import leap_core
from leap_app.options import Options
from leap_app.tuning.plan import make_plan
from leap_core.selected import sizes

ROWS = things(600, plain=0.5)
OTHERS = things(60, plain=0.5, seed=1)


def plan_for(count, budget=2500, **tables):
    return make_plan(ROWS[:count], "text", "label", Options(budget=budget), **tables)


def test_a_test_set_is_split_off_only_if_it_has_a_hundred_rows():
    assert plan_for(499).splits.test == [] and plan_for(499).comparison.calls == 0
    assert len(plan_for(500).splits.test) == 100


@pytest.mark.parametrize(
    ("given", "rows", "has_plain", "has_few_shot", "calls"),
    [
        ({}, 100, True, True, 300),
        ({"budget": 599}, 100, True, False, 200),
        ({"budget": 200}, 50, False, False, 100),
        ({"budget": 100}, 0, False, False, 0),
        ({"budget": 0}, 0, False, False, 0),
        ({"unlabelled": ["a row"]}, 100, False, False, 200),
        ({"unlabelled": ["a row"], "budget": 400}, 40, False, False, 80),
        ({"test": OTHERS[:29]}, 29, False, False, 58),
        ({"test": OTHERS[:30]}, 30, True, True, 90),
        ({"test": OTHERS, "unlabelled": ["a row"]}, 60, True, False, 120),
        ({"test": OTHERS, "budget": 120}, 60, False, False, 120),
    ],
)
def test_the_comparison_fits_its_share_of_the_budget(given, rows, has_plain, has_few_shot, calls):
    comparison = plan_for(500, **given).comparison
    assert (comparison.has_plain, comparison.has_few_shot) == (has_plain, has_few_shot)
    assert (comparison.rows, comparison.calls) == (rows, calls)


def test_a_budget_that_cannot_score_the_users_test_set_is_refused():
    with pytest.raises(leap_core.InputError, match="119 is too small"):
        plan_for(500, test=OTHERS, budget=119)


def test_cross_validated_scores_take_no_call_of_their_own(mixed):
    report = mixed.tuned.report
    assert report["splits"]["test"] == 0 and report["compared"] >= 100
    assert all("OPTIONS:" in prompt for prompt in mixed.prompts)  # and so no baseline's prompt
    assert report["calls"] <= len(mixed.rows) + sizes.PROBE
    assert report["left_out"].keys() == {"plain cloud", "few-shot cloud"}


def test_added_examples_leave_the_test_rows_and_their_replies_as_they_are(
    server, tiny, tmp_path, monkeypatch
):
    monkeypatch.setattr("leap_app.defaults.FEWEST_TEST_ROWS", 30)
    server.answer = knowing(ROWS)
    options = on(server, tiny, tmp_path)
    first = leap_core.tune(ROWS[:150], "text", "label", tmp_path / "out", **options)
    assert len(first.report["methods"]) == 5 and first.report["compared"] == 30
    test_rows = first._manifest["marks"]["test"]
    hinted_rows = {asked(prompt) for prompt in server.prompts if "OPTIONS:" in prompt}

    server.requests.clear()
    second = leap_core.tune(ROWS[:180], "text", "label", tmp_path / "out", **options)
    assert "updated_rows" not in second.report and second._manifest["marks"]["test"] == test_rows
    assert hinted_rows.isdisjoint(map(asked, server.prompts))
    assert second.report["methods"]["sandwich"]["score"] > 0.9
