"""What a method is given, and what it hands back. Each method is a function between the two."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from leap_core.agent.recipe import Recipe
from leap_core.agent.sandwich import Sandwich, State
from leap_core.agent.training import HintEstimator, Point, describe
from leap_core.cloud.interface import Request
from leap_core.cloud.meter import Meter
from leap_core.tasks.metrics import overall
from leap_core.tasks.task import Row, Splits, Task
from leap_paper.datasets.dataset import Dataset


@dataclass(frozen=True)
class Trial:
    data: Dataset
    splits: Splits  # with no test rows
    sandwich: Sandwich  # untuned, and of the parts that the method has
    recipe: Recipe
    seed: int
    proposer: Callable[[], Meter]  # the model that writes instructions
    estimator: HintEstimator | None = None  # in place of the recipe's

    @property
    def task(self) -> Task:
        return self.sandwich.task

    @property
    def meter(self) -> Meter:
        assert self.sandwich.meter, "this method has no cloud"
        return self.sandwich.meter

    @property
    def training(self) -> list[Row]:
        return self.splits.upper + self.splits.lower

    @property
    def selection(self) -> list[Row]:
        return self.splits.selection

    def ask(self, prompts: Sequence[str]) -> list[str]:
        requests = [Request(prompt, self.task.reply_tokens) for prompt in prompts]
        return [reply.text for reply in self.meter.ask(requests)]


@dataclass(frozen=True)
class Outcome:
    sandwich: Sandwich
    state: State
    curve: list[Point]
    best_round: int = 0
    out_of_budget: bool = False
    notes: dict[str, Any] = field(default_factory=dict)  # for the record


def untrained(
    trial: Trial, sandwich: Sandwich, state: State | None = None, **notes: Any
) -> Outcome:
    """For a method with no learning curve: its one point on the selection rows, if it has any."""
    task, rows, meter = sandwich.task, trial.selection, sandwich.meter
    state = state or sandwich.untuned()
    if not rows:
        return Outcome(sandwich, state, [], notes=notes)
    traces = sandwich.run(rows, state)
    point = Point(
        round=0,
        steps=0,
        paid_calls=meter.paid_calls if meter else 0,
        selection=overall(task, rows, [trace.answer for trace in traces]),
        cloud_selection=overall(task, rows, [trace.read for trace in traces]) if meter else None,
        radius=trial.recipe.radius,
    )
    print(f"  {describe(point)}", flush=True)
    return Outcome(sandwich, state, [point], notes=notes)
