import shlex
from dataclasses import replace

import pytest

from leap_core.cloud.interface import Reply
from leap_core.task import Row
from leap_paper.chapters import claims
from leap_paper.chapters.understanding import experiment, selected, tables, written
from leap_paper.chapters.understanding.as_a_user import LABEL_WORDS, UsersTable
from leap_paper.datasets.catalogue import DATASETS
from leap_paper.harness import grid
from leap_paper.harness.run import Run
from leap_paper.harness.setup import Setup
from leap_paper.records.record import Record
from leap_paper.report import across_sets


def record(dataset, method, right, seed=0, **more):
    settings = {"dataset": dataset, "method": method, "seed": seed, "variant": "main"}
    results = {"test_scores": [int(row < right) for row in range(200)], **more}
    return Record("understanding", 1, settings | {"task": {"metric": "accuracy"}}, {}, results, {})


def sandwich(dataset, right, edge, plain, lettered=0):
    scores = {"edge": edge, "plain": plain, "lettered": lettered}
    controls = {name: record(dataset, name, count).results for name, count in scores.items()}
    return record(dataset, "sandwich", right, controls=controls, sent=[1] * 200)


@pytest.mark.parametrize("name", LABEL_WORDS)
def test_the_words_of_a_label_map_back_to_it(name):
    task = DATASETS[name].task
    assert list(task.labels) == ["no", "yes"]
    no, yes = LABEL_WORDS[name]
    assert UsersTable(name, task).in_the_papers_words([yes, None, no]) == ["yes", None, "no"]


def test_a_test_row_reaches_the_sandwich_without_its_answer():
    table = UsersTable("sst2", DATASETS["sst2"].task)
    (unlabelled,) = table.unlabelled([Row({"sentence": "A fine film."}, "positive")])
    assert list(unlabelled.fields.values()) == ["A fine film."] and not unlabelled.answer


def test_tuning_gets_the_rows_of_the_baselines_and_no_test_row(monkeypatch):
    class Planned(Exception):
        pass

    def stop(self, rows, options):
        raise Planned(rows)

    monkeypatch.setattr(UsersTable, "plan", stop)
    with pytest.raises(Planned) as planned:
        experiment.jobs("sst2", "selected", "smoke")[0].compute()
    splits = Run.named("sst2", "manual", setup=Setup("smoke")).splits
    learnt = {row.hash for row in planned.value.args[0]}
    assert learnt == {row.hash for row in splits.training + splits.selection}
    assert learnt.isdisjoint(row.hash for row in splits.test)


@pytest.mark.parametrize(
    ("job", "flags"),
    [
        (lambda: experiment.jobs("sst2", "selected")[0], "-p methods selected"),
        (lambda: experiment.jobs("sst2", "written")[0], "-p methods written"),
    ],
)
def test_a_records_command_names_this_chapter_and_its_form(job, flags):
    assert f"book/understanding.ipynb out.ipynb -p dataset sst2 {flags}" in job().command


def test_the_command_of_a_run_without_a_notebook_makes_its_record(monkeypatch):
    job = Run.named("sst2", "sandwich", 1, edge="google/flan-t5-base").job()
    planned = []
    monkeypatch.setattr(grid, "run_all", lambda runs, recompute: planned.extend(runs))
    python, flag, code = shlex.split(job.command)
    exec(code, {})  # noqa: S102
    assert (python, flag) == ("python", "-c")
    assert [run.job().settings for run in planned] == [job.settings]


def test_a_baseline_of_the_papers_counts_once_it_was_run():
    records = [sandwich("sst2", 180, edge=150, plain=170), record("sst2", "icl", 195)]
    (found,) = selected.comparisons(records)
    assert found.best_baseline == "icl" and found.gain.points == -7.5


def test_the_papers_form_meets_its_best_baseline_and_gets_no_credit_for_ours():
    records = [sandwich(name, 190, edge=150, plain=170) for name in ("sst2", "copa")]
    scores = {"manual": 120, "icl": 170, "sandwich-written": 140}
    records += [record("sst2", method, right) for method, right in scores.items()]
    gaps = written.over_the_baselines(records)
    assert {title: gap.points for title, gap in gaps.items()} == {"SST-2": -15}
    (line,) = written.differences_table(records).to_dict("records")
    assert line["which is"] == "Random ICL"


def test_table_5_is_the_same_with_and_without_the_default_form():
    records = [record("sst2", "sandwich-written", 140), record("sst2", "icl", 150)]
    records.append(record("sst2", "icl", 200, seed=1))
    ours = sandwich("sst2", 180, edge=150, plain=170)
    ours.settings["seed"] = 1
    expected = [{"set": "SST-2", "Random ICL": "75.0", "Sandwiched Tuning": "70.0"}]
    for shown in (records, [*records, ours]):
        assert written.table_5(shown).to_dict("records") == expected


def test_a_parameter_about_the_tables_leaves_the_other_studies_out():
    assert experiment.studies(None, "all", None) == ["tables", "edge_size", "tickets"]
    assert (
        experiment.studies(None, "copa", None) == experiment.studies(None, "all", 0) == ["tables"]
    )
    assert experiment.studies("edge_size", "all", 7) == ["edge_size"]


def test_the_papers_form_is_compared_with_each_baseline_on_its_own_seed():
    records = [sandwich("sst2", 180, edge=150, plain=170), record("sst2", "sandwich-written", 140)]
    records += [record("sst2", "edge-only", 160), record("sst2", "edge-only", 200, seed=1)]
    records.append(replace(records[0], settings=records[0].settings | {"seed": 1}))
    records += [record("sst2", "icl", 150), record("sst2", "icl", 200, seed=1)]
    assert written.over_the_edge(records)["SST-2"].points == -10
    assert written.over_the_baselines(records)["SST-2"].points == -5


def test_the_ablation_is_judged_on_the_papers_form_and_not_on_ours():
    records = [sandwich("sst2", 200, edge=150, plain=170), record("sst2", "sandwich-written", 100)]
    records += [record("sst2", half, 150) for half in ("hint-only", "adapter-only")]
    own = written.with_its_ablations(records)
    assert across_sets.ablation_table(own)["Sandwiched Tuning"].tolist() == ["50.0"]
    assert claims.ablation(own)[0].verdict == "does not hold"


def test_an_ablation_runs_on_any_set_that_is_named_with_it():
    def methods(*arguments):
        return {job.settings["method"] for job in experiment.jobs(*arguments)}

    assert methods("copa") - methods("wic") == set(experiment.ABLATIONS)
    assert methods("wic", "hint-only") == {"hint-only"}
    assert methods("wic") - methods("squad") == methods("squad", "selected") == {"sandwich"}


def test_a_local_baseline_keeps_to_the_seeds_of_the_sandwich():
    records = [sandwich("sst2", 180, edge=150, plain=170)]
    records += [record("sst2", "edge-only", 160), record("sst2", "edge-only", 200, seed=1)]
    assert tables.results(records, on_seeds_of="sandwich")["SST-2"]["edge-only"].score == 80


@pytest.mark.parametrize("name", ["sst2", "copa"])
def test_a_baseline_answers_an_unreadable_reply_as_the_commonest_answer_does(name):
    def answers(method, text):
        run = Run(DATASETS[name], experiment.PAPER_METHODS[method], setup=Setup("smoke"))
        tuned, rows = run.tune().sandwich, run.splits.test
        return [
            t.answer
            for t in tuned.conclude(tuned.hear(tuned.look(rows), [Reply(text)] * len(rows)))
        ]

    commonest = answers("majority", "")
    assert answers("icl", "?") == commonest and None not in commonest


def test_a_fixed_prompt_pays_for_no_selection_row():
    (job,) = experiment.jobs("sst2", "cot", "smoke")
    results = job.compute()
    assert results["paid_calls"] == 0 < results["test_calls"]
