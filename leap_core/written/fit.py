"""Assemble the paper's sandwich from language models. `training.Trainer` then tunes it."""

from dataclasses import replace
from pathlib import Path

import torch

from leap_core.cloud.meter import Meter
from leap_core.problem import Recipe
from leap_core.sandwich import Sandwich
from leap_core.task import Task
from leap_core.written.adapter import LanguageAdapter
from leap_core.written.blend import ALONE, Blend
from leap_core.written.hints import HintWriter

# Part of every record's key. Raise it with any change that would alter a run's results.
METHOD_VERSION = 1


def assemble(
    task: Task,
    meter: Meter | None,
    device: torch.device,
    recipe: Recipe,
    writer: Path | None,
    adapter: Path | None,
) -> Sandwich:
    """Build an untuned sandwich from the folders of the hint writer's and the adapter's models.

    With `writer` None there is no hint, and with `adapter` None the cloud's answer is final. With
    `meter` None there is no cloud, and the adapter answers alone.
    """
    scored_labels = (task.cloud_labels or task.labels) if recipe.signal == "logprobs" else ()
    sandwich = Sandwich.plain(task, meter, scored_labels)
    if writer:
        hint_writer = HintWriter(writer, sandwich.hinter, device, recipe.rank)
        sandwich = replace(sandwich, hinter=hint_writer)
    if adapter:
        blend = Blend() if meter else ALONE
        sandwich = replace(sandwich, adapter=LanguageAdapter(adapter, task, device, blend))
    return sandwich


def blended(sandwich: Sandwich, blend: Blend) -> Sandwich:
    """Return the sandwich with another weighting of its language adapter against the cloud."""
    if isinstance(sandwich.adapter, LanguageAdapter):
        return replace(sandwich, adapter=sandwich.adapter.blended(blend))
    return sandwich


def without_its_cloud(sandwich: Sandwich) -> Sandwich:
    """The paper's Sandwiched Tuning-Edge: the tuned adapter alone, given a blank reply."""
    no_cloud = Sandwich.plain(sandwich.task, None)
    return blended(replace(no_cloud, adapter=sandwich.adapter, y=sandwich.y), ALONE)
