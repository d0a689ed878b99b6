"""In random units, far from the origin and in both precisions, `zocp` is right or says so."""

import random
import warnings
from dataclasses import dataclass, fields, replace

import pytest
import torch
from torch import Tensor

from leap_core import LeapError, zocp
from leap_core.seeds import derive_seed
from leap_paper.chapters.zocp.families import Family, family

ROUNDS = 120
RIGHT = {"float64": 1e-4, "float32": 5e-3}  # the largest relative error of a right x


@dataclass(frozen=True)
class Rescaled:
    """The user's x is `x_unit` · (the family's x + `shift`), and so is y with its own unit."""

    base: Family
    x_unit: float
    y_unit: float
    upper_unit: float
    lower_unit: float
    shift: float

    def upper(self, x: Tensor, y: Tensor) -> Tensor:
        return self.upper_unit * self.base.upper(*self._plain(x, y))

    def lower(self, x: Tensor, y: Tensor) -> Tensor:
        return self.lower_unit * (1 + self.base.lower(*self._plain(x, y)))

    def _plain(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return x / self.x_unit - self.shift, y / self.y_unit - self.shift


def trial(seed, precision):
    """`zocp` from zero, with four units from 1e-6 to 1e6 and a shift of up to 1e4."""
    draw, dtype = random.Random(derive_seed(seed, "rescaled")), getattr(torch, precision)
    base = family(draw.choice(["Q", "FLAT", "NL"]), draw.choice([1, 2]))
    units = [10 ** draw.uniform(-6, 6) for _ in range(4)]
    shift = draw.choice([0, 1, -1]) * 10 ** draw.uniform(0, 4)
    tensors = [f.name for f in fields(base) if f.type is Tensor]
    rounded = replace(base, **{name: getattr(base, name).to(dtype) for name in tensors})
    problem, zero = Rescaled(rounded, *[*units, shift]), torch.zeros(len(base.a), dtype=dtype)
    best = problem.x_unit * (base.solution() + shift)
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            result = zocp(problem.upper, problem.lower, zero, zero, seed, rounds=ROUNDS)
    except LeapError:
        return {"error": None, "right": False, "converged": False}
    error = float((result.x - best).norm() / best.norm())
    return {
        "error": float(f"{error:.3g}"),
        "right": error <= RIGHT[precision],
        "converged": result.converged,
    }


@pytest.mark.parametrize("precision", RIGHT)
def test_rescaled_and_shifted_runs_are_right_or_say_so(precision):
    trials = [trial(seed, precision) for seed in range(10)]
    assert [each for each in trials if each["converged"] and not each["right"]] == []
    assert sum(each["right"] and each["converged"] for each in trials) >= 9
