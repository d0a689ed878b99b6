"""Label propagation on a nearest-neighbour graph of sentence vectors (Zhu and Ghahramani 2002).

Each row has a *belief*, a distribution over the labels. A labelled example's is clamped to its
label. A sweep gives every other row the logits

    z = a · log(s · edge + (1 − s) · neighbours) + c · log ridge + offsets

from the edge's probabilities, its neighbours' mean belief, a ridge regression on all other rows'
beliefs, and a class-prior correction. Its new belief is softmax(z + the evidence of its reply).
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize, one_hot

NEIGHBOURS = 10  # the usual number; 5 and 20 score the same
EDGE_SHARE = 0.25  # s: enough to anchor a cluster that the cloud gets wrong throughout
# a + c is just above 1, so that clusters settle on a label. At 1.4 the commonest label takes over a
# pool that the encoder separates badly.
TOTAL_WEIGHT = 1.15
# c is this over 10 + the number of labels. A few broad labels are better told apart by a plane, and
# many narrow ones by their neighbours.
RIDGE_WEIGHT = 5.0
_RIDGE_PENALTY = 2.0  # for unit vectors; 0.7 and 5 score the same
_AXES = 256  # principal axes that are kept, which bounds the time to find the neighbours
_WHITENING = 0.2  # damps the few axes along which all rows vary most; worth half a point
_CELLS = 1 << 24  # cosine similarities in memory at once
TINY = 1e-9  # keeps a logarithm or a quotient finite


class Graph:
    """The symmetric nearest-neighbour graph of some rows, and a ridge regression on the same.

    Attributes:
        points: the rows' centred vectors on their principal axes, of which the last vary most.
    """

    def __init__(self, vectors: Tensor) -> None:
        centred = vectors - vectors.mean(dim=0)
        variances, axes = torch.linalg.eigh(centred.T @ centred)
        self.points = points = centred @ axes[:, -_AXES:]
        variances = variances[-_AXES:].clamp(min=0)
        # The ridge regression of any targets t on the points predicts `basis @ basis.T @ t`.
        self._basis = points / (variances + _RIDGE_PENALTY).sqrt()
        self._leverage = self._basis.square().sum(dim=1, keepdim=True)
        damping = (variances + variances.mean() + TINY) ** _WHITENING
        self._edges = _nearest_neighbours(normalize(points / damping))

    def neighbour_mean(self, values: Tensor) -> Tensor:
        """Average `values`, of shape (rows, columns), over each row's neighbours."""
        neighbours, starts, weights = self._edges
        return embedding_bag(neighbours, values, starts, mode="sum", per_sample_weights=weights)

    def ridge_fit(self, values: Tensor) -> Tensor:
        """Predict each row's `values` from all the other rows', by the leave-one-out formula."""
        mean = values.mean(dim=0)
        fitted = self._basis @ (self._basis.T @ values)
        return mean + (fitted - self._leverage * (values - mean)) / (1 - self._leverage)


@dataclass(frozen=True)
class ClassPrior:
    """The label shares that the pool is expected to have, and how firmly, from 0 to 1."""

    shares: Tensor  # (labels,)
    strength: float


class Propagation:
    """The beliefs of a graph's rows: first the labelled examples, and then the pool.

    Attributes:
        logits: z, of shape (rows, labels). A row's own reply is not in it.
    """

    def __init__(
        self,
        graph: Graph,
        edge_probs: Tensor,
        clamped: Tensor,
        labels: Tensor,
        pool: slice,
        class_prior: ClassPrior,
    ) -> None:
        """The rows at the indices `clamped` have these `labels`. Other examples are held out."""
        self.graph = graph
        self.edge_probs = edge_probs
        self._clamped = clamped
        self._clamped_beliefs = one_hot(labels, edge_probs.shape[1]).to(edge_probs)
        self._pool = pool
        self._class_prior = class_prior
        self._offsets = torch.zeros_like(class_prior.shares)
        self.logits = (edge_probs + TINY).log()
        self.beliefs = edge_probs.index_copy(0, clamped, self._clamped_beliefs)

    def sweep(self, add_evidence: Callable[["Propagation"], Tensor]) -> None:
        """Update every belief once. `add_evidence` returns the new logits plus the replies'."""
        label_count = self.beliefs.shape[1]
        local = torch.lerp(self.graph.neighbour_mean(self.beliefs), self.edge_probs, EDGE_SHARE)
        # A regression can predict less than 0. The floor is a tenth of an even share.
        ridge = self.graph.ridge_fit(self.beliefs).clamp(min=0) + 0.1 / label_count
        ridge_weight = RIDGE_WEIGHT / (10 + label_count)
        graph_weight = TOTAL_WEIGHT - ridge_weight
        self.logits = graph_weight * (local + TINY).log() + ridge_weight * ridge.log()
        self.logits += self._offsets
        self._correct_class_prior()
        self.beliefs = add_evidence(self).softmax(dim=1)
        self.beliefs[self._clamped] = self._clamped_beliefs

    def _correct_class_prior(self) -> None:
        """Take one step of Sinkhorn's algorithm with a soft constraint (Chizat et al. 2018).

        Self-training otherwise feeds the labels that are already predicted too often.
        """
        prior = self._class_prior
        shares = self.logits[self._pool].softmax(dim=1).mean(dim=0)
        self._offsets = prior.strength * (self._offsets + (prior.shares / (shares + TINY)).log())


def _nearest_neighbours(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Link each point with its nearest ones, in both directions.

    Returns the arguments of `embedding_bag`, whose sums, unlike a sparse product's, are the same
    on every run: all neighbours, where each point's begin, and weights that sum to 1 for a point.
    """
    count = min(NEIGHBOURS, len(points) - 1)
    block_rows = max(1, _CELLS // len(points))
    blocks = []
    for start in range(0, len(points), block_rows):
        similarity = points[start : start + block_rows] @ points.T
        similarity.diagonal(start).fill_(-1)  # a point is not its own neighbour
        blocks.append(similarity.topk(count, dim=1))
    similarities = torch.cat([block.values for block in blocks]).flatten().cpu()
    nearest = torch.cat([block.indices for block in blocks]).flatten().cpu()
    origins = torch.arange(len(points)).repeat_interleave(count)

    sources, order = torch.cat([origins, nearest]).sort(stable=True)
    targets = torch.cat([nearest, origins])[order]
    weights = similarities.pow(3).clamp(min=TINY).repeat(2)[order]  # as Iscen et al. 2019
    weights /= sources.bincount(weights)[sources]
    starts = torch.searchsorted(sources, torch.arange(len(points)))
    return targets.to(points.device), starts.to(points.device), weights.to(points)
