"""Cross-validation of label propagation on the labelled examples, and temperature scaling.

Each fold's examples are treated as unlabelled nodes of the graph. No call is made.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from leap_core.selected.spreading import Graph, Known, Mix

# The inverse temperatures that are tried: from 1/4 to 2.8, four to each doubling.
_SCALES = [2 ** (step / 4) for step in range(-8, 7)]
_TINY = 1e-9  # keeps the logarithm of a probability of 0 finite


@dataclass(frozen=True)
class HeldOut:
    """All that is needed to predict each labelled example as if its label were unknown."""

    graph: Graph
    evidence: Tensor  # (rows of the graph, labels): what the replies say, in nats
    # For each fold: the labels and the edge without it, and its examples' indices in the graph.
    folds: Sequence[tuple[Known, Tensor]]
    truths: Tensor  # (examples,): the true labels, fold after fold
    importance: Tensor  # (examples,): weights that match their label shares to the pool's

    @property
    def indices(self) -> list[int]:
        """The examples' indices in the graph, in the order of `truths`."""
        return torch.cat([indices for _, indices in self.folds]).tolist()

    def beliefs(self, mix: Mix) -> Tensor:
        """Propagate labels with the settings `mix`. Return probabilities, (examples, labels)."""
        by_fold = []
        for known, indices in self.folds:
            all_beliefs = self.graph.beliefs(known, self.evidence, mix)
            by_fold.append(all_beliefs[indices])
        return torch.cat(by_fold)

    def best_scale(self, beliefs: Tensor) -> float:
        """Return the inverse temperature for `beliefs`, of shape (examples, labels).

        This is temperature scaling (Guo et al. 2017), by grid search on the weighted log loss.
        """
        logits = (beliefs + _TINY).log()
        losses = [cross_entropy(scale * logits, self.truths, reduction="none") for scale in _SCALES]
        total_losses = torch.stack(losses) @ self.importance
        return _SCALES[int(total_losses.argmin())]


def top_label_scale(logits: Tensor, truths: Tensor) -> float:
    """Return the inverse temperature that minimises the Brier score of the top label's confidence.

    `logits` has shape (examples, labels). On a few dozen replies the log loss would be ruled by
    the cloud's two or three confident errors, and would flatten every confidence.
    """
    is_right = (logits.argmax(dim=1) == truths).to(logits)

    def brier_score(scale: float) -> float:
        confidences = (scale * logits).softmax(dim=1).amax(dim=1)
        return float((confidences - is_right).square().mean())

    return min(_SCALES, key=brier_score)
