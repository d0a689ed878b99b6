"""The sizes and the seed that the sampled checks run with."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch

from leap_core.errors import InputError
from leap_core.seeds import derive_seed

T = TypeVar("T")

LORA_SIZE = 16_384  # the numbers in the x of the book's language models
# Below 1,000 samples the mean of a fourth power is too far from normal for the false-alarm rate.
RANGES = {
    "n": (1, LORA_SIZE),
    "d": (1, 256),
    "batch": (1, 256),
    "samples": (1_000, 10_000_000),
    "seed": (0, 2**63 - 1),
}


@dataclass(frozen=True)
class Parameters:
    n: int = 8  # the dimension of x
    d: int = 4  # directions in an estimate
    batch: int = 4  # B
    samples: int = 20_000
    seed: int = 0
    _made: Any = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        for name, (low, high) in RANGES.items():
            value = getattr(self, name)
            if type(value) is not int or not low <= value <= high:
                raise InputError(
                    f"`{name}` must be a whole number from {low:,} to {high:,}, not {value!r}."
                )

    def draws(self, n: int) -> int:
        """`samples`, and beyond 1,000 dimensions fewer, so that the time stops growing."""
        return max(RANGES["samples"][0], self.samples * 1_000 // max(n, 1_000))

    def once(self, make: Callable[["Parameters"], T]) -> T:
        """`make(self)`, shared by the checks of this run."""
        if make not in self._made:
            self._made[make] = make(self)
        return self._made[make]

    def generator(self, *purpose: object) -> torch.Generator:
        return torch.Generator().manual_seed(derive_seed(self.seed, *purpose))
