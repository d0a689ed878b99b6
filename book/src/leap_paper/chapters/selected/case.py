"""One data set at one size and seed, as every method of the chapter gets it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from leap_app.defaults import DEFAULT_EDGE, DEFAULT_ENCODER
from leap_app.options import Options
from leap_app.tuning.plan import Plan, make_plan
from leap_core.metrics import score
from leap_paper.datasets import feedback
from leap_paper.datasets.labelled import LabelledSet, Table
from leap_paper.harness.setup import Setup

BUDGET = 1500  # calls for tuning
_SMOKE_ROWS = {"train": 32, "test": 12}


@dataclass(frozen=True)
class Case:
    """The rows, models and budget that the sandwich and its baselines share."""

    setup: Setup
    data: LabelledSet
    rows_a_label: int | None
    seed: int
    encoder: str = DEFAULT_ENCODER
    budget: int = BUDGET
    test_rows: int | None = None  # if set, only this many test rows are used, from the start

    @cached_property
    def plan(self) -> Plan:
        """The task and the splits, as `leap tune` would plan them."""
        setup = self.setup
        data = self.data
        options = Options(
            cloud=setup.cloud or setup.model(setup.usual_cloud, "cloud"),
            base_url=setup.base_url,
            hints="selected",
            encoder=setup.model(self.encoder),
            edge=setup.model(DEFAULT_EDGE) if data.tool else None,
            tool=data.tool,
            kind=None if data.tool else "classification",
            seed=self.seed,
            budget=10**9,  # the meter holds the budget, which leaves out the test rows' calls
        )
        plan = make_plan(self.table("train"), "text", "label", options, self.table("test"))
        return replace(plan, splits=replace(plan.splits, test=plan.splits.test[: self.test_rows]))

    def table(self, split: str) -> Table:
        """Return the rows of the split "train" or "test". A smoke run gets synthetic rows."""
        if self.setup.scale == "smoke":
            return _synthetic_rows(split, arithmetic=bool(self.data.tool))
        if split == "train":
            return self.data.training(self.rows_a_label, self.seed)
        return self.data.read(split)

    def scored(self, answers: Sequence[str | None]) -> dict[str, Any]:
        """Score one answer for each test row. None stands for a reply that could not be parsed."""
        pairs = zip(self.plan.splits.test, answers, strict=True)
        scores = [int(score(self.plan.task, row, answer)) for row, answer in pairs]
        metrics = {
            "accuracy": sum(scores) / len(scores),
            "unreadable": answers.count(None) / len(scores),
        }
        return {"metrics": metrics, "test_scores": scores}


def _synthetic_rows(split: str, arithmetic: bool) -> Table:
    count = _SMOKE_ROWS[split]
    if arithmetic:
        first = 2 if split == "train" else 50  # so that the splits share no question
        numbers = range(first, first + count)
        return [{"text": f"{n} and 7 more?", "label": f"{n} + 7"} for n in numbers]
    return feedback.remarks(split)[:count]
