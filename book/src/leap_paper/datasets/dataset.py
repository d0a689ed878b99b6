"""What the harness needs to know of a data set."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from leap_app.defaults import DEFAULT_CLOUD, DEFAULT_EDGE, SELECTING_CLOUD
from leap_core.problem import Recipe
from leap_core.task import Row, Splits, Task
from leap_paper.datasets import invented
from leap_paper.datasets.public import PublicSet, RowReader
from leap_paper.datasets.row_lists import listed
from leap_paper.datasets.sources import Source
from leap_paper.recipes import RERUN_RECIPE

Splitter = Callable[[int, int, int, int], Splits]  # seed, then training, validation and test rows
Sizes = tuple[int, int, int]  # training, validation and test rows

# From the paper's appendix.
_PAPER_TRAINING_ROWS = 500
_PAPER_TEST_ROWS = 50

# The least training that counts as a run of the sandwich: 5 rounds and 30 steps.
LEAN = replace(RERUN_RECIPE, rounds=5, pairs=12, batch=8, y_batch=4, cut_rows=2, adapter_rate=2e-4)
CALLING = replace(
    RERUN_RECIPE,
    rounds=6,
    pairs=16,
    cut_rows=4,
    lower_steps=6,
    batch=12,
    adapter_rate=6e-4,
    damping=2e-2,
)


@dataclass(frozen=True)
class Dataset:
    """A data set's task, the source and numbers of its rows, and its default settings."""

    name: str
    title: str
    task: Task
    laptop: Sizes
    paper: Sizes
    examples: list[Row]  # invented, so that a record may hold their traces
    public: PublicSet | None = None
    generated: Splitter | None = None
    smoke: Splitter | None = None  # invented rows of its own, in place of the usual ones
    experiment: str = "nlu"  # the folder of its records
    same_rows: bool = True  # whether a reader can get the very rows of the committed records
    longest: int | None = None  # at laptop scale, longer rows are only tested on
    seeds: int = 3  # at laptop scale
    repeats_with_cloud: bool = True  # not worth the calls where the edge alone solves the set
    recipe: Recipe = LEAN
    budget: int = 1500
    shots: int = 4  # examples in the prompt of `icl`
    first_note: str = "Let's solve the problem."  # where `opro` starts
    caller: str = ""  # the few-shot prompt of `manual+tool`
    cloud: str = DEFAULT_CLOUD
    edge: str = DEFAULT_EDGE
    edge_prompts: dict[str, Task] = field(default_factory=dict)  # besides the task's "default"

    def template_of(self, task: Task) -> str:
        """Return "note" if the hint stands beside the question, "rewrite" if it replaces text."""
        sends_all_fields = slots(task.manual_template) <= slots(task.cloud_template)
        return "note" if sends_all_fields else "rewrite"

    def splitter(self, scale: str) -> Splitter:
        """Return the function that draws this data set's splits at a scale."""
        if self.generated:
            return self.generated
        assert self.public
        if scale == "smoke":
            return self.smoke or partial(invented.shaped, self.task, list(self.examples[0].fields))
        if scale == "paper":
            return self.public.splits
        return partial(self.public.splits, listed=listed(self.name), longest=self.longest)


def slots(template: str) -> set[str]:
    """Return the names of a template's `{placeholders}`."""
    return set(re.findall(r"\{(\w+)\}", template))


def public_set(
    title: str, source: Source, task: Task, row: RowReader, laptop: Sizes, **others: Any
) -> Dataset:
    """Describe a public data set. At paper scale it has the appendix's numbers of rows."""
    validation_rows = laptop[1]
    others.setdefault("paper", (_PAPER_TRAINING_ROWS, validation_rows, _PAPER_TEST_ROWS))
    return Dataset(source.name, title, task, laptop, public=PublicSet(source, task, row), **others)


# Each of their runs takes too long to repeat on two cores.
long_text_set = partial(public_set, seeds=1, shots=2)


def tool_set(name: str, title: str, task: Task, splits: Splitter, **others: Any) -> Dataset:
    """Describe a generated tool-use data set, of the same size at laptop and paper scale."""
    sizes = (400, 60, 100)
    others |= {"experiment": "tools", "cloud": SELECTING_CLOUD}
    return Dataset(name, title, task, sizes, sizes, generated=splits, **others)
