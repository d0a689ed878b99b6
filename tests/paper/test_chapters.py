"""The parts of the four further studies that decide what they report."""

from dataclasses import replace
from pathlib import Path

import pytest
from fake_endpoint import FakeEndpoint
from sandwiches import CPU, RuleCloud

from leap_core.cloud.interface import Reply
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.models.embeddings import DEFAULT_EMBEDDER, Embedder
from leap_core.models.loading import model_folder
from leap_core.problem import SandwichProblem
from leap_core.sandwich import LabelledTrace, Sandwich, Trace
from leap_core.task import Row
from leap_paper.chapters.decomposition import experiment as decomposition
from leap_paper.chapters.decomposition import step_size
from leap_paper.chapters.decomposition.tables import gains_table
from leap_paper.chapters.dialogue import experiment as dialogue
from leap_paper.chapters.dialogue import judges
from leap_paper.chapters.dialogue.parts import Examples, Library, ReplyChooser, Speech, as_row
from leap_paper.chapters.dialogue.tables import pooled_table
from leap_paper.chapters.routing.sweep import Sweep
from leap_paper.datasets.copa import DATASET as COPA
from leap_paper.datasets.dialogue import invented_dialogues
from leap_paper.harness.setup import Setup
from leap_paper.recipes import RERUN_RECIPE
from leap_paper.records.announcement import most_calls
from leap_paper.records.record import Record
from leap_paper.records.spending import spent
from leap_paper.records.store import make_record


def record(results, **settings):
    return Record("study", 1, {"variant": "main", "seed": 0} | settings, {}, results, {})


@pytest.fixture(scope="module")
def library(tiny):
    threads = [replace(d, reply="no " * (1 + i % 7)) for i, d in enumerate(invented_dialogues())]
    return Library([as_row(each, 1) for each in threads], Embedder(Path(tiny()), CPU))


def test_the_selector_starts_as_retrieval_and_never_shows_a_thread_itself(library):
    for known in library.rows[::5]:
        chosen = library.chosen(Row(known.fields), Examples.start)
        assert chosen == library.retrieved(known)[:2] and known not in chosen
        assert {each.fields["company"] for each in chosen} == {known.fields["company"]}


def test_the_selector_learns_what_the_judge_rewards(library):
    def errors(solved):
        return [-sum(len(each.answer) for each in trace.hint.examples) / 50 for trace, _ in solved]

    def merit(x):
        return -sum(errors([(trace, None) for trace in replace(sandwich, x=x).run(library.rows)]))

    plain = Sandwich.plain(COPA.task, None)
    sandwich = replace(plain, hinter=Examples(plain.hinter, library.chosen), adapter=Speech(None))
    recipe = replace(RERUN_RECIPE, pairs=12, steps=20, hint_rate=0.15, radius=0.5, differing=0)
    solved = [LabelledTrace(Trace(row), row) for row in library.rows]
    solver = SandwichProblem(sandwich, solved, [], recipe, errors).solver(seed=0)
    solver.run_round()
    assert merit(solver.x) > 1.3 * merit(Examples.start)


@pytest.mark.parametrize("cloud_is_right", [True, False])
def test_the_adapter_sends_the_clouds_reply_only_if_that_was_the_better_one(cloud_is_right):
    rows = [as_row(each, 1) for each in invented_dialogues()]
    library = Library(rows[::2], Embedder(model_folder(DEFAULT_EMBEDDER), CPU))
    cloud = {r.fields["thread"]: r.answer if cloud_is_right else "Tuesday at noon" for r in rows}
    traces = [Trace(row, read=cloud[row.fields["thread"]]) for row in rows[1::2]]
    for trace in ReplyChooser(library, cloud).conclude(traces, None):
        assert (trace.answer == trace.read) == cloud_is_right


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (lambda prompt: "Reply A" if "Reply A: good" in prompt else "B.", [1, 0, 0.5]),
        (lambda prompt: "A", [0.5] * 3),
        (lambda prompt: "Neither", [0.5] * 3),
    ],
)
def test_a_win_needs_the_judges_verdict_in_both_orders(tmp_path, rule, expected):
    meter = Meter(RuleCloud(rule), Ledger(tmp_path / "ledger"))
    ours, theirs = ["good", "bad", "same"], ["bad {a}", "good", "same"]
    assert judges.by_llm(meter, ["x", "y", "z"], ours, theirs) == expected
    assert meter.paid_calls == 4


def test_a_speakers_label_is_no_part_of_the_reply():
    trace = Trace(Row({}), reply=Reply("Customer: Ask the Agent: now"), is_sent=True)
    assert Speech(None).hear([trace])[0].read == "Ask the Agent: now"


def test_the_sweep_runs_from_edge_to_cloud_and_prices_the_edge_pass():
    rows = {"edge": [1, 1, 0, 0], "cloud": [0, 1, 1, 1], "set": [0] * 4, "learned": [0, 2, 3, 1]}
    latency = record({"seconds": {"edge": [1], "cloud": [10]}})
    sweep = Sweep([record(rows)], latency, delay=2)
    assert [sweep.scores("learned", s).mean() for s in (0, 0.5, 1)] == [0.5, 0.75, 0.75]
    assert [sweep.scores(router, 0.5).mean() for router in ("random", "oracle")] == [0.625, 1]
    assert [sweep.latency(router, 0.5) for router in ("learned", "random")] == [7, 6.5]


def test_dialogue_runs_against_an_endpoint_within_its_stated_cost():
    with FakeEndpoint(lambda p: "A" if "Reply B" in p else f"dull {len(p) % 7}") as server:
        jobs = dialogue.jobs(
            Setup("smoke", server.model, server.url), "icl,hint-only", 0, budget=20
        )
        icl, tuned = records = list(map(make_record, jobs))
        assert any("Reply B" in prompt for prompt in server.prompts)
        most = most_calls(jobs)
        assert len(server.prompts) <= most.tuning + most.testing
    assert spent(tuned).calls == tuned.results["paid_calls"] + tuned.results["test_calls"]
    assert spent(tuned).prompt_tokens > tuned.results["usage"]["prompt_tokens"]
    assert icl.results["paid_calls"] == 0 < tuned.results["paid_calls"] <= 2 * 20
    assert icl.results["test_scores"] == tuned.results["test_scores"] == [0.5] * 32
    assert list(pooled_table(records)["win rate, %"]) == ["50.0 (50.0 to 50.0)"] * 2


def test_decomposition_pays_once_a_row_and_reports_the_clouds_steps():
    with FakeEndpoint(lambda _: "Steps:\n1. dull dull\n2. dull") as server:
        setup = Setup("smoke", server.model, server.url)
        records = list(map(make_record, decomposition.jobs(setup, None, None, "all", 0)))
    assert [r.settings["method"] for r in records] == list(decomposition.METHODS)
    assert all(r.results["steps"]["cloud"] == 2 for r in records)
    assert all(r.results["metrics"]["cloud_gold_f1"] == 0 for r in records)
    assert [r.results["paid_calls"] for r in records] == [0, 0, 20, 20]
    assert len(gains_table(records, "shuffled_hints")) == len(gains_table(records, "copy")) == 1


def test_the_rate_in_y_changes_only_the_sandwichs_job():
    def settings(**options):
        jobs = decomposition.jobs(Setup(), "gsm8k", "gpt2", "distillation,sandwich", 0, **options)
        return [job.settings for job in jobs]

    distillation, sandwich = settings(y_rate="1e-5")
    assert distillation == settings()[0]
    assert (sandwich["recipe"]["y_rate"], sandwich["variant"]) == (1e-5, "y_rate=1e-05")


def test_both_arms_of_the_step_size_study_start_from_the_lower_solution():
    distances = step_size.jobs(Setup("smoke"), 0)[0].compute()["distances"]
    # Steps at a tenth of the rate cover a small part of the distance, if they start afresh.
    assert 0 < distances["tenth_rate"] < distances["table_rate"] / 3
