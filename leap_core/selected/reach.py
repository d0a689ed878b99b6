"""How far from its solved rows an edge can still be trusted.

A softmax shares all its belief among the labels, however odd the row. The cosine to the nearest
solved row does tell, once it is set against how near the solved rows are to each other.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

_FEWEST_ROWS, _MOST_ROWS = 8, 1000
_DEVIATIONS = 2.5  # below the usual cosine, from which on a row is far
_WAY_TO_ANY = 0.6  # and it must be this much of the way to the cosine of any two solved rows
_STEEPNESS = 3.3  # a row at the usual cosine keeps 96% of its confidence
_ROUNDING = 1e-3


@dataclass(frozen=True)
class Reach:
    usual: float = 0.0  # the cosine from a solved row to its nearest
    far: float = -2.0  # by default, no row is

    @classmethod
    def of(cls, vectors: Tensor, names: Tensor) -> Self:
        """From the solved rows' vectors. A label's name counts as one more neighbour."""
        if len(vectors) < _FEWEST_ROWS:
            return cls()
        step = 1 + len(vectors) // _MOST_ROWS
        similarity = vectors[::step] @ torch.cat([vectors, names]).T
        between_any = float(similarity[:, : len(vectors)].mean())
        similarity[:, : len(vectors) : step].fill_diagonal_(-1)
        nearest = similarity.amax(dim=1)
        usual, spread = float(nearest.mean()), float(nearest.std())
        gap = max(_DEVIATIONS * spread, _WAY_TO_ANY * (usual - between_any), _ROUNDING)
        return cls(usual, usual - gap)

    def familiar(self, nearest: Tensor) -> Tensor:
        """From 0 to 1, and below a half for a row that is far."""
        return torch.sigmoid(_STEEPNESS * (nearest - self.far) / (self.usual - self.far))
