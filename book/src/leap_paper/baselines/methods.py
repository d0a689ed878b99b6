"""The methods of the tables: the sandwich, the sandwich with parts taken out, and baselines."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from leap_core.solver import Coupling
from leap_core.task import Task
from leap_paper.baselines import prompting
from leap_paper.baselines.opro import OPRO_PROMPT, opro
from leap_paper.baselines.trial import Outcome, Trial, trained
from leap_paper.datasets.catalogue import DATASETS, IN_DEPTH
from leap_paper.datasets.dataset import Dataset


@dataclass(frozen=True)
class Method:
    """A row of the tables: which parts a method has, and how it is tuned."""

    name: str
    tune: Callable[[Trial], Outcome] = trained
    writer: bool = True
    cloud: bool = True
    adapter: bool = True
    train_hints: bool = True
    coupling: Coupling = "cuts"
    train_adapter: bool = True
    searches: bool = False  # it may spend the budget, though it trains no weights
    proposes: bool = False  # a language model proposes instructions, which are tried on the cloud
    controls: bool = False  # it is also tested with other rows' hints and replies
    task: Callable[[Dataset], Task] = lambda data: data.task
    settings: Callable[[Dataset], dict[str, Any]] = lambda data: {}  # added to a record's key
    needs: Literal["tool", "choice"] | None = None  # the kind of task
    shown_on: Literal["all", "nlu", "tools", "in depth", "no table"] = "all"
    seedless: bool = False  # a seed would change next to nothing

    @property
    def trains(self) -> bool:
        """Whether the method trains any weights."""
        return self.train_hints or (self.adapter and self.train_adapter)

    def seeds_on(self, data: Dataset) -> int:
        """Return the number of seeds to run on this data set at laptop scale."""
        if self.seedless or self.shown_on == "in depth":
            return 1
        if self.cloud and not data.repeats_with_cloud:
            return 1
        return data.seeds

    def suits(self, dataset: str) -> bool:
        """Return whether the data set has the kind of task that the method needs."""
        return self.needs in (None, DATASETS[dataset].task.kind)

    def is_in_the_table_of(self, dataset: str) -> bool:
        """Return whether the book shows this method for the data set."""
        if self.shown_on == "in depth":
            return dataset in IN_DEPTH
        return self.shown_on in ("all", DATASETS[dataset].experiment)


def _opro_settings(data: Dataset) -> dict[str, Any]:
    return {"first_note": data.first_note, "meta_prompt": OPRO_PROMPT}


_prompt = partial(Method, writer=False, adapter=False, train_hints=False)
_ablation = partial(Method, shown_on="in depth")

_ALL = (
    _prompt("majority", prompting.majority, cloud=False, seedless=True),
    _prompt("manual", prompting.manual, seedless=True),
    _prompt("manual-calibrated", prompting.calibrated, needs="choice", shown_on="no table"),
    _prompt(
        "manual+tool",
        prompting.untuned_caller,
        adapter=True,
        train_adapter=False,
        task=lambda data: replace(data.task, adapter_template=data.caller, answer_tokens=32),
        needs="tool",
        shown_on="tools",
        seedless=True,
    ),
    _prompt("cot", prompting.step_by_step, seedless=True),
    _prompt("icl", prompting.few_shot, settings=lambda data: {"shots": data.shots}),
    _prompt("opro", opro, searches=True, proposes=True, settings=_opro_settings, shown_on="nlu"),
    Method("edge-only", writer=False, cloud=False, train_hints=False),
    _ablation("untuned", adapter=False, train_hints=False),
    _ablation("hint-only", adapter=False),
    _ablation("adapter-only", train_hints=False),
    _ablation("alternating", coupling="alternating"),
    Method("sandwich", controls=True),
)
METHODS = {method.name: method for method in _ALL}
PROMPTS = ("manual", "cot", "icl", "opro")  # the paper's baselines
# Every method that has no hint writer.
BASELINES = tuple(name for name, method in METHODS.items() if not method.writer)
