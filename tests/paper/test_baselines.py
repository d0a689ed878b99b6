"""The baselines and controls, around clouds whose rules are known."""

from dataclasses import replace
from pathlib import Path

import pytest
from sandwiches import CPU, SPLITS, RuleCloud, build

from leap_core import InputError
from leap_core.cloud.interface import Reply
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.sandwich import Hinter, LabelledTrace, Sandwich, Trace
from leap_core.task import Row, Splits
from leap_core.written.adapter import LanguageAdapter
from leap_core.written.blend import Blend
from leap_core.written.fit import without_its_cloud
from leap_paper.baselines import prompting
from leap_paper.baselines.opro import opro
from leap_paper.baselines.trial import Outcome, Trial
from leap_paper.datasets import invented
from leap_paper.datasets.catalogue import DATASETS
from leap_paper.datasets.sst2 import TASK
from leap_paper.harness import measures
from leap_paper.harness.grid import plan


def truthful(prompt):
    return "Great" if any(word in prompt for word in invented.VERDICTS["positive"]) else "Terrible"


@pytest.fixture
def metered(tmp_path):
    names = iter(range(10))
    return lambda cloud, budget=None: Meter(cloud, Ledger(tmp_path / str(next(names))), budget)


def trial(meter, proposer=None, task=TASK, splits=SPLITS):
    data = replace(DATASETS["sst2"], first_note="Begin.")
    sandwich = Sandwich.plain(task, meter)
    return Trial(data, replace(splits, test=[]), sandwich, data.recipe, 0, lambda: proposer)


def accuracy(outcome):
    return measures.metrics(TASK, SPLITS.test, outcome.sandwich.run(SPLITS.test))["accuracy"]


def test_majority_takes_the_commonest_place_among_a_rows_own_options():
    rows = [Row({"choice1": f"a{i}", "choice2": f"b{i}"}, f"{'abb'[i]}{i}") for i in range(3)]
    copa = trial(None, task=DATASETS["copa"].task, splits=Splits(rows, [], rows, []))
    majority = prompting.majority(copa)
    traces = majority.sandwich.run(rows)
    assert [trace.answer for trace in traces] == ["b0", "b1", "b2"]


def test_cot_asks_for_steps_and_is_read_at_its_conclusion(metered):
    cloud = RuleCloud(lambda p: f"Terrible or Great? So the answer is {truthful(p)}.")
    assert accuracy(prompting.step_by_step(trial(metered(cloud)))) == 1
    assert all(prompt.endswith("Let's think step-by-step.") for prompt in cloud.prompts)


def test_examples_give_way_before_the_question_does(metered):
    cloud, row = RuleCloud(), Row({"sentence": "kept {hint} whole"})
    roomy = prompting.few_shot(trial(metered(cloud))).sandwich.run([row])[0].hint.request.prompt
    cloud.fits = lambda prompt: len(prompt) < len(roomy)
    tight = prompting.few_shot(trial(metered(cloud))).sandwich.run([row])[0].hint.request.prompt
    assert (roomy.count("Answer:"), tight.count("Answer:")) == (4, 3)
    assert roomy.endswith(tight) and "kept {hint} whole" in tight


def test_calibration_undoes_a_cloud_that_leans_one_way(metered):
    class Leaning(RuleCloud):
        def complete(self, requests):
            odds = [-3.0 if truthful(each.prompt) == "Great" else -5.0 for each in requests]
            yield {i: Reply("Terrible", (0.0, each)) for i, each in enumerate(odds)}

    meter = metered(Leaning())
    assert accuracy(prompting.calibrated(trial(meter))) == 1
    assert accuracy(prompting.manual(trial(meter))) < 0.8
    with pytest.raises(InputError, match="no log-probabilities"):
        prompting.calibrated(trial(metered(RuleCloud())))


@pytest.mark.parametrize(
    ("proposal", "kept"), [("Read {sentence} well", "Read {sentence} well"), ("Guess", "")]
)
def test_a_search_keeps_a_proposal_only_if_it_helps(metered, proposal, kept):
    cloud = RuleCloud(lambda p: truthful(p) if "Read {sentence} well" in p else "Terrible")
    meter, proposer = metered(cloud, 400), metered(RuleCloud(lambda _: proposal))
    assert opro(trial(meter, proposer)).sandwich.run(SPLITS.selection[:1])[0].hint.text == kept
    assert not any(row.fields["sentence"] in p for row in SPLITS.test for p in cloud.prompts)


def test_a_search_ends_within_a_small_budget(metered):
    meter = metered(RuleCloud(), 6 * 24)
    numbers = iter(range(1000))
    proposer = metered(RuleCloud(lambda _: f"Try {next(numbers)}"))
    assert opro(trial(meter, proposer)).notes["proposals"] and meter.paid_calls <= 6 * 24


class Hinting(Hinter):
    """Its hint is the right label."""

    def __call__(self, traces, x):
        labels = {"Great": "positive", "Terrible": "negative"}
        return [self.noted(trace.row, labels[truthful(trace.row.text)]) for trace in traces]


@pytest.mark.parametrize("echoes", [True, False])
def test_shuffled_hints_cost_only_a_cloud_that_uses_them(metered, echoes):
    meter = metered(RuleCloud(lambda p: p.split("|")[1] if echoes else truthful(p)))
    task = replace(TASK, cloud_template="{sentence}|{hint}")
    sandwich = replace(Sandwich.plain(task, meter), hinter=Hinting(task))
    found, _ = measures.controls(sandwich, SPLITS.test, sandwich.run(SPLITS.test), seed=0)
    assert accuracy(Outcome(sandwich, meter, [])) == 1 and found["label_hints"] == 1
    assert (found["shuffled_hints_accuracy"] < 0.8) == echoes
    assert found["shuffled_replies_accuracy"] < 0.8


def test_no_row_keeps_its_own_reply(metered):
    task = replace(TASK, kind="text", metric="token_f1", manual_template="{sentence}")
    rows = [Row({"sentence": f"word{i}"}, f"word{i}") for i in range(5)]
    sandwich = Sandwich.plain(task, metered(RuleCloud(lambda prompt: prompt)))
    for seed in range(10):
        found, _ = measures.controls(sandwich, rows, sandwich.run(rows), seed)
        assert found["shuffled_replies_token_f1"] == 0


def test_without_its_cloud_a_sandwich_keeps_its_tuned_adapter_and_makes_no_call(tiny, tmp_path):
    sandwich = build(tiny(), tmp_path / "ledger")
    tuned = replace(sandwich, y=sandwich.adapter.start + 0.1)
    traces, untuned = (without_its_cloud(each).run(SPLITS.test) for each in (tuned, sandwich))
    assert sandwich.meter.sent == 0 and not any(trace.reply.text for trace in traces)
    assert [trace.confidence for trace in traces] != [trace.confidence for trace in untuned]


def test_a_yes_or_no_adapter_sees_the_answer_and_not_the_rambling(tiny):
    adapter = LanguageAdapter(Path(tiny()), DATASETS["tweets_hate"].task, CPU, Blend())
    row, replies = (
        Row({"text": "a"}, "no"),
        ["Yes", "yes, because it is", "", "It is a long story", "No"],
    )
    heard = adapter.hear([Trace(row, reply=Reply(reply)) for reply in replies])
    losses = adapter.losses([LabelledTrace(trace, row) for trace in heard], adapter.start).tolist()
    assert losses[0] == pytest.approx(losses[1]) and losses[2] == pytest.approx(losses[3])
    assert len({round(loss, 3) for loss in losses[::2]}) == 3


def test_each_set_gets_the_methods_that_suit_it():
    def methods(experiment, dataset):
        return {run.method.name for run in plan(experiment, dataset)}

    everywhere = {"majority", "manual", "cot", "icl", "edge-only", "sandwich"}
    assert methods("nlu", "wic") == everywhere | {"opro"}
    assert methods("tools", "ape210k") == everywhere | {"manual+tool"}
    assert methods("nlu", "copa") > methods("nlu", "wic") | {"alternating"}
    with pytest.raises(InputError, match="needs a tool"):
        plan("nlu", "wic", "manual+tool")
