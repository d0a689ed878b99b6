"""No tensor is left on the wrong device, as far as a machine without a GPU can tell."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pretended_gpu import GPU, DeviceMismatch, pretended_gpu
from sandwiches import SMALL, SPLITS, build
from shipping import SELECTED_CASES, selected_case

import leap_core
from leap_app import defaults
from leap_core.cloud.interface import Request
from leap_core.cloud.local import LocalCloud
from leap_core.models.devices import frozen_precision, resolve_device
from leap_core.models.language_model import LanguageModel
from leap_core.selected import writing_edge
from leap_core.training import Trainer
from leap_paper.datasets import sst2

ROWS = [{"text": row.fields["sentence"], "mood": row.answer} for row in SPLITS.upper + SPLITS.lower]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(2),
        lambda there: torch.cat([there[1:], there.cpu()]),
        lambda there: torch.ones(2)[there.long()],
        lambda there: np.asarray(there),
        lambda there: torch.nn.Linear(2, 2)(there),
        lambda there: torch.randn(2, device=there.device, generator=torch.Generator()),
    ],
)
def test_what_cuda_refuses_is_refused(mistake):
    with pretended_gpu(), pytest.raises(DeviceMismatch):
        mistake(torch.ones(2, device="cuda"))


def test_what_cuda_allows_is_allowed():
    with pretended_gpu():
        here = torch.ones(2)
        there = torch.nn.Linear(2, 2).to(GPU)(here.to(GPU) * here.sum())[here.long()].detach()
        assert there.is_cuda and not here.copy_(there).is_cuda and there.cpu().numpy().any()


@pytest.mark.parametrize("causal", [False, True], ids=["t5", "llama"])
@pytest.mark.parametrize("estimator", ["two_point", "sampled"])
def test_tuning_steps_with_two_cuts(tiny, tmp_path, estimator, causal):
    edge, task = tiny(causal=causal), replace(sst2.TASK, hint_tokens=3)
    recipe = replace(SMALL, estimator=estimator, rounds=4, steps=1, max_cuts=2, gaussian=True)
    with pretended_gpu():
        sandwich = build(edge, tmp_path / "ledger", task=task, device=GPU)
        trainer = Trainer(sandwich, replace(SPLITS, selection=SPLITS.test[:4]), recipe, seed=0)
        trainer.train()
        x, y, cuts = trainer.solver.x, trainer.solver.y, trainer.solver.cuts
        assert (
            x.is_cuda and y.is_cuda and x.any() and [c.normal.is_cuda for c in cuts] == [True] * 2
        )
    assert sandwich.hinter.model.module.dtype == torch.bfloat16


def test_written_hints_are_tuned_resumed_and_predict(tiny, tmp_path, monkeypatch):
    for name, value in {"rounds": 3, "steps": 1, "pairs": 4, "lower_steps": 1}.items():
        monkeypatch.setitem(defaults.RECIPE, name, value)
    options = {"edge": tiny(), "cloud": tiny("cloud"), "device": "cuda", "test": ROWS[:4]}
    options |= {"hints": "written"}
    with pretended_gpu() as gpu:
        stopped = leap_core.tune(ROWS, "text", "mood", tmp_path / "out", budget=75, **options)
        assert stopped.report["out_of_budget"] and len(stopped.report["curve"]) > 1
        tuned = leap_core.tune(ROWS, "text", "mood", tmp_path / "out", **options)
        before = gpu.operations
        assert len(tuned.predict(ROWS[:4], cloud_share=0.5)) == 4 and gpu.operations > before


@pytest.mark.parametrize("name", SELECTED_CASES)
def test_selected_hints_are_tuned_and_predict(tiny, tmp_path, monkeypatch, name):
    monkeypatch.setattr(writing_edge, "STEPS", (1, 1))
    case = selected_case(name, tiny)
    with pretended_gpu() as gpu:
        tuned = leap_core.tune(out=tmp_path / "out", device="cuda", **case)
        before = gpu.operations
        lines = list(tuned.stream(case["test"], cloud_share=1))
        assert [line["route"] for line in lines].count("cloud") == 4 and gpu.operations > before


def test_the_classifier(tiny):
    rows, models = SELECTED_CASES["labels"][0], {"encoder": tiny(), "cloud": tiny("cloud")}
    texts, labels = ([row[column] for row in rows] for column in ("text", "label"))
    with pretended_gpu() as gpu:
        model = leap_core.SandwichClassifier(budget=30, device="cuda", **models).fit(texts, labels)
        assert model.predict_proba(texts[:3]).shape == (3, 4) and gpu.operations


def test_a_pile_is_taught_on_the_gpu(tiny):
    rows, models = SELECTED_CASES["labels"][0], {"encoder": tiny(), "cloud": tiny("cloud")}
    texts = [row["text"] for row in rows] + [f"{row['text']} again" for row in rows]
    labels = [row["label"] for row in rows] + [-1] * len(rows)
    with pretended_gpu() as gpu:
        model = leap_core.SandwichClassifier(budget=60, device="cuda", **models).fit(texts, labels)
    assert len(model.transduction_) == len(texts) and gpu.operations


def test_a_folder_tuned_on_a_cpu_keeps_its_int8_cloud_on_a_gpu(tiny, tmp_path):
    case = selected_case("labels", tiny) | {"ledger": tmp_path / "ledger"}
    here = leap_core.tune(out=tmp_path / "out", **case).predict(case["test"], cloud_share=1)
    with pretended_gpu():
        there = leap_core.load(tmp_path / "out", ledger=case["ledger"], device="cuda")
        assert there.predict(case["test"], cloud_share=1, budget=0) == here


def test_the_edge_model_trains_with_deterministic_kernels(tiny, tmp_path, monkeypatch):
    modes, score = set(), LanguageModel.log_likelihood

    def watched(*arguments):
        if torch.is_grad_enabled():
            modes.add(torch.are_deterministic_algorithms_enabled())
        return score(*arguments)

    monkeypatch.setattr(LanguageModel, "log_likelihood", watched)
    with pretended_gpu():
        edge = writing_edge.WritingEdge(
            sst2.TASK, SimpleNamespace(device=GPU), False, LanguageModel(Path(tiny()), GPU)
        )
        edge.fit(SPLITS.upper[:2], seed=0)
    assert modes == {True} and not torch.are_deterministic_algorithms_enabled()


def test_a_model_too_large_for_the_gpu_is_loaded_once(tiny, monkeypatch):
    loads = []

    def full(module, *_):
        loads.append(module)
        raise torch.OutOfMemoryError

    monkeypatch.setattr(torch.nn.Module, "to", full)
    with pretended_gpu(), pytest.raises(leap_core.LeapError, match="does not fit in memory"):
        list(LocalCloud(tiny("cloud"), GPU).complete([Request("a mess", 2)]))
    assert len(loads) == 1


def test_bfloat16_is_asked_of_the_gpu_in_use(monkeypatch):
    monkeypatch.setattr(
        torch.cuda, "get_device_capability", lambda gpu: [(9, 0), (7, 5)][gpu.index]
    )
    found = [frozen_precision(torch.device("cuda", index)) for index in range(2)]
    assert found == [torch.bfloat16, torch.float32]


@pytest.mark.parametrize("name", ["cuda:", "cuda:²", "cuda:00", "cuda:-1"])
def test_a_gpu_needs_a_plain_number(name):
    with pretended_gpu(), pytest.raises(leap_core.InputError, match="Unknown device"):
        resolve_device(name)
