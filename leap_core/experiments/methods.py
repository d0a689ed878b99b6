"""The methods of the tables: the sandwich, and the sandwich with parts taken out."""

from dataclasses import dataclass

from leap_core.optim.solver import Coupling


@dataclass(frozen=True)
class Method:
    writer: bool = True
    cloud: bool = True
    adapter: bool = True
    train_hints: bool = True
    coupling: Coupling = "cuts"

    @property
    def trains(self) -> bool:
        return self.train_hints or self.adapter


METHODS = {
    "manual": Method(writer=False, adapter=False, train_hints=False),
    "edge-only": Method(writer=False, cloud=False, train_hints=False),
    "untuned": Method(adapter=False, train_hints=False),
    "hint-only": Method(adapter=False),
    "adapter-only": Method(train_hints=False),
    "alternating": Method(coupling="alternating"),
    "sandwich": Method(),
}
