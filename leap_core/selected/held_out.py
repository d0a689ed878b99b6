"""Judging a mix by the solved rows, held out in turn. No call is made for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from leap_core.selected.spreading import Graph, Known, Mix

_SCALES = [2 ** (step / 4) for step in range(-8, 7)]


@dataclass(frozen=True)
class HeldOut:
    graph: Graph
    evidence: Tensor
    folds: Sequence[tuple[Known, Tensor]]  # each with the places of the rows that it leaves out
    truths: Tensor  # of those rows, in turn
    importance: Tensor  # of each, so that the labels count as they do in the pile

    def beliefs(self, mix: Mix) -> Tensor:
        spread = self.graph.beliefs
        return torch.cat([spread(known, self.evidence, mix)[own] for known, own in self.folds])

    def scaled(self, beliefs: Tensor) -> tuple[Tensor, float]:
        """The loss, and the power of the beliefs that makes it least. Sharpness is no merit."""
        logits = (beliefs + 1e-9).log()
        losses = [cross_entropy(s * logits, self.truths, reduction="none") for s in _SCALES]
        least = (torch.stack(losses) @ self.importance).min(dim=0)
        return least.values, _SCALES[int(least.indices)]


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
