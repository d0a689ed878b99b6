"""Does a cut mean anything on a language model?

A cut assumes that v is linear in δ, and that a change in G foretells the change in u·φ when the
replies change. Both are measured here for the real adapter, with replies changed by hand.
"""

import random
from dataclasses import replace
from typing import Any

import torch

from leap_app.defaults import DEFAULT_EDGE
from leap_core.cloud.interface import Reply
from leap_core.errors import check_choice
from leap_core.models.loading import model_folder, model_revision
from leap_core.problem import Recipe
from leap_core.sandwich import LabelledTrace, Trace
from leap_core.solver import Cut, dot, norm
from leap_core.task import Row
from leap_core.written.adapter import LanguageAdapter
from leap_core.written.blend import Blend
from leap_paper.datasets import invented, sst2
from leap_paper.datasets.catalogue import DATASETS
from leap_paper.harness.parameters import SCALES
from leap_paper.harness.smoke import tiny_model
from leap_paper.recipes import recipe_settings
from leap_paper.records import versions
from leap_paper.records.job import Job

_FLIPPED = 3  # replies in each trial
_WRONG = 0.25  # the share of wrong replies at the start


def jobs(scale: str) -> list[Job]:
    """AdamW's usual ε, and ours."""
    scale = "smoke" if check_choice("scale", scale, SCALES) == "smoke" else "laptop"
    return [_job(damping, scale) for damping in (1e-8, Recipe.damping)]


def _job(damping: float, scale: str) -> Job:
    recipe = replace(DATASETS["sst2"].recipe, batch=6, damping=damping)
    trials = 4 if scale == "smoke" else 12
    settings = {"recipe": recipe_settings(recipe), "trials": trials, "scale": scale}

    def edge() -> str:
        return tiny_model() if scale == "smoke" else DEFAULT_EDGE

    return Job(
        "cut_check",
        f"damping{damping:g}-{scale}",
        versions.WRITTEN,
        settings,
        lambda: measure(edge(), recipe, trials),
        "leap reproduce method",
        lambda: {"edge": model_revision(edge())},
    )


def measure(edge: str, recipe: Recipe, trials: int) -> dict[str, Any]:
    adapter = LanguageAdapter(model_folder(edge), sst2.TASK, torch.device("cpu"), Blend())
    splits, generator = (
        invented.reviews(0, 2 * recipe.lower_steps * recipe.batch, 0, 0),
        random.Random(0),
    )
    upper, lower = (
        [_replied(row, is_right=generator.random() >= _WRONG) for row in rows]
        for rows in (splits.upper, splits.lower)
    )

    def solve(solved: list[LabelledTrace], tilt: torch.Tensor | None = None) -> torch.Tensor:
        return adapter.solve(solved, adapter.start, tilt, recipe)

    # The same δ for every ε: a smaller one would only measure rounding.
    phi, delta = (
        solve(lower),
        replace(recipe, damping=Recipe.damping).solver_settings(True, True).tilt,
    )
    pull = -adapter.gradient(upper, phi)  # the way that y leaves φ
    normal = pull / norm(pull)
    v, twice = solve(lower, delta * normal) - phi, solve(lower, 2 * delta * normal) - phi
    cut = Cut(normal, ends=(phi + v, phi - v), tilt=delta)
    others = [_replied(row, is_right=trace.read != row.answer) for trace, row in lower]
    effects = cut.term(lambda y: adapter.losses(lower, y) - adapter.losses(others, y)) / len(lower)
    predicted, measured = [], []
    for _ in range(trials):
        chosen = generator.sample(range(len(lower)), _FLIPPED)
        changed = [others[i] if i in chosen else example for i, example in enumerate(lower)]
        predicted.append(float(effects[chosen].sum()))
        measured.append(dot(normal, solve(changed) - phi))
    nonlinearity = norm(twice - 2 * v) / norm(2 * v)
    return {"nonlinearity": nonlinearity, "predicted": predicted, "measured": measured}


def _replied(row: Row, is_right: bool) -> LabelledTrace:
    label = next(each for each in sst2.TASK.labels if (each == row.answer) == is_right)
    return LabelledTrace(Trace(row, reply=Reply(label), read=label), row)
