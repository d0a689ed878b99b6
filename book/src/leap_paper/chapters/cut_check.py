"""Does a cut mean anything on a language model?

A cut assumes that v is linear in δ, and that a change in G predicts the change in u·φ when the
replies change. Both are measured here for the real adapter, by flipping simulated replies.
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

_FLIPPED_REPLIES = 3  # in each trial
_WRONG_SHARE = 0.25  # of the replies at the start
_ADAMW_DEFAULT_EPSILON = 1e-8


def jobs(scale: str) -> list[Job]:
    """Return one job with AdamW's usual ε, and one with the recipe's."""
    scale = "smoke" if check_choice("scale", scale, SCALES) == "smoke" else "laptop"
    return [_job(damping, scale) for damping in (_ADAMW_DEFAULT_EPSILON, Recipe.damping)]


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
    """Measure how far v is from linear in δ, and each trial's predicted and true change in u·φ."""
    adapter = LanguageAdapter(model_folder(edge), sst2.TASK, torch.device("cpu"), Blend())
    splits = invented.reviews(0, 2 * recipe.lower_steps * recipe.batch, 0, 0)
    generator = random.Random(0)
    upper = [_with_reply(row, is_right=generator.random() >= _WRONG_SHARE) for row in splits.upper]
    lower = [_with_reply(row, is_right=generator.random() >= _WRONG_SHARE) for row in splits.lower]

    def solve(examples: list[LabelledTrace], tilt: torch.Tensor | None = None) -> torch.Tensor:
        return adapter.solve(examples, adapter.start, tilt, recipe)

    phi = solve(lower)
    # The same δ for every ε: a smaller one would only measure rounding.
    delta = replace(recipe, damping=Recipe.damping).solver_settings(has_x=True, has_y=True).tilt
    descent = -adapter.gradient(upper, phi)  # the direction in which y leaves φ
    normal = descent / norm(descent)
    v = solve(lower, delta * normal) - phi
    v_at_double_tilt = solve(lower, 2 * delta * normal) - phi
    cut = Cut(normal, ends=(phi + v, phi - v), tilt=delta)

    flipped = [_with_reply(row, is_right=trace.read != row.answer) for trace, row in lower]
    # For each row, the change in u·φ that the cut predicts if that row's reply is flipped.
    effects = cut.term(lambda y: adapter.losses(lower, y) - adapter.losses(flipped, y)) / len(lower)
    predicted = []
    measured = []
    for _ in range(trials):
        indices = generator.sample(range(len(lower)), _FLIPPED_REPLIES)
        changed = [flipped[i] if i in indices else example for i, example in enumerate(lower)]
        predicted.append(float(effects[indices].sum()))
        measured.append(dot(normal, solve(changed) - phi))
    nonlinearity = norm(v_at_double_tilt - 2 * v) / norm(2 * v)
    return {"nonlinearity": nonlinearity, "predicted": predicted, "measured": measured}


def _with_reply(row: Row, is_right: bool) -> LabelledTrace:
    """Give the row a simulated reply: its own label if `is_right`, and otherwise the other one."""
    label = next(label for label in sst2.TASK.labels if (label == row.answer) == is_right)
    return LabelledTrace(Trace(row, reply=Reply(label), read=label), row)
