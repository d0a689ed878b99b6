from statistics import fmean

import pytest
import torch
from planted_table import planted
from pretended_gpu import GPU, pretended_gpu

from leap_core.errors import InputError
from leap_paper.chapters.reply_tables import gpt4, gpt4_report, searches
from leap_paper.chapters.reply_tables.prompt_choice import METHODS, Settings, Trial
from leap_paper.chapters.reply_tables.searches import SEARCHES, Search
from leap_paper.harness.setup import Setup
from leap_paper.records.record import Record

CPU = torch.device("cpu")
TRAINING, HELD_OUT = range(60), range(60, 120)
TABLE, FEATURES = planted()


def held_out_score(hinter, x):
    return float(searches.chosen_scores(TABLE, hinter, HELD_OUT, x).mean())


@pytest.mark.parametrize("estimator", SEARCHES)
def test_each_search_learns_from_replies_and_asks_only_for_training_cells(estimator):
    hinter = TABLE.hinter(FEATURES)
    search = Search(estimator, batch=8, pairs=960)
    start, *_, end = searches.train(TABLE, hinter, TRAINING, search, seed=0)
    assert held_out_score(hinter, start.x) < 0.5 and held_out_score(hinter, end.x) > 0.75
    assert end.pairs == 960 and 0 < end.calls <= sum(len(TABLE.candidates[i]) for i in TRAINING)


def test_shuffled_replies_teach_nothing():
    hinter = TABLE.hinter(FEATURES)
    runs = [
        list(searches.train(TABLE.shuffled(seed), hinter, TRAINING, Search(pairs=120), seed))
        for seed in range(8)
    ]
    assert fmean(held_out_score(hinter, run[-1].x) for run in runs) < 0.5


def test_supervised_training_finds_the_planted_feature():
    hinter = TABLE.hinter(FEATURES)
    assert held_out_score(hinter, searches.supervised(TABLE, hinter, TRAINING, 1e-4)) > 0.9


def test_every_method_keeps_to_the_budget_and_those_that_choose_find_the_good_prompt():
    data = gpt4.invented_set(CPU, (200, 0, 100, 100))
    trial, settings = Trial(data, seed=0), Settings(rounds=3, budget=250, rate=0.3)
    outcomes = {method: trial.run(method, settings, data.test) for method in METHODS}
    good = {method for method, outcome in outcomes.items() if fmean(outcome.scores) > 0.8}
    assert good == set(METHODS) - {"first-prompt", "edge-only", "adapter-only"}
    assert outcomes["first-prompt"].calls == outcomes["edge-only"].calls == 0
    assert outcomes["adapter-only"].calls == 100
    tight = Settings(rounds=3, budget=130)
    assert all(trial.run(method, tight, data.test[:1]).calls <= 130 for method in METHODS)


def test_settings_are_chosen_without_the_test_rows(monkeypatch):
    data = gpt4.invented_set(CPU)
    evaluated, run = set(), Trial.run

    def watched(trial, method, settings, rows):
        evaluated.update(rows, trial.training)
        return run(trial, method, settings, rows)

    monkeypatch.setattr(Trial, "run", watched)
    chosen = gpt4.choose_settings(data, {"rounds": 1, "rate": 0.7})
    assert evaluated.isdisjoint(data.test) and evaluated >= set(data.validation)
    assert chosen["zocp"].rate == 0.7


def test_a_record_gives_back_each_rows_score():
    data = gpt4.invented_set(CPU)
    results = gpt4.compare(data, [0, 1], {"rounds": 1, "rate": 0.1, "axes": 0})
    assert (
        gpt4.correct(results, "first-prompt").tolist() == [data.table.scores[:20, 0].tolist()] * 2
    )


@pytest.mark.parametrize("given", [{"rate": "fast"}, {"radius": 0}, {"estimator": "cma"}])
def test_a_wrong_parameter_is_named(given):
    with pytest.raises(InputError, match=next(iter(given))):
        gpt4.jobs(Setup(), **given)


def test_no_tensor_is_left_on_the_wrong_device():
    with pretended_gpu():
        hinter = TABLE.hinter(FEATURES.to(GPU))
        for estimator in SEARCHES:
            *_, end = searches.train(TABLE, hinter, TRAINING, Search(estimator, pairs=96), seed=0)
            assert end.x.is_cuda and 0 < held_out_score(hinter, end.x) <= 1
        data = gpt4.invented_set(GPU)
        assert Trial(data, seed=0).run("zocp", Settings(rounds=2, axes=2), data.test).calls


def test_the_gain_of_a_larger_edge_is_its_accuracy_minus_the_usual_ones():
    def record(experiment, packed_scores):
        results = {"rows": {"test": 8}, "zocp": {"correct": [packed_scores]}}
        return Record(experiment, 1, {"dataset": "wic"}, {}, results, {})

    records = [record(gpt4.LARGER_EXPERIMENT, "fc"), record(gpt4.EXPERIMENT, "f0")]
    (gain,) = gpt4_report.size_gains(records).values()
    assert gain.points == 25
