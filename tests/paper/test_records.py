import csv
import io
import json
from dataclasses import replace

import pytest

from leap_core import InputError
from leap_core.errors import Unavailable
from leap_core.task import fill
from leap_paper.chapters.paper_map import sweep_of
from leap_paper.datasets.catalogue import DATASETS, IN_DEPTH
from leap_paper.harness.grid import plan
from leap_paper.harness.run import Run
from leap_paper.harness.setup import Setup
from leap_paper.records import store
from leap_paper.records.export import write_csv
from leap_paper.records.record import read_record


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAP_RUNS_DIR", str(tmp_path / "runs"))
    monkeypatch.setattr(store, "committed_dir", lambda: tmp_path / "committed")
    counter = iter(range(100))
    return store.Job("demo", "run", 1, {"scale": "laptop"}, lambda: {"n": next(counter)}, "make it")


def number(job, recompute=False):
    return store.obtain(job, recompute).results["n"]


def test_each_part_of_the_key_forces_a_new_run(job):
    changes = [{}, {}, {"method_version": 2}, {"settings": {}}, {"inputs": lambda: {"rows": "b"}}]
    assert [number(replace(job, **change)) for change in changes] == [0, 0, 1, 2, 3]


def test_recompute_modes(job):
    made = store.obtain(job)
    store.promote("demo")
    made.path.unlink()
    assert [number(job, mode) for mode in ("false", "resume", "resume", "true")] == [0, 1, 1, 2]


def test_a_build_reads_only_committed_records_and_names_the_command(job, monkeypatch):
    store.obtain(job)
    monkeypatch.setenv("LEAP_BUILDING_BOOK", "1")
    with pytest.raises(store.MissingRecordError, match="make it"):
        store.obtain(job)
    store.promote("demo")
    assert number(replace(job, inputs=None, compute=None), recompute=True) == 0


def test_without_the_data_a_committed_record_is_shown_as_unchecked(job, capsys):
    def absent():
        raise Unavailable("No rows.")

    store.obtain(job)
    store.promote("demo")
    assert number(replace(job, inputs=absent)) == 0 and "unchecked" in capsys.readouterr().out


@pytest.mark.parametrize("recompute", ["false", "resume", "true"])
def test_jobs_without_data_are_skipped_in_one_line_unless_all_are(job, capsys, recompute):
    def absent():
        raise Unavailable("Get the rows.")

    lacking = [replace(job, settings={"seed": seed}, inputs=absent) for seed in range(2)]
    (record,) = store.obtain_available([*lacking, job], recompute)
    assert record.settings == job.settings
    assert capsys.readouterr().out == "Skipped: Get the rows.\n"
    with pytest.raises(Unavailable, match="Get the rows"):
        store.obtain_available(lacking, recompute)


def test_promotion_replaces_what_it_outdates_and_skips_smoke(job):
    store.obtain(replace(job, name="toy", settings={"scale": "smoke"}))
    with pytest.raises(InputError, match="above smoke"):
        store.promote("demo")
    for version in (1, 2):
        store.obtain(replace(job, method_version=version), "resume")
        store.promote("demo")
    assert [record.method_version for record in store.records_in(store.committed_dir())] == [2]


def test_a_newer_or_broken_record_is_refused(job):
    path = store.obtain(job).path
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 2}))
    with pytest.raises(InputError, match="newer LEAP"):
        read_record(path)
    path.write_text("[]")
    with pytest.raises(InputError, match="not a run record"):
        read_record(path)


def test_a_runs_record_holds_no_row_and_exports_its_scores(job):
    run = Run.named("sst2", "sandwich", 0, Setup("smoke"))
    record = store.obtain(run.job())
    text = record.path.read_text()
    assert not any(r.fields["sentence"] in text for rows in vars(run.splits).values() for r in rows)
    write_csv([record], table := io.StringIO())
    (line,) = (
        r for r in csv.DictReader(table.getvalue().splitlines()) if r["metric"] == r["headline"]
    )
    assert float(line["value"]) == pytest.approx(sum(record.results["test_scores"]) / 12, abs=1e-6)
    assert (line["dataset"], line["estimator"], line["rows"]) == ("sst2", "two_point", "12")


def test_the_results_cover_every_record():
    records = store.records_in(store.committed_dir())
    write_csv(records, table := io.StringIO())
    lines = list(csv.DictReader(table.getvalue().splitlines()))
    assert {line["record"] for line in lines} == {record.name for record in records}


def test_a_record_without_scores_is_exported_by_the_paths_of_its_numbers(job):
    results = {"runs": [{"error": 2e-9, "name": "a"}], "f1": [5, 4, 6], "draws": [1, 2, 3, 6]}
    write_csv([store.obtain(replace(job, compute=lambda: results))], table := io.StringIO())
    lines = csv.DictReader(table.getvalue().splitlines())
    assert {line["metric"]: float(line["value"]) for line in lines} == {
        "runs/0/error": 2e-9, "f1/0": 5, "f1/1": 4, "f1/2": 6, "draws/mean": 3,
    }  # fmt: skip


def test_the_results_score_the_shipped_router():
    records = store.committed_records(["routing"])
    write_csv(records, table := io.StringIO())
    lines = list(csv.DictReader(table.getvalue().splitlines()))
    values = [float(line["value"]) for line in lines if line["metric"] == "accuracy"]
    in_the_chapter = sweep_of(records).scores("learned", 0.6).mean(axis=1)
    assert values == pytest.approx(in_the_chapter, abs=1e-6)
    assert {line["headline"] for line in lines if line["method"] == "router"} == {"accuracy"}


@pytest.mark.parametrize("name", [n for n, d in DATASETS.items() if d.public and n not in IN_DEPTH])
@pytest.mark.long
def test_every_other_public_sets_templates_carry_a_whole_run(name):
    run = Run.named(name, "sandwich", 0, Setup("smoke"), rounds=1)
    sandwich, row = run.assemble(), run.data.examples[0]
    prompts = [
        sandwich.hinter.noted(row, "a hint").request.prompt,
        fill(run.task.manual_template, row.fields),
    ]
    prompts += [fill(run.task.hint_template, row.fields)]
    prompts += [fill(run.task.adapter_template, row.fields | {"reply": "yes", "read": "yes"})]
    assert not any("{" in prompt for prompt in prompts)
    controls = {"shuffled_hints", "shuffled_replies"}
    controls |= {"without_cloud"} if run.task.kind == "tool" else set()
    assert set(store.make_record(run.job()).results["controls"]) == controls


def test_committed_records_are_whole_and_came_from_committed_code():
    records = store.records_in(store.committed_dir())
    assert records
    for record in records:
        assert record.path.stem.endswith(record.key)
        assert record.provenance["commit"] and not record.provenance["modified"]


def test_a_parameter_labels_only_the_methods_that_it_affects():
    runs = plan(
        "nlu", "sst2", "manual,hint-only", "laptop", "0,1", estimator="sampled", budget=1500
    )
    assert [(run.seed, run.job().settings["variant"]) for run in runs] == [
        (0, "main"), (0, "sampled"), (1, "main"), (1, "sampled"),
    ]  # fmt: skip
    assert runs[0].job().settings == Run.named("sst2", "manual").job().settings


def test_a_rate_that_yaml_reads_as_text_is_the_same_rate():
    as_text, as_number = (plan("nlu", "sst2", "sandwich", learning_rate=r) for r in ("1e-4", 1e-4))
    assert as_text[0].job().settings == as_number[0].job().settings
    assert as_text[0].recipe.hint_rate == 1e-4


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"dataset": "sst"}, "Did you mean 'sst2'"),
        ({"methods": "manual,sandwhich"}, "Valid choices: majority, manual"),
        ({"scale": "big"}, "smoke, laptop, paper"),
        ({"seeds": "0,one"}, "whole number"),
        ({"budget": 0}, "60 or more"),
        ({"dataset": "copa", "signal": "logits"}, "text, logprobs"),
        ({"dataset": "drop", "signal": "logprobs"}, "Valid choices: text."),
        ({"learning_rate": "fast"}, "positive number"),
        ({"learning_rate": "nan"}, "positive number"),
        ({"extra_body": "[1]"}, "JSON object"),
        ({"concurrency": 0}, "1 or more"),
        ({"base_url": "http://127.0.0.1:1/v1"}, "model's name"),
    ],
)
def test_wrong_parameters_fail_with_the_valid_choices(given, message):
    with pytest.raises(InputError, match=message):
        plan("nlu", **given)
