"""Why some runs of Table 1 collapse: a controlled experiment on the step size in y.

In the records, GPT-2's validation score can fall to zero in round 1, which has no cut yet. Two
things happen in that round after the lower solve: x moves, and y takes plain gradient steps on the
upper loss (Eq. 10). Here x is held fixed, and the same steps are taken from the same φ on the same
batches, at Table 1's rate and at a tenth of it. If the loss rises only at Table 1's rate, that rate
is the cause. The targets are GSM8K's gold steps, so no cloud is needed. No test row is read.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from leap_core.models.loading import model_folder, model_revision
from leap_core.problem import SandwichProblem
from leap_core.sandwich import LabelledTrace, Sandwich
from leap_core.seeds import derive_seed
from leap_core.solver import Solver, norm
from leap_core.task import Row
from leap_core.training import problem_of
from leap_core.written.adapter import LanguageAdapter
from leap_paper.chapters.decomposition.experiment import Study
from leap_paper.chapters.decomposition.learning import student
from leap_paper.harness.setup import Setup
from leap_paper.recipes import recipe_settings
from leap_paper.records import versions
from leap_paper.records.job import Job, combined_version

EXPERIMENT = "step_size"
METHOD_VERSION = 1
EDGE = "openai-community/gpt2"  # with DATASET, the row of Table 1 that has the largest gap
DATASET = "gsm8k"
RATE_FACTORS = {"table_rate": 1.0, "tenth_rate": 0.1}  # times the `y_rate` of Table 1


def jobs(setup: Setup, seeds: object = None) -> list[Job]:
    """One job for each seed, on the training and validation rows of Table 1's run of that seed."""
    return [_job(Study(setup, DATASET, "sandwich", EDGE, seed)) for seed in setup.seeds(seeds)]


def _job(study: Study) -> Job:
    setup = study.setup
    assert study.recipe
    variant = "main" if setup.scale == "laptop" else setup.scale
    settings = {
        "scale": setup.scale,
        "variant": variant,
        "dataset": DATASET,
        "edge": EDGE,
        "seed": study.seed,
        "recipe": recipe_settings(study.recipe),
        "rate_factors": RATE_FACTORS,
    }

    def inputs() -> dict[str, Any]:
        return {
            "rows": study.splits.fingerprint,
            "edge": model_revision(setup.model(EDGE)),
            "device": setup.place.type,
        }

    name = f"{DATASET}-{variant}-seed{study.seed}"
    command = f"papermill book/decomposition.ipynb out.ipynb -p step_size_seeds {study.seed}"
    version = combined_version(METHOD_VERSION, versions.WRITTEN)
    return Job(EXPERIMENT, name, version, settings, partial(_compute, study), command, inputs)


def _compute(study: Study) -> dict[str, Any]:
    """Return each arm's loss on each validation row after round 1, and its distance from φ."""
    print(f"step size, seed {study.seed}", flush=True)
    folder = model_folder(study.setup.model(EDGE))
    validation = _with_gold_targets(study.splits.selection)

    problem, solver = _after_lower_solve(study, folder)
    phi = solver.phi
    losses = {"lower_solve": _losses_per_token(problem.sandwich, validation, phi)}
    distances = {}
    generator = torch.Generator().manual_seed(derive_seed(study.seed, EXPERIMENT))
    batches = [problem.draw(generator) for _ in range(problem.recipe.steps)]
    for arm, factor in RATE_FACTORS.items():
        solver.y = phi
        solver.settings = replace(solver.settings, y_rate=factor * problem.recipe.y_rate)
        for batch in batches:
            solver.step(batch, generator)
        losses[arm] = _losses_per_token(problem.sandwich, validation, solver.y)
        distances[arm] = norm(solver.y - phi)

    problem, solver = _after_lower_solve(replace(study, method="distillation"), folder)
    losses["distillation"] = _losses_per_token(problem.sandwich, validation, solver.phi)
    return {"losses": losses, "distances": distances}


def _after_lower_solve(study: Study, folder: Path) -> tuple[SandwichProblem, Solver]:
    """Run round 1 of the study's method up to its steps in x and y, with the untuned hints."""
    assert study.recipe
    has_hints = study.method == "sandwich"
    upper = _with_gold_targets(study.splits.upper)
    lower = _with_gold_targets(study.splits.lower)
    if not has_hints:
        lower = upper + lower
        upper = []
    model = student(folder, study.task, study.setup.place, has_hints)
    problem = problem_of(model, upper, lower, replace(study.recipe, train_hints=False))
    solver = problem.solver(study.seed)
    solver.settings = replace(solver.settings, steps=0)
    solver.run_round()
    return problem, solver


def _losses_per_token(model: Sandwich, rows: list[Row], y: Tensor) -> list[float]:
    """Return the negative log-likelihood of each row's target under y, in nats a token."""
    adapter = model.adapter
    assert isinstance(adapter, LanguageAdapter)
    traces = model.ask(model.hint(model.look(rows)))
    totals = adapter.losses(list(map(LabelledTrace, traces, rows)), y).tolist()
    targets = [adapter.model.tokens.target(r.answer, most=model.task.answer_tokens) for r in rows]
    return [round(total / len(target), 4) for total, target in zip(totals, targets, strict=True)]


def _with_gold_targets(rows: list[Row]) -> list[Row]:
    """Put each row's gold steps on one line, as the cloud's steps are in Table 1."""
    return [replace(row, answer=" ".join(row.answer.splitlines())) for row in rows]
