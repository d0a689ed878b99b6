"""Out-of-distribution detection by the similarity to the nearest labelled example.

A softmax gives all its probability to the known labels, however odd the row. The cosine similarity
to the nearest training row does reveal such a row (as in Sun et al. 2022, with k = 1), once it is
compared with how near the training rows are to each other.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

_MIN_ROWS = 8  # fewer give no usable spread, so that no row is flagged
_SAMPLED_ROWS = 1000  # at most, for the statistics
# The threshold lies below the typical similarity by the largest of three gaps:
_STANDARD_DEVIATIONS = 2.5  # of the training rows' similarities to their nearest neighbours
_SHARE_OF_GAP_TO_RANDOM_PAIR = 0.6  # for near-duplicate rows, whose deviation is tiny
_MIN_GAP = 1e-3  # for identical vectors, which differ by rounding alone
# Of the sigmoid. The score multiplies the confidence, so a typical row's must be close to 1.
STEEPNESS = 5.0
UNSTATED_STEEPNESS = 3.3  # of a stored edge that names none


@dataclass(frozen=True)
class OutOfDistributionDetector:
    """Both fields are cosine similarities from a row to its nearest neighbour in training."""

    typical: float = 0.0  # the mean over the training rows themselves
    threshold: float = -2.0  # a row below it is out of distribution; by default none can be

    @classmethod
    def fit(cls, vectors: Tensor, name_vectors: Tensor) -> Self:
        """Fit on the unit vectors of the training rows, of shape (rows, width).

        Those of the labels' names, of shape (labels, width), count as further neighbours.
        """
        rows = len(vectors)
        if rows < _MIN_ROWS:
            return cls()
        stride = 1 + rows // _SAMPLED_ROWS
        similarity = vectors[::stride] @ torch.cat([vectors, name_vectors]).T
        random_pair = float(similarity[:, :rows].mean())
        similarity[:, :rows:stride].fill_diagonal_(-1)  # a row is not its own neighbour
        nearest = similarity.amax(dim=1)
        typical = float(nearest.mean())
        gap = max(
            _STANDARD_DEVIATIONS * float(nearest.std()),
            _SHARE_OF_GAP_TO_RANDOM_PAIR * (typical - random_pair),
            _MIN_GAP,
        )
        return cls(typical, typical - gap)

    def familiarity(self, nearest: Tensor, steepness: float) -> Tensor:
        """Map nearest-neighbour similarities to scores from 0 to 1. The threshold scores 0.5."""
        gap = self.typical - self.threshold
        return torch.sigmoid(steepness * (nearest - self.threshold) / gap)
