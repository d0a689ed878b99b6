"""The cloud as a teacher of steps, and the edge model as its student."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from leap_core.agent.adapter import Adapter
from leap_core.agent.hint_writer import HintWriter
from leap_core.agent.recipe import Recipe
from leap_core.agent.sandwich import Sandwich, Trace
from leap_core.agent.training import Trainer, describe
from leap_core.cloud.interface import Reply
from leap_core.tasks.task import Row, Splits, Task
from leap_paper.datasets import invented
from leap_paper.datasets.decomposition import steps
from leap_paper.harness.measures import deranged

Steps = list[str]


class _Decomposer(Sandwich):
    """The hint goes straight into the edge model's own prompt. No cloud stands between."""

    def replies(self, rows: Sequence[Row], hints: Sequence[str]) -> list[Reply]:
        return [Reply(hint) for hint in hints]

    def read(self, row: Row, reply: Reply) -> None:
        """A hint is no decomposition, so there is nothing to fall back on."""


@dataclass(frozen=True)
class Attempt:
    """The steps written for each test row, and what else the record says of the student."""

    written: list[Steps]
    with_shuffled_hints: list[Steps] | None = None
    notes: dict[str, Any] = field(default_factory=dict)


def student(folder: Path, task: Task, device: torch.device, rank: int, hints: bool) -> Sandwich:
    writer = HintWriter(folder, task, device, rank) if hints else None
    return _Decomposer(task, writer, None, Adapter(folder, task, device))


def attempt(
    model: Sandwich, teacher: Sandwich, splits: Splits, recipe: Recipe | None, seed: int
) -> Attempt:
    """With no recipe, the model is tested as it is."""
    state, notes = model.untuned(), dict[str, Any]()
    if recipe:
        upper, lower, selection = (
            _taught(teacher, rows) for rows in (splits.upper, splits.lower, splits.selection)
        )
        if not model.writer:
            upper, lower = [], upper + lower
        trainer = Trainer(model, Splits(upper, lower, selection, []), recipe, seed)
        best = trainer.train(lambda t: print(f"  {describe(t.curve[-1])}", flush=True))
        state = replace(best, blend=state.blend)
        notes = {"curve": [p.stored() for p in trainer.curve], "best_round": trainer.best_round}
    traces, shuffled = model.run(splits.test, state), None
    if recipe and model.writer:
        moved = deranged([trace.hint for trace in traces], seed)
        others = model.conclude(splits.test, moved, model.replies(splits.test, moved), state)
        shuffled = list(map(_written, others))
    notes["examples"] = [
        {"question": trace.row.fields["question"], "hint": trace.hint, "steps": _written(trace)}
        for trace in model.run(invented.PROBLEMS, state)
    ]
    return Attempt(list(map(_written, traces)), shuffled, notes)


def decomposed(teacher: Sandwich, rows: Sequence[Row]) -> list[Steps]:
    replies = teacher.replies(rows, [""] * len(rows))
    return [steps(reply.text, reply.outcome == "complete") for reply in replies]


def _taught(teacher: Sandwich, rows: Sequence[Row]) -> list[Row]:
    """The cloud's steps take the place of the gold ones, which no training reads."""
    pairs = zip(rows, decomposed(teacher, rows), strict=True)
    return [replace(row, answer=" ".join(own)) for row, own in pairs]


def _written(trace: Trace) -> Steps:
    return steps(trace.answer or "", finished=False)
