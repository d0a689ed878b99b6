"""The cloud as a teacher of steps, and the edge model as its student."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from leap_core.cloud.interface import Reply
from leap_core.problem import Recipe
from leap_core.sandwich import Sandwich, Trace
from leap_core.task import Row, Splits, Task
from leap_core.training import Trainer
from leap_core.written.adapter import LanguageAdapter
from leap_core.written.blend import ALONE
from leap_core.written.fit import assemble, blended
from leap_paper.baselines.trial import print_round
from leap_paper.datasets import invented
from leap_paper.datasets.decomposition import steps
from leap_paper.harness.measures import with_shuffled_hints

Steps = list[str]


class _Student(LanguageAdapter):
    """The hint goes straight into the edge model's own prompt. No cloud stands between."""

    def hear(self, traces: Sequence[Trace]) -> list[Trace]:
        """A hint is no decomposition, so nothing is read from it to fall back on."""
        return [replace(trace, reply=Reply(trace.hint.text)) for trace in traces]


@dataclass(frozen=True)
class Attempt:
    """The steps written for each test row, and what else the record says of the student."""

    written: list[Steps]
    with_shuffled_hints: list[Steps] | None = None
    notes: dict[str, Any] = field(default_factory=dict)


def student(folder: Path, task: Task, device: torch.device, hints: bool) -> Sandwich:
    """The edge model that writes the steps and, with `hints`, a copy that writes the hint."""
    hinted = assemble(task, None, device, Recipe(), folder if hints else None, None)
    return replace(hinted, adapter=_Student(folder, task, device, ALONE))


def attempt(
    model: Sandwich, teacher: Sandwich, splits: Splits, recipe: Recipe | None, seed: int
) -> Attempt:
    """Train the model by the recipe, if there is one, and write the test rows' steps."""
    has_hints = model.hinter.start is not None
    notes: dict[str, Any] = {}
    if recipe:
        upper = _pseudo_labelled(teacher, splits.upper)
        lower = _pseudo_labelled(teacher, splits.lower)
        validation = _pseudo_labelled(teacher, splits.selection)
        if not has_hints:
            lower = upper + lower
            upper = []
        trainer = Trainer(model, Splits(upper, lower, validation, []), recipe, seed)
        model = blended(trainer.train(print_round), ALONE)
        notes = {"curve": list(map(asdict, trainer.curve)), "best_round": trainer.best_round}
    traces = model.run(splits.test)
    shuffled = None
    if recipe and has_hints:
        shuffled = list(map(_written, with_shuffled_hints(model, traces, seed)))
    notes["examples"] = [
        {
            "question": trace.row.fields["question"],
            "hint": trace.hint.text,
            "steps": _written(trace),
        }
        for trace in model.run(invented.PROBLEMS)
    ]
    return Attempt(list(map(_written, traces)), shuffled, notes)


def decomposed(teacher: Sandwich, rows: Sequence[Row]) -> list[Steps]:
    """Return the cloud's steps for each row."""
    replies = [trace.reply for trace in teacher.run(rows)]
    return [steps(reply.text, reply.outcome == "complete") for reply in replies]


def _pseudo_labelled(teacher: Sandwich, rows: Sequence[Row]) -> list[Row]:
    """The cloud's steps take the place of the gold ones, which no training reads."""
    pairs = zip(rows, decomposed(teacher, rows), strict=True)
    return [replace(row, answer=" ".join(cloud_steps)) for row, cloud_steps in pairs]


def _written(trace: Trace) -> Steps:
    return steps(trace.answer or "", finished=False)
