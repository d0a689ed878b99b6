"""What a method is given, and what it hands back. Each method is a function between the two."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from leap_core.cloud.interface import Request
from leap_core.cloud.meter import Meter
from leap_core.problem import HintEstimator, Recipe
from leap_core.sandwich import Sandwich
from leap_core.task import Row, Splits, Task
from leap_core.training import Point, Trainer
from leap_paper.datasets.dataset import Dataset


@dataclass(frozen=True)
class Trial:
    """The rows, models and settings that a method is tuned with."""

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
        return self.splits.training

    @property
    def selection(self) -> list[Row]:
        """The validation set."""
        return self.splits.selection

    def ask(self, prompts: Sequence[str]) -> list[str]:
        """Send the prompts to the cloud, and return the replies' texts."""
        requests = [Request(prompt, self.task.reply_tokens) for prompt in prompts]
        return [reply.text for reply in self.meter.ask(requests)]


@dataclass(frozen=True)
class Outcome:
    """A tuned sandwich, and how its tuning went."""

    sandwich: Sandwich
    meter: Meter | None  # the trial's, which also counts the calls that a part makes by itself
    curve: list[Point]
    best_round: int = 0
    out_of_budget: bool = False
    notes: dict[str, Any] = field(default_factory=dict)  # for the record


def untrained(trial: Trial, sandwich: Sandwich, **notes: Any) -> Outcome:
    """Return the outcome of a method that does not train.

    Its learning curve is one point on the validation set, or is empty if there is no such set.
    """
    meter = trial.sandwich.meter
    rows = trial.selection
    if not rows:
        return Outcome(sandwich, meter, [], notes=notes)
    traces = sandwich.run(rows)
    metered = replace(sandwich, meter=meter)
    point = Point.of(metered, rows, traces, round=0, steps=0, radius=trial.recipe.radius)
    print(f"  {point}", flush=True)
    return Outcome(sandwich, meter, [point], notes=notes)


def trained(trial: Trial) -> Outcome:
    """Train the trial's sandwich, and keep its best round on the validation set."""
    trainer = Trainer(trial.sandwich, trial.splits, trial.recipe, trial.seed, trial.estimator)
    best = trainer.train(print_round)
    return Outcome(best, best.meter, trainer.curve, trainer.best_round, trainer.out_of_budget)


def print_round(trainer: Trainer) -> None:
    """Print the latest point of the learning curve."""
    print(f"  {trainer.curve[-1]}", flush=True)
