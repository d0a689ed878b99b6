"""The data sets of the book. A new one is one entry here."""

from collections.abc import Callable
from dataclasses import dataclass, field

from leap_core.agent.recipe import Recipe
from leap_core.tasks import float_comparison, invented, sst2
from leap_core.tasks.task import Row, Splits, Task

Splitter = Callable[[int, int, int, int], Splits]  # seed, then training, selection and test rows


@dataclass(frozen=True)
class Dataset:
    experiment: str  # the notebook that shows it
    task: Task
    template: str  # the hint stands beside the question in a "note", and replaces it in a "rewrite"
    splits: Splitter
    smoke_splits: Splitter  # needs no download
    training: int
    selection: int
    test: dict[str, int]  # by scale
    budget: int
    recipe: Recipe
    examples: list[Row]  # invented, so that a record may hold their traces
    edge_prompts: dict[str, Task] = field(default_factory=dict)  # besides the task's "default"


DATASETS = {
    "sst2": Dataset(
        experiment="nlu",
        task=sst2.TASK,
        template="rewrite",
        splits=sst2.splits,
        smoke_splits=invented.reviews,
        training=500,
        selection=200,
        test={"laptop": 500, "paper": 50},
        budget=1500,
        recipe=Recipe(steps=8, adapter_rate=2e-4),
        examples=invented.REVIEWS,
        edge_prompts=sst2.OTHER_EDGE_PROMPTS,
    ),
    "float_comparison": Dataset(
        experiment="quickstart",
        task=float_comparison.TASK,
        template="note",
        splits=float_comparison.splits,
        smoke_splits=float_comparison.splits,
        training=400,
        selection=60,
        test={"laptop": 100, "paper": 100},
        budget=1500,
        recipe=Recipe(
            rounds=6, pairs=16, cut_rows=4, lower_steps=6, batch=12, adapter_rate=6e-4, damping=2e-2
        ),
        examples=invented.COMPARISONS,
    ),
}
