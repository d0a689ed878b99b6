"""Label propagation on a nearest-neighbour graph of sentence embeddings (Zhu and Ghahramani 2002).

Labelled examples are clamped to their labels. Every other row mixes the edge's probabilities, its
neighbours' mean belief and a leave-one-out ridge regression, gets a class-prior correction, and
adds the evidence of its own reply. All of it is dense work on one device.
"""

from dataclasses import dataclass

import torch
from scipy.special import expit
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize, one_hot

_NEIGHBOURS, _AXES, _SWEEPS = 10, 256, 12
_WHITENING = 0.2  # damps the few axes along which all of a pool's rows vary most
_CELLS = 1 << 24  # cosines held at once
RIDGE = 2.0
_SHARPNESS, _LINE_SCALE = 1.15, 5.0
_FEW_LABELS = 8
_NOISE = 0.5  # the variance of the labels' log counts that a doubt of 1 would explain
_SINKHORN_STEPS = 30  # ample: the shares need only be roughly equal
_TINY = 1e-9


@dataclass(frozen=True)
class Mix:
    """The settings of label propagation. By default a row uses only the edge and its reply."""

    trust: float = 1.0  # in a reply, as a multiple of what the head found
    spread: float = 0.0  # the neighbours' say, against the edge's
    evenness: float = 0.0  # the strength of the class-prior correction
    line: float = 0.0  # the say of a linear fit to all other rows' beliefs


USUAL = Mix(trust=1.0, spread=float(expit(1.2)), evenness=1.0, line=float(expit(1.0)))
NO_PROPAGATION = Mix()


@dataclass(frozen=True)
class Known:
    """The labelled examples that are clamped, and the predictions of an edge fitted on those."""

    places: Tensor
    labels: Tensor
    own: Tensor  # the edge's probabilities for every row
    explained: float  # by its errors, of the unevenness in its answers to the pool


class Graph:
    """A symmetric 10-nearest-neighbour graph: `solved` labelled examples, and then the pool."""

    def __init__(self, vectors: Tensor, solved: int) -> None:
        self.solved, centred = solved, vectors - vectors.mean(dim=0)
        energy, axes = torch.linalg.eigh(centred.T @ centred)
        along, kept = centred @ axes[:, -_AXES:], energy[-_AXES:].clamp(min=_TINY)
        # A ridge regression of any targets t on the vectors is `basis @ basis.T @ t`.
        self.basis = along / (kept + RIDGE).sqrt()
        self._leverage = self.basis.square().sum(dim=1, keepdim=True)
        self._links = _links(normalize(along / (kept + energy.mean()) ** _WHITENING))

    def beliefs(self, known: Known, evidence: Tensor, mix: Mix) -> Tensor:
        """Every row's probabilities. `evidence` is what the replies say, in nats."""
        held = one_hot(known.labels, evidence.shape[1]).to(evidence)
        beliefs, line = known.own.index_copy(0, known.places, held), None
        for sweep in range(_SWEEPS if mix.spread else 1):
            if sweep % 3 == 1:  # it costs more than the rest, and moves less
                line = self.fitted(beliefs)
            beliefs = (self.prior(known, beliefs, line, mix) + mix.trust * evidence).softmax(dim=1)
            beliefs[known.places] = held
        return beliefs

    def prior(self, known: Known, beliefs: Tensor, line: Tensor | None, mix: Mix) -> Tensor:
        """The logits of each row, from all but its own reply."""
        near = torch.lerp(known.own, self.averaged(beliefs), mix.spread)
        share = mix.line * fewness(near.shape[1])
        logits = (near + _TINY).log() * (_SHARPNESS if mix.spread else 1) * (1 - 0.75 * share)
        logits = logits if line is None else logits + _LINE_SCALE * share * line
        shares = logits[self.solved :].softmax(dim=1).mean(dim=0)
        return logits - min(1.0, mix.evenness * known.explained) ** 2 * (shares + _TINY).log()

    def averaged(self, values: Tensor) -> Tensor:
        """Over each row's neighbours."""
        others, starts, weights = self._links
        return embedding_bag(others, values, starts, mode="sum", per_sample_weights=weights)

    def fitted(self, beliefs: Tensor) -> Tensor:
        """What a ridge regression on all other rows' beliefs gives for each row."""
        mean = beliefs.mean(dim=0)
        whole = self.basis @ (self.basis.T @ beliefs)
        return mean + (whole - self._leverage * (beliefs - mean)) / (1 - self._leverage)


def fewness(labels: int) -> float:
    """From 0 to 1. Few labels are broad: neighbours then tell less, and a line or a reply more."""
    return min(1, _FEW_LABELS / labels)


def _links(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Both ways, in the form of `embedding_bag`, whose sums come out alike on every run."""
    count, step = min(_NEIGHBOURS, len(points) - 1), max(1, _CELLS // len(points))
    found = []
    for start in range(0, len(points), step):
        similarity = points[start : start + step] @ points.T
        similarity.diagonal(start).fill_(-1)
        found.append(similarity.topk(count, dim=1))
    weights = torch.cat([each.values for each in found]).flatten().clamp(min=1e-3).cpu() ** 3
    theirs = torch.cat([each.indices for each in found]).flatten().cpu()
    ours = torch.arange(len(points)).repeat_interleave(count)
    ours, order = torch.cat([ours, theirs]).sort(stable=True)
    theirs = torch.cat([theirs, torch.arange(len(points)).repeat_interleave(count)])[order]
    weights = weights.repeat(2)[order]
    weights /= ours.bincount(weights)[ours]
    starts = torch.searchsorted(ours, torch.arange(len(points)))
    return theirs.to(points.device), starts.to(points.device), weights.to(points)


def balanced(probabilities: Tensor, pool_start: int) -> Tensor:
    """Rescale each label's column so that all labels have the same mean probability in the pool.

    `probabilities` has shape (rows, labels), and the pool is its rows from `pool_start` on. This
    is distribution alignment to a uniform prior, by Sinkhorn iterations.
    """
    for _ in range(_SINKHORN_STEPS):
        label_shares = probabilities[pool_start:].mean(dim=0)
        probabilities = normalize(probabilities / (label_shares + _TINY), p=1, dim=1)
    return probabilities


def explained(probabilities: Tensor) -> float:
    """How much of the unevenness in an edge's answers its errors could have made.

    It is James and Stein's shrinkage, so it is 0 for up to three labels. Solved rows cannot tell:
    people pick so many of each label, however uneven the pile is.
    """
    best, labels = probabilities.max(dim=1), probabilities.shape[1]
    counts = (best.indices.bincount(minlength=labels) + 0.5).log()
    noise = _NOISE * float(1 - best.values.mean()) * max(0, labels - 3) / (labels - 1)
    return noise / (float(counts.var()) + _TINY)
