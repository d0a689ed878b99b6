"""The GPU against the CPU, offline. The comparisons also run without one, to stay in repair."""

from dataclasses import replace

import papermill
import pytest
import torch
from planted_table import planted
from sandwiches import CPU, SMALL, SPLITS, build
from shipping import SELECTED_CASES, selected_case

import leap_core
from leap_core.models.devices import frozen_precision
from leap_core.problem import Batch
from leap_core.selected import writing_edge
from leap_core.solver import sphere, two_point
from leap_core.training import Trainer, problem_of
from leap_paper.chapters.reply_tables import gpt4, searches
from leap_paper.chapters.reply_tables.prompt_choice import Settings, Trial
from leap_paper.chapters.speed import suite
from leap_paper.chapters.speed.subjects import shaped_model
from leap_paper.harness.notebooks import book_notebooks
from leap_paper.records.store import records_in

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GPU = pytest.param("cuda", marks=[pytest.mark.cuda, NO_GPU])
ROWS = SPLITS.upper[:16]


def on_both(folder, ledger, device):
    """Two float32 sandwiches with the same A, and the same directions for both."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("leap_core.written.hints.frozen_precision", lambda _: torch.float32)
        sandwiches = [build(folder, ledger, device=where) for where in (CPU, torch.device(device))]
    reference, other = (sandwich.hinter for sandwich in sandwiches)
    reference.calibrate(ROWS)
    other.lora.a.copy_(reference.lora.a)
    return sandwiches, sphere(len(ROWS), reference.lora.zeros(), torch.Generator().manual_seed(0))


def assert_close(first, second):
    assert first.any() and (first - second.cpu()).norm() < 2e-3 * first.norm()


@pytest.mark.parametrize("device", ["cpu", GPU])
@pytest.mark.parametrize("causal", [False, True], ids=["t5", "llama"])
def test_the_same_directions_give_the_same_step(tiny, tmp_path, causal, device):
    sandwiches, directions = on_both(tiny(causal=causal), tmp_path / "ledger", device)
    found = []
    for sandwich in sandwiches:
        problem, (x, y) = problem_of(sandwich, ROWS, ROWS, SMALL), sandwich.weights
        z, batch = directions.to(x), Batch(problem.upper, [])
        pairs = problem.paired_losses(batch, x, 0.3 * z, y, [])
        gradients = two_point(z, pairs, 0.3), problem.upper_gradient(batch, x, y)
        found.append((sandwich.hinter.write(ROWS, 0.3 * z), *gradients))
    assert found[0][0] == found[1][0] and found[1][1].device.type == device
    assert_close(found[0][1], found[1][1])
    assert_close(found[0][2], found[1][2])


@pytest.mark.parametrize(
    ("size", "device"), [("small", "cpu"), pytest.param("large", "cuda", marks=GPU.marks)]
)
def test_a_model_of_real_size_scores_hints_alike(tmp_path, size, device):
    sandwiches, directions = on_both(shaped_model(size, tmp_path), tmp_path / "ledger", device)
    writers = [sandwich.hinter for sandwich in sandwiches]
    hints = writers[0].write_ids(ROWS, 0.3 * directions)
    assert_close(*(w.log_likelihood(ROWS, hints, 0.3 * directions.to(w.lora.a)) for w in writers))


@pytest.mark.cuda
@NO_GPU
@pytest.mark.parametrize("estimator", ["two_point", "sampled"])
def test_tuning_stays_on_the_gpu(tiny, tmp_path, estimator):
    sandwich = build(tiny(), tmp_path / "ledger", device=torch.device("cuda"))
    trainer = Trainer(sandwich, SPLITS, replace(SMALL, estimator=estimator), seed=0)
    trainer.train()
    x, y = trainer.solver.x, trainer.solver.y
    assert x.is_cuda and y.is_cuda and x.any() and x.dtype == y.dtype == torch.float32
    assert sandwich.hinter.model.module.dtype == frozen_precision(x.device)


@pytest.mark.parametrize(
    ("name", "device"),
    [("labels", "cpu"), *(pytest.param(name, "cuda", marks=GPU.marks) for name in SELECTED_CASES)],
)
def test_selected_hints_tuned_there_answer_alike_on_the_cpu(
    tiny, tmp_path, monkeypatch, name, device
):
    monkeypatch.setattr(writing_edge, "STEPS", (4, 4))
    case = selected_case(name, tiny)
    there = leap_core.tune(out=tmp_path / "out", device=device, **case)
    here = leap_core.load(tmp_path / "out", device="cpu")
    theirs, ours = (list(each.stream(case["test"], edge_only=True)) for each in (there, here))
    assert [line["answer"] for line in theirs] == [line["answer"] for line in ours]
    probabilities = [[line["confidence"] for line in lines] for lines in (theirs, ours)]
    assert probabilities[0] == pytest.approx(probabilities[1], abs=0.01)
    assert [line["route"] for line in there.stream(case["test"], cloud_share=1)] == ["cloud"] * 4


@pytest.mark.cuda
@NO_GPU
def test_the_benchmark_runs_offline():
    figures = suite.bench("laptop", "cuda")
    assert figures["device"] == "cuda" and not figures["details"]["pretrained"]
    assert figures["details"]["perturbation"]["changed_hints"] and figures["step_memory"] > 0


@pytest.mark.cuda
@NO_GPU
def test_a_notebook_runs_on_the_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAP_RUNS_DIR", str(tmp_path))
    parameters = {"scale": "smoke", "device": "cuda", "methods": "written", "dataset": "sst2"}
    papermill.execute_notebook(
        book_notebooks()["understanding"], tmp_path / "out.ipynb", parameters
    )
    (record,) = records_in(tmp_path)
    assert record.inputs["edge"]["device"] == record.inputs["cloud"]["device"] == "cuda"


@pytest.mark.parametrize("device", ["cpu", GPU])
def test_a_reply_table_trains_there(device):
    table, features = planted()
    hinter = table.hinter(features.to(device))
    for estimator in searches.SEARCHES:
        search = searches.Search(estimator, pairs=1440)
        *_, end = searches.train(table, hinter, range(60), search, seed=0)
        assert end.x.device.type == device
        assert searches.chosen_scores(table, hinter, range(60, 120), end.x).mean() > 0.7

    data = gpt4.invented_set(torch.device(device), (200, 0, 100, 100))
    outcome = Trial(data, seed=0).run("zocp", Settings(rounds=4, rate=0.3), data.test)
    assert sum(outcome.scores) > 0.8 * len(data.test)
