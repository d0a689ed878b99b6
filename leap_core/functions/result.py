"""What `zocp` reports: after each round, and at the end."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from leap_core.functions.reduced import Point


class Iterate(NamedTuple):
    """What an algorithm yields after each round, on flat tensors. `Progress` is its public form."""

    point: Point
    distance: float
    multipliers: list[float]


@dataclass(frozen=True)
class Progress:
    """One round of `Result.history`."""

    x: Tensor  # the point that would be returned if the run stopped here
    y: Tensor
    upper: float  # F(x, y)
    distance: float  # ‖y − φ‖ of the algorithm's own iterate; L-BFGS keeps it at 0
    multipliers: list[float]  # λ for each cut
    evaluations: int  # of both losses so far, probes included
    lower_solves: int = 0


@dataclass(frozen=True, repr=False)
class Result:
    """The best point that `zocp` found, and how far it can be trusted."""

    x: Tensor
    y: Tensor
    converged: bool  # x passed the check of a local minimum, which only smooth losses can
    history: list[Progress]
    distance: float  # from x to the solution, as that check estimates it; infinite without one
    message: str  # why it stopped
    upper_evaluations: int
    lower_evaluations: int
    lower_solves: int
    algorithm: str  # the name of the class that ran: "CuttingPlanes", "LBFGS" or "Printed"

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        rounds = f"{len(self.history)} rounds of {self.algorithm}"
        return f"Result(x={self.x}, y={self.y}, {state} after {rounds})"
