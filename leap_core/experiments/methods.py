"""The methods of the tables: the sandwich, the sandwich with parts taken out, and its rivals."""

from dataclasses import dataclass
from functools import partial

from leap_core.optim.solver import Coupling


@dataclass(frozen=True)
class Method:
    writer: bool = True
    cloud: bool = True
    adapter: bool = True
    train_hints: bool = True
    coupling: Coupling = "cuts"
    train_adapter: bool = True
    proposes: bool = False  # a language model proposes instructions, which are tried on the cloud

    @property
    def trains(self) -> bool:
        return self.train_hints or (self.adapter and self.train_adapter)


_prompting = partial(Method, writer=False, adapter=False, train_hints=False)

METHODS = {
    "majority": _prompting(cloud=False),
    "manual": _prompting(),
    "manual-calibrated": _prompting(),
    "manual+tool": _prompting(adapter=True, train_adapter=False),
    "cot": _prompting(),
    "icl": _prompting(),
    "opro": _prompting(proposes=True),
    "gepa": _prompting(proposes=True),
    "edge-only": Method(writer=False, cloud=False, train_hints=False),
    "untuned": Method(adapter=False, train_hints=False),
    "hint-only": Method(adapter=False),
    "adapter-only": Method(train_hints=False),
    "alternating": Method(coupling="alternating"),
    "sandwich": Method(),
}
PROMPTS = ("manual", "cot", "icl", "opro")  # the paper's baselines
SEEDLESS = ("majority", "manual", "cot", "manual+tool")  # a seed would change next to nothing
# Every method that has no hint writer.
RIVALS = tuple(name for name, method in METHODS.items() if not method.writer)
