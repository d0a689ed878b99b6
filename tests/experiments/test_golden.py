"""Fails when behaviour changes and the method version does not.

After a deliberate change: raise METHOD_VERSION, rerun the records, and add that version's entry to
golden.json, from what this test prints.
"""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from sandwiches import SMALL, SPLITS, build

from leap_core.agent import recipe
from leap_core.agent.training import Trainer
from leap_core.experiments import convergence
from leap_core.experiments.runs import Run
from leap_core.tasks import float_comparison

GOLDEN = json.loads(Path(__file__).with_name("golden.json").read_text())


def check(name, version, found):
    expected = GOLDEN.get(name, {}).get(str(version))
    assert expected and found == pytest.approx(expected, rel=3e-3), (
        f"{name} behaves differently. Raise its METHOD_VERSION, and record {json.dumps(found)}"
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
    check(estimator, recipe.METHOD_VERSION, [float(f"{value:.6g}") for value in found])


def test_the_generated_rows():
    splits = float_comparison.splits(0, *Run("float_comparison", "sandwich").sizes)
    check("float_comparison", recipe.METHOD_VERSION, list(bytes.fromhex(splits.fingerprint)))


def test_a_solver_run():
    result = convergence.solve("NL", 10, "ZoCP", seed=0)
    check("zocp", convergence.METHOD_VERSION, [*result["errors"][:8], result["evaluations"][7]])
