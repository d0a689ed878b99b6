"""Fails when behaviour changes and the method version does not.

After a deliberate change: raise the version, and add its entry to golden.json, from what this test
prints. Then run `make rerun`.
"""

import json
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import pytest
import torch
from clusters import Clusters
from sandwiches import SMALL, SPLITS, RuleCloud, build

import leap_core
from leap_core.selected.fit import METHOD_VERSION as SELECTED_VERSION
from leap_core.training import Trainer
from leap_core.written import fit
from leap_paper.chapters.benchmark import draws, runs
from leap_paper.chapters.benchmark import experiment as benchmark
from leap_paper.chapters.decomposition import experiment as decomposition
from leap_paper.chapters.dialogue import experiment as dialogue
from leap_paper.chapters.routing import experiment as routing
from leap_paper.chapters.selected import experiment as selected
from leap_paper.chapters.zocp import against_printed, black_box
from leap_paper.chapters.zocp.families import family
from leap_paper.datasets import float_comparison
from leap_paper.harness.run import Run
from leap_paper.harness.setup import Setup
from leap_paper.records import versions

GOLDEN = json.loads(Path(__file__).with_name("golden.json").read_text())


def check(name, version, found, loose=()):
    expected = [
        pytest.approx(value, rel=6e-2 if place in loose else 3e-3)
        for place, value in enumerate(GOLDEN.get(name, {}).get(str(version), []))
    ]
    assert expected and found == expected, (
        f"{name} behaves differently. Raise its version, put {json.dumps(found)} in golden.json, "
        "and run `make rerun`."
    )


@pytest.mark.parametrize("estimator", ["two_point", "sampled"])
def test_a_sandwich_run(tiny, tmp_path, estimator):
    sandwich = build(tiny(), tmp_path / "ledger")
    trainer = Trainer(sandwich, SPLITS, replace(SMALL, rounds=2, estimator=estimator), seed=0)
    trainer.train()
    solver, last = trainer.solver, trainer.curve[-1]
    moved = solver.y - sandwich.adapter.start
    found = [solver.x.norm(), solver.x @ torch.arange(len(solver.x)).cos(), moved.norm()]
    # Not the multiplier: it magnifies rounding, and differs from one CPU to another.
    found += [last.distance, last.radius, last.paid_calls, last.selection]
    loose = (1, 3)  # x's direction and the distance move by up to 3% with MKL's code path
    check(estimator, fit.METHOD_VERSION, [float(f"{value:.6g}") for value in found], loose)


class RuleSetup(Setup):
    """A cloud in int8 would answer otherwise on another CPU."""

    def connect(self):
        return RuleCloud(lambda prompt: f"1. Great\n2. {prompt[25:50]}")


def test_a_dialogue_run():
    results = dialogue.jobs(RuleSetup("smoke"), "sandwich", 0)[0].compute()
    found = [results["paid_calls"], results["metrics"]["similarity"], results["metrics"]["chrf"]]
    found += results["folds"][0]["curve"]
    check("dialogue", dialogue.METHOD_VERSION, found)


def test_a_decomposition_run():
    results = decomposition.jobs(RuleSetup("smoke"), None, None, "sandwich", 0)[0].compute()
    last = results["curve"][-1]
    found = [results["paid_calls"], results["metrics"]["cosine"], last["distance"], last["radius"]]
    check("decomposition", decomposition.METHOD_VERSION, found)


def test_a_routing_run():
    results = routing.jobs(RuleSetup("smoke"), None, 0)[0].compute()
    guesses = results["learned"][:12:6]
    check("routing", routing.METHOD_VERSION, [*guesses, results["paid_calls"]])


def test_a_run_with_selected_hints():
    results = selected.jobs(RuleSetup("smoke"), "feedback", "sandwich", seeds=0)[0].compute()
    found = [results["paid_calls"], fmean(results["edge_confidence"]), results["curve"][0]["loss"]]
    found += [fmean(results["confidence"]), sum(results["sent"])]
    check("selected", SELECTED_VERSION, found)


def test_the_reply_model_of_selected_hints():
    task = Clusters(pool=0, examples=60)
    _, sandwich = task.fit(task.cloud(0.8))
    traces = sandwich.run(task.rows(task.new[:40]))
    sent = [trace for trace in traces if trace.is_sent]
    assert sandwich.edge.reply_model and 0 < len(sent) < len(traces)
    found = [len(sent), fmean(trace.confidence for trace in sent)]
    found += [fmean(trace.opinion.call_value for trace in traces)]
    check("reply_model", SELECTED_VERSION, [round(value, 5) for value in found])


def test_a_run_of_the_benchmark(tiny):
    draw = draws.smoke_draw(0)
    found = []
    for budget in (0, 120):
        run = runs.run_with_pool(draw, tiny(), seed=0, budget=budget)
        found += [fmean(line["confidence"] for line in lines) for lines in (run.pool, run.new)]
    found = [round(value, 4) for value in [*found, run.calls]]
    # On another CPU, rounding may send another row where two are nearly tied.
    check("benchmark", benchmark.VERSION, found, loose=(2, 3, 4))


def test_the_generated_rows():
    splits = float_comparison.splits(0, *Run.named("float_comparison", "sandwich").sizes)
    check("float_comparison", fit.METHOD_VERSION, list(bytes.fromhex(splits.fingerprint)))


def test_a_run_of_the_solver():
    outcome = against_printed.run_repaired(family("Q", 2), 300, 0)
    check("solver", versions.SOLVER, [outcome["error"], outcome["most_cuts"]])


def test_a_run_of_the_printed_algorithm():
    outcome = against_printed.run_algorithm(family("Q", 2), leap_core.Printed(0.01, 0.4), 1000, 0)
    check("printed", against_printed.METHOD_VERSION, [outcome["error"], outcome["most_cuts"]])


def test_a_run_of_the_cutting_planes():
    zero = torch.zeros(3, dtype=torch.float64)
    with pytest.warns(RuntimeWarning, match="rounds"):
        result = leap_core.zocp(
            lambda x, y: (y - torch.tensor([20.0, -10.0, 5.0])).square().sum(),
            lambda x, y: (y - (10 * x).round() / 10).square().sum(),
            zero,
            zero,
            rounds=8,
        )
    check("black_box", black_box.METHOD_VERSION, [round(value, 4) for value in result.x.tolist()])
