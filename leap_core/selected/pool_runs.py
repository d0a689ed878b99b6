"""The runs of a pool's model: one with all the labelled examples, and one for each fold of them.

Each starts from the edge's probabilities, as fitted on the examples that the run may see.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from leap_core.selected.folds import folds
from leap_core.selected.label_edge import LabelEdge, chunks
from leap_core.selected.label_scorer import Scorer
from leap_core.selected.propagation import TINY, ClassPrior, Graph, Propagation
from leap_core.selected.sizes import FOLDS, MOST_OUT_OF_FOLD
from leap_core.task import Row

# The nats for a unit of cosine similarity to a label's name, where there are no examples. Ten
# examples a label halve it. So few cannot fit this weight, and the edge leaves it near 0.
NAME_WEIGHT = 6.0
# This part of an even share is added to each corrected probability, which can be 0 by chance.
_FLOOR = 0.4


@dataclass
class Run:
    """The edge's classifiers, the propagation and its correction, for some of the examples."""

    scorer: Scorer
    training: list[Row]  # the examples whose labels it has
    held_out: list[int]  # the indices of those that it predicts
    propagation: Propagation
    errors: Tensor  # (rows, labels): what the correction adds to the propagation's probabilities

    def stages(self, rows: Tensor | slice | list[int]) -> list[Tensor]:
        """Some rows' logits by the correction, the propagation and the edge, in that order."""
        propagated = self.propagation.logits[rows]
        corrected = (propagated.softmax(dim=1) + self.errors[rows]).clamp(min=0)
        corrected += _FLOOR / corrected.shape[1]
        return [corrected.log(), propagated, (self.propagation.edge_probs[rows] + TINY).log()]


def start_runs(
    edge: LabelEdge,
    rows: Sequence[Row],
    vectors: Tensor,
    graph: Graph,
    seed: int,
    can_validate: bool,
) -> list[Run]:
    """Return the full run, and then those of the folds, if the examples `can_validate`.

    `rows` and `vectors` are the examples that `edge` is fitted on, and then the pool.
    """
    labels = edge.scorer.labels
    examples = rows[: len(labels)]
    pool = slice(len(labels), None)
    everything = range(len(examples))
    splits = [(list(everything), list[int]())]
    room = MOST_OUT_OF_FOLD if can_validate else 0
    for fold in folds(edge.task, examples, FOLDS, seed):
        if held_out := fold[:room]:
            splits.append((sorted(set(everything) - set(fold)), held_out))
            room -= len(held_out)
    training_rows = [[examples[index] for index in training] for training, _ in splits]
    scorers = [edge.scorer, *map(edge.fit_scorer, training_rows[1:])]

    edge_probs = _edge_probabilities(edge, scorers, rows, vectors)
    if _misses_labels(edge, can_validate):
        edge_probs = [_balanced(probs, pool) for probs in edge_probs]
        even = edge_probs[0].new_full([len(edge.names)], 1 / len(edge.names))
        class_prior = ClassPrior(even, strength=1.0)
    else:
        class_prior = _class_prior(edge_probs[0][pool], labels)

    runs = []
    for scorer, own_rows, probs, (training, held_out) in zip(
        scorers, training_rows, edge_probs, splits, strict=True
    ):
        clamped = labels.new_tensor(training)
        propagation = Propagation(graph, probs, clamped, scorer.labels, pool, class_prior)
        runs.append(Run(scorer, own_rows, held_out, propagation, torch.zeros_like(probs)))
    return runs


def _edge_probabilities(
    edge: LabelEdge, scorers: Sequence[Scorer], rows: Sequence[Row], vectors: Tensor
) -> list[Tensor]:
    """Each scorer's probabilities for all rows, with the class weights divided out."""
    weights = edge.weights.to(vectors)
    chunk_logits = []
    for part, part_vectors in zip(chunks(rows), chunks(vectors), strict=True):
        chunk_logits.append([scorer.scores(part, part_vectors) @ weights for scorer in scorers])
    # Some names are near every row, so only a row's difference from the mean row counts.
    to_names = (vectors - vectors.mean(dim=0)) @ edge.scorer.names.T
    examples_per_label = len(edge.scorer.labels) / len(edge.names)
    offsets = NAME_WEIGHT / (1 + examples_per_label / 10) * to_names
    offsets -= edge.class_weights.log()
    by_scorer = map(torch.cat, zip(*chunk_logits, strict=True))
    return [(logits + offsets).softmax(dim=1) for logits in by_scorer]


def _misses_labels(edge: LabelEdge, can_validate: bool) -> bool:
    """Whether the examples leave out labels in a way that biases the edge towards the rest.

    The edge knows a label without examples only by its name, and would hardly ever predict it.
    That is right for the few rare labels that a large sample misses, so those do not count.
    """
    covered = len(edge.scorer.labels.unique())
    label_count = len(edge.names)
    return 0 < covered < label_count and (not can_validate or covered <= label_count / 2)


def _class_prior(edge_probs: Tensor, example_labels: Tensor) -> ClassPrior:
    """Estimate how far the imbalance of the edge's answers to the pool is its own error.

    That part is corrected towards equal shares, by James and Stein's shrinkage of the labels' log
    counts. The examples cannot tell, since people pick so many of each label.
    """
    label_count = edge_probs.shape[1]
    best = edge_probs.max(dim=1)
    log_counts = (best.indices.bincount(minlength=label_count) + 0.5).log()
    error_variance = float(1 - best.values.mean()) / 2
    shrinkage = max(0, label_count - 3) / (label_count - 1) * error_variance
    error_share = min(1.0, shrinkage / (float(log_counts.var()) + TINY)) ** 2

    example_counts = example_labels.bincount(minlength=label_count).to(edge_probs) + 1
    shares = normalize(example_counts ** (1 - error_share), p=1, dim=0)
    return ClassPrior(shares, error_share)


def _balanced(probabilities: Tensor, pool: slice, steps: int = 30) -> Tensor:
    """Rescale each label's column until all have the same mean in the pool (Sinkhorn)."""
    for _ in range(steps):
        shares = probabilities[pool].mean(dim=0)
        probabilities = normalize(probabilities / (shares + TINY), p=1, dim=1)
    return probabilities
