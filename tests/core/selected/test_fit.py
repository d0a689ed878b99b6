"""`fit` from end to end on synthetic vectors: routing, budgets, stored replies and distillation."""

import json
from dataclasses import asdict, replace
from statistics import fmean
from types import SimpleNamespace

import pytest
import torch
from clusters import WIDTH, BelievingCloud, Clusters
from torch.nn.functional import normalize

from leap_core.cloud.interface import Reply
from leap_core.cloud.meter import Meter
from leap_core.selected.fit import answer, fit
from leap_core.selected.observations import Observation, row_key
from leap_core.selected.sizes import PROBE


@pytest.fixture(scope="module")
def tuned():
    task = Clusters(pool=250)
    cloud = task.cloud(0.85)
    result, sandwich = task.fit(cloud)
    new = sandwich.run(task.rows(task.new))
    return SimpleNamespace(task=task, cloud=cloud, result=result, sandwich=sandwich, new=new)


def test_new_rows_beat_both_the_edge_and_the_cloud_with_under_half_sent(tuned):
    task, new = tuned.task, tuned.new
    edge_accuracy = task.accuracy([trace.opinion.answer for trace in new], task.new)
    accuracy = task.accuracy(new, task.new)
    assert accuracy > max(edge_accuracy, 0.85) + 0.01
    assert fmean(trace.is_sent for trace in new) < 0.5
    assert tuned.result.cloud_accuracy == pytest.approx(0.85, abs=0.1)


def test_distillation_gains_on_new_rows(tuned):
    task = tuned.task
    edge, examples, _ = task.unfitted()
    edge.fit(examples, 0)
    before = task.accuracy(edge.look(task.rows(task.new)), task.new)
    assert task.accuracy([trace.opinion for trace in tuned.new], task.new) > before + 0.05


def test_the_highest_confidence_is_that_of_the_best_reply(tuned):
    sandwich, task = tuned.sandwich, tuned.task
    traces = sandwich.look(task.rows(task.new[:20]))
    by_reply = [
        [t.confidence for t in sandwich.conclude(sandwich.hear(traces, [Reply(label)] * 20))]
        for label in task.labels
    ]
    bounds = sandwich.adapter.highest_confidences(traces, sandwich.y)
    assert bounds == pytest.approx(torch.tensor(by_reply).amax(dim=0).tolist(), abs=1e-5)


def test_a_restored_edge_routes_alike_and_one_without_a_reply_model_by_confidence(tuned):
    rows = tuned.task.rows(tuned.task.new)
    metadata, tensors = tuned.sandwich.edge.stored()
    metadata = json.loads(json.dumps(metadata))
    edge = tuned.sandwich.edge.with_reply_model(None)
    edge.restore(metadata, tensors)
    scores = [opinion.routing_score for opinion in edge.look(rows)]
    assert scores == pytest.approx([trace.opinion.routing_score for trace in tuned.new])
    del metadata["reply_model"]
    edge.restore(metadata, tensors)
    assert all(o.routing_score == o.confidence for o in edge.look(rows) if not o.is_ood)


def test_no_row_is_asked_again_after_labels_are_added(tuned):
    task = Clusters(pool=250)
    stored = json.loads(json.dumps({k: asdict(o) for k, o in tuned.result.observations.items()}))
    observations = {key: Observation(**fields) for key, fields in stored.items()}
    task.examples += task.pool[:10]
    task.pool = task.pool[10:]
    cloud = replace(tuned.cloud, asked=[])
    result, _ = task.fit(cloud, observations=observations, x=tuned.result.policy.x)
    assert not set(cloud.asked) & set(tuned.cloud.asked) and len(cloud.asked) < 30
    assert result.observations.items() >= observations.items()


def test_a_stored_reply_answers_as_the_call_did(tuned):
    sandwich = replace(tuned.sandwich, meter=Meter(replace(tuned.cloud, asked=[])))
    traces = sandwich.look(tuned.task.rows(tuned.task.new))
    first, observations = answer(sandwich, traces, {})
    second, _ = answer(replace(sandwich, meter=Meter(tuned.cloud, budget=0)), traces, observations)
    assert any(trace.second for trace in first)
    assert [(t.answer, t.confidence) for t in second] == [(t.answer, t.confidence) for t in first]


def test_replies_that_were_bought_elsewhere_need_no_cloud():
    task = Clusters(pool=250, noise=2.4)
    beliefs = task.cloud(0.8).beliefs
    replies = [Observation(beliefs[number]) for number in task.pool]
    observations = dict(zip(map(row_key, task.rows(task.pool)), replies, strict=True))
    result, _ = task.fit(observations=observations)
    accuracy = task.accuracy(result.pool, task.pool)
    assert accuracy > max(0.8, task.pool_accuracy()) + 0.03
    assert fmean(trace.confidence for trace in result.pool) == pytest.approx(accuracy, abs=0.1)
    assert result.policy.form == "edge" and not any(trace.is_sent for trace in result.pool)


@pytest.mark.parametrize(("pool", "budget"), [(0, 1), (0, 9), (60, 30)])
def test_a_small_budget_is_kept(pool, budget):
    task = Clusters(pool=pool, noise=2.4)
    cloud = task.cloud(0.9)
    result, _ = task.fit(cloud, budget)
    assert len(cloud.asked) <= budget and result.out_of_budget
    assert sum(trace.is_sent for trace in result.pool) >= pool // 6


@pytest.mark.parametrize("accuracy", [1 / 12, 0.5, 1.0])
def test_without_a_pool_it_matches_the_better_of_edge_and_cloud(accuracy):
    task = Clusters(pool=0, examples=60)
    cloud = task.cloud(accuracy)
    result, sandwich = task.fit(cloud)
    new = sandwich.run(task.rows(task.new))
    edge_accuracy = task.accuracy([trace.opinion for trace in new], task.new)
    assert task.accuracy(new, task.new) >= max(edge_accuracy - 0.01, accuracy - 0.03)
    assert (result.policy.form == "edge") == (accuracy < 0.1)
    assert len(cloud.asked) <= 2 * 60 + PROBE and len(result.validated) == 60


@pytest.mark.parametrize("declines", [True, False])
def test_a_row_that_is_out_of_scope_sees_every_label_and_gets_a_low_confidence(declines):
    task = Clusters(pool=0, examples=60, noise=0.7)
    task.vectors[task.new] = normalize(torch.randn(300, WIDTH, generator=task.generator))
    _, sandwich = task.fit(replace(task.cloud(1.0), declines=declines))
    traces = sandwich.run(task.rows(task.new[:100]))
    flagged = [trace for trace in traces if trace.opinion.is_ood]
    assert len(flagged) > 40 and all(t.is_sent and not t.hint.offered for t in flagged)
    assert max(trace.confidence for trace in traces) < 0.9


def test_under_macro_f1_the_rare_label_wins_where_it_is_nearly_as_likely():
    """Two in five unclear rows have the rare label. Macro-F1 should name it, at that confidence."""
    task = Clusters(labels=2, examples=200, pool=60, noise=0.0)
    task.task = replace(task.task, metric="macro_f1")
    is_unclear = torch.rand(len(task.truths), generator=task.generator) < 0.25
    is_rare = is_unclear & (torch.rand(len(task.truths), generator=task.generator) < 0.4)
    task.vectors = normalize(task.centres)[is_unclear.long()]
    task.truths = is_rare.long()
    result, sandwich = task.fit()
    new = sandwich.run(task.rows(task.new))
    for traces, numbers in [(result.pool, task.pool), (new, task.new)]:
        unclear = [t for t, number in zip(traces, numbers, strict=True) if is_unclear[number]]
        rare = [trace.confidence for trace in unclear if trace.answer == task.labels[1]]
        assert len(rare) > 0.8 * len(unclear) and fmean(rare) == pytest.approx(0.4, abs=0.12)


class ScoringCloud(BelievingCloud):
    """It always replies "A", but its log-probabilities lean towards the label that it believes."""

    def complete(self, requests):
        for position, request in enumerate(requests):
            believed = self._answer(request.prompt)
            logprobs = [2.0 * (letter == "A") + (letter == believed) for letter in request.options]
            yield {position: Reply("A", tuple(logprobs) or None)}


def test_log_probabilities_are_used_where_they_tell_more_than_the_reply():
    task = Clusters(labels=3, pool=0, examples=90, noise=5.0)
    _, sandwich = task.fit(ScoringCloud(task.cloud(1.0).beliefs))
    new = sandwich.run(task.rows(task.new))
    edge_accuracy = task.accuracy([trace.opinion for trace in new], task.new)
    assert sandwich.edge.reply_model is None
    assert task.accuracy(new, task.new) > edge_accuracy + 0.15


@pytest.mark.parametrize("examples", [0, 36])
def test_a_pool_of_one_row_is_answered(examples):
    task = Clusters(examples=examples, pool=1, noise=0.5)
    result, sandwich = task.fit(task.cloud(1.0))
    assert task.accuracy(result.pool, task.pool) == 1
    assert task.accuracy(sandwich.run(task.rows(task.new[:20])), task.new[:20]) == 1


def test_a_search_that_the_budget_cut_short_goes_on_and_pays_for_no_prompt_twice():
    task = Clusters(pool=0, examples=60)
    cloud = task.cloud(0.9)

    def run(meter, observations):
        return fit(*task.unfitted(), meter, 0, observations=observations)

    unbroken_meter = Meter(replace(cloud, asked=[]))
    unbroken = run(unbroken_meter, {})
    meter = Meter(cloud)
    with meter.within(unbroken_meter.paid_calls // 2):
        cut_short = run(meter, {})
    assert cut_short.out_of_budget and cut_short.chosen_x is None

    continued = run(meter, cut_short.observations)
    assert continued.chosen_x == unbroken.chosen_x == unbroken.policy.x
    assert meter.asked == unbroken_meter.asked and meter.sent == unbroken_meter.sent

    # Without the ledger the prompts would cost again, so the stored replies stand.
    cold_meter = Meter(cloud)
    cold_meter.asked.update(meter.asked)
    assert run(cold_meter, continued.observations).chosen_x is None and not cold_meter.sent
