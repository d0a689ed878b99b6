"""The methods of the tables: the sandwich, the sandwich with parts taken out, and its rivals."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from leap_core.optim.solver import Coupling
from leap_paper.datasets.catalogue import DATASETS, IN_DEPTH


@dataclass(frozen=True)
class Method:
    writer: bool = True
    cloud: bool = True
    adapter: bool = True
    train_hints: bool = True
    coupling: Coupling = "cuts"
    train_adapter: bool = True
    proposes: bool = False  # a language model proposes instructions, which are tried on the cloud
    needs: Literal["tool", "choice"] | None = None  # the kind of task
    shown_on: Literal["all", "nlu", "tools", "in depth", "variants"] = "all"
    seedless: bool = False  # a seed would change next to nothing

    @property
    def trains(self) -> bool:
        return self.train_hints or (self.adapter and self.train_adapter)

    @property
    def is_repeated(self) -> bool:
        """Whether it gets more than one seed at laptop scale."""
        return not self.seedless and self.shown_on != "in depth"

    def suits(self, dataset: str) -> bool:
        return self.needs in (None, DATASETS[dataset].task.kind)

    def is_in_the_table_of(self, dataset: str) -> bool:
        if self.shown_on == "in depth":
            return dataset in IN_DEPTH
        return self.shown_on in ("all", DATASETS[dataset].experiment)


_prompting = partial(Method, writer=False, adapter=False, train_hints=False)
_ablation = partial(Method, shown_on="in depth")

METHODS = {
    "majority": _prompting(cloud=False, seedless=True),
    "manual": _prompting(seedless=True),
    "manual-calibrated": _prompting(needs="choice", shown_on="variants"),
    "manual+tool": _prompting(
        adapter=True, train_adapter=False, needs="tool", shown_on="tools", seedless=True
    ),
    "cot": _prompting(seedless=True),
    "icl": _prompting(),
    "opro": _prompting(proposes=True, shown_on="nlu"),
    "gepa": _prompting(proposes=True, shown_on="in depth"),
    "edge-only": Method(writer=False, cloud=False, train_hints=False),
    "untuned": _ablation(adapter=False, train_hints=False),
    "hint-only": _ablation(adapter=False),
    "adapter-only": _ablation(train_hints=False),
    "alternating": _ablation(coupling="alternating"),
    "sandwich": Method(),
}
PROMPTS = ("manual", "cot", "icl", "opro")  # the paper's baselines
# Every method that has no hint writer.
RIVALS = tuple(name for name, method in METHODS.items() if not method.writer)
