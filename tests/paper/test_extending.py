"""The page "Add your own", and what it promises."""

import re
import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from fake_endpoint import FakeEndpoint
from sandwiches import RuleCloud

from leap_core import InputError
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import BudgetExhausted, Meter
from leap_core.parts import Sandwich
from leap_paper.extending import Row, compare, dataset, scores_table
from leap_paper.records import store
from leap_paper.records.source import code_digest
from leap_paper.records.spending import spent

PAGE = (Path(__file__).parents[2] / "book" / "extending.md").read_text()


def run_as_a_file(code, path):
    path.write_text(code)
    return SimpleNamespace(**runpy.run_path(str(path)))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    code = "\n\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))
    return run_as_a_file(code, tmp_path_factory.mktemp("own") / "own.py")


def test_the_page_gives_records_and_intervals_for_all_of_them(page):
    table = scores_table(page.records)
    assert list(table["method"]) == [
        "manual (smoke, budget=300)",
        "nearest_example (smoke, budget=300)",
        "bayes_first (smoke, budget=300)",
        "tuned_instruction (smoke, budget=300)",
        "sandwich (smoke, budget=300)",
        "sandwich (smoke, budget=300, random_signs)",
    ]
    assert list(table["seeds"]) == [2] * 6 and table["95% interval"].str.contains(" to ").all()
    assert all(r.path.parent.name == "own" for r in page.records)
    assert all(spent(r).calls for r in page.records if r.settings["method"] != "bayes_first")
    assert not any(
        row.fields["review"] in record.path.read_text()
        for row in page.rows
        for record in page.records
    )


def test_a_hinter_with_weights_is_tuned_through_a_function_as_the_cloud(page):
    def cloud(prompt):
        is_positive = any(word in prompt for word in page.words["positive"])
        return "positive" if is_positive or "one word" not in prompt else "negative"

    (record,) = compare(page.reviews, [page.tuned_instruction], scale="smoke", cloud=cloud)
    start, *_, last = record.results["curve"]
    assert last["steps"] > 0 and start["selection"] < 1
    assert record.results["metrics"]["accuracy"] == 1


def test_a_second_run_computes_nothing(page, capsys):
    compare(page.reviews, ["manual", page.nearest_example], **page.settings)
    compare(page.reviews, ["sandwich"], estimator=page.random_signs, **page.settings)
    assert capsys.readouterr().out.count(", 0 of them to compute") == 2


def test_the_estimator_is_the_one_that_runs(page):
    steps = []

    def watched(problem, batch, x, y, cuts, generator):
        steps.append(x.clone())
        return page.random_signs(problem, batch, x, y, cuts, generator)

    (record,) = compare(page.reviews, ["hint-only"], scale="smoke", estimator=watched)
    assert len(steps) == record.results["curve"][-1]["steps"] > 0


def test_a_baseline_sees_no_test_answer_and_may_be_the_best_rival(page):
    def by_the_last_word(trial):
        assert not trial.splits.test
        known = {row.fields["review"].split()[-1]: row.answer for row in trial.training}

        def answer(rows):
            assert not any(row.answer for row in rows)
            return [known[row.fields["review"].split()[-1]] for row in rows]

        return answer

    table = scores_table(compare(page.reviews, ["majority", by_the_last_word], scale="smoke"))
    assert list(table.iloc[1][["accuracy, %", "minus the best baseline"]]) == ["100.0", "–"]


def test_a_baseline_cannot_pass_the_budget():
    def spendthrift(trial):
        trial.ask([f"question {number}" for number in range(55)])

    with pytest.raises(BudgetExhausted):
        compare("sst2", [spendthrift], scale="smoke", budget=60)


def test_an_endpoints_options_enter_the_key_only_if_they_change_replies():
    with FakeEndpoint(lambda prompt: "Great") as server:
        cloud = {"scale": "smoke", "cloud": server.model, "base_url": server.url}
        options = [{}, {"concurrency": 2}, {"reply_tokens": "9"}, {"extra_body": '{"top_p": 1}'}]
        plain, busy, longer, other = (compare("sst2", "manual", **cloud, **o)[0] for o in options)
    assert plain.path == busy.path and len({plain.path, longer.path, other.path}) == 3
    assert (longer.settings["reply_tokens"], other.settings["extra_body"]) == (9, {"top_p": 1})


def test_it_works_outside_a_clone(page, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_clone", lambda: None)
    monkeypatch.delenv("LEAP_RUNS_DIR")
    monkeypatch.chdir(tmp_path)
    (record,) = compare(page.reviews, ["majority"], scale="smoke")
    assert record.path.parent == tmp_path / "runs" / "own"


def test_an_edit_to_a_function_or_to_what_it_names_changes_the_key(tmp_path):
    code = "K = 2\nUNUSED = 3\ndef helper():\n    return K\ndef mine():\n    return [helper(), 4]\n"
    edits = [code, code.replace("3", "0"), *(code.replace(old, "0") for old in "24")]
    edits.append(code.replace("return K", "return -K"))
    first, unrelated, *others = (
        code_digest(run_as_a_file(text, tmp_path / f"{number}.py").mine)
        for number, text in enumerate(edits)
    )
    assert first == unrelated and len({first, *others}) == 4


def manual(trial):
    return lambda rows: ["Great"] * len(rows)


def too_few(trial):
    return lambda rows: ["Great"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"methods": ["sandwhich"]}, "Did you mean 'sandwich'"),
        ({"methods": [manual]}, "another name"),
        ({"methods": [too_few, too_few]}, "same name"),
        ({"methods": [lambda trial: None]}, "made by `def`"),
        ({"methods": [too_few]}, "one text for each of its 12 rows"),
        ({"methods": ["manual+tool"]}, "does not suit"),
        ({"methods": ["sandwich"], "estimator": "signs"}, "two_point, sampled"),
        ({"methods": ["sandwich"], "budjet": 100}, "Did you mean 'budget'"),
    ],
)
def test_what_is_unknown_or_malformed_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        compare("sst2", scale="smoke", **given)


def test_rows_that_do_not_fit_their_task_are_named(page):
    task, rows = page.task, page.rows
    with pytest.raises(InputError, match="test row 2 has no field 'review'"):
        dataset("d", task, rows, [rows[0], Row({"text": "a"}, "positive")])
    with pytest.raises(InputError, match="training row 1 has the answer 'good'"):
        dataset("d", task, [replace(rows[0], answer="good")], rows)
    with pytest.raises(InputError, match="12 distinct training rows that are not tested"):
        dataset("d", task, rows, rows[5:])


def test_the_pages_edge_keeps_sure_rows_and_its_hinter_notes_the_others(page, tmp_path):
    meter = Meter(RuleCloud(), Ledger(tmp_path / "ledger"))
    trial = SimpleNamespace(task=page.task, meter=meter, training=page.rows, selection=page.rows)
    trial.sandwich = Sandwich.plain(page.task, meter)
    rows = [Row({"review": "superb, clever and charming"}), Row({"review": "It ran for an hour."})]
    sure, unsure = page.bayes_first(trial).run(rows)
    assert (sure.answer, sure.is_sent, unsure.is_sent) == ("positive", False, True)
    assert len(meter.cloud.prompts) == 1 and "A word count says" in meter.cloud.prompts[0]


def test_a_change_to_a_part_changes_its_records_key(page, tmp_path):
    code = Path(page.__file__).read_text().partition("settings = {")[0]
    other = run_as_a_file(code.replace("A word count", "Counting"), tmp_path / "other.py")
    assert code_digest(other.bayes_first) != code_digest(page.bayes_first)
