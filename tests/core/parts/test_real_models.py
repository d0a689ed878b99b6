"""One short run of a pretrained model for each path."""

from dataclasses import replace

import pytest
import torch
from sandwiches import CPU, SMALL, SPLITS, build

from leap_app.defaults import DEFAULT_CLOUD, DEFAULT_EDGE
from leap_core.cloud.interface import Request
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.local import LocalCloud
from leap_core.cloud.meter import Meter
from leap_core.models.loading import model_folder
from leap_core.training import Trainer
from leap_core.written.fit import assemble
from leap_paper.datasets import float_comparison, sst2
from leap_paper.recipes import RERUN_RECIPE

pytestmark = pytest.mark.real_model


def test_both_back_ends_of_the_cloud_agree(tmp_path):
    prompts = [
        f"Is this review positive or negative? {r.fields['sentence']}" for r in SPLITS.test[:8]
    ]
    requests = [Request(prompt, 8, ("negative", "positive")) for prompt in prompts]
    quantised, exact = (
        Meter(
            LocalCloud(DEFAULT_CLOUD, CPU, None if flag else "float32"), Ledger(tmp_path / "ledger")
        ).ask(requests)
        for flag in (True, False)
    )
    for row, ours, theirs in zip(SPLITS.test, quantised, exact, strict=False):
        assert ours.text == theirs.text == row.answer and ours.outcome == "complete"
        assert ours.logprobs == pytest.approx(theirs.logprobs, abs=0.7)


def test_flan_t5_learns_hints_that_the_cloud_understands(tmp_path):
    cloud = LocalCloud(DEFAULT_CLOUD, CPU)
    sandwich = build(model_folder(DEFAULT_EDGE), tmp_path / "ledger", cloud, adapter=False)
    # Untuned hints already get these plain reviews right, so the labels are swapped.
    other = {"positive": "negative", "negative": "positive"}
    swapped = {
        name: [replace(row, answer=other[row.answer]) for row in rows]
        for name, rows in vars(SPLITS).items()
    }
    trainer = Trainer(
        sandwich, replace(SPLITS, **swapped), replace(RERUN_RECIPE, rounds=2, steps=8), seed=0
    )
    trainer.train()
    assert trainer.curve[trainer.best_round].selection >= trainer.curve[0].selection + 0.25


@pytest.mark.long
def test_the_adapter_learns_to_call_the_tool():
    task = float_comparison.TASK
    sandwich = assemble(task, None, CPU, SMALL, None, model_folder(DEFAULT_EDGE))
    recipe = replace(RERUN_RECIPE, rounds=2, steps=1, lower_steps=6, batch=8, adapter_rate=5e-4)
    trainer = Trainer(sandwich, float_comparison.splits(0, 200, 16, 0), recipe, seed=0)
    trainer.train()
    assert trainer.curve[0].selection == 0 and trainer.curve[trainer.best_round].selection > 0.7


@pytest.mark.long
def test_a_chat_model_takes_a_step(tmp_path):
    folder, task = (
        model_folder("HuggingFaceTB/SmolLM2-135M-Instruct"),
        sst2.OTHER_EDGE_PROMPTS["chat"],
    )
    sandwich = build(folder, tmp_path / "ledger", adapter=False, task=task)
    splits = replace(SPLITS, upper=SPLITS.upper[:8], selection=SPLITS.selection[:4])
    trainer = Trainer(sandwich, splits, replace(SMALL, rounds=1, steps=1), seed=0)
    trainer.train()
    hints = sandwich.hinter.write(splits.selection, torch.zeros_like(trainer.solver.x))
    assert trainer.solver.x.any() and any("sentiment" in hint for hint in hints)
