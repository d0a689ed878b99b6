"""The sizes and the seed that the sampled checks run with."""

from dataclasses import dataclass

import torch

from leap_core.errors import InputError
from leap_core.seeds import derive_seed

# Below 1,000 samples the mean of a fourth power is too far from normal for the false-alarm rate.
RANGES = {
    "n": (1, 1_000),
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

    def __post_init__(self) -> None:
        for name, (low, high) in RANGES.items():
            value = getattr(self, name)
            if type(value) is not int or not low <= value <= high:
                raise InputError(
                    f"`{name}` must be a whole number from {low:,} to {high:,}, not {value!r}."
                )

    def generator(self, *purpose: object) -> torch.Generator:
        return torch.Generator().manual_seed(derive_seed(self.seed, *purpose))
