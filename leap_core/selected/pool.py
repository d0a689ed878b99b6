"""The posterior over the labels of an unlabelled pool, given the examples and the cloud's replies.

Label propagation gives each row a distribution p that leaves its own reply out. Bayes' rule with
the reply model then gives its posterior. The same propagation runs once more for each fold of the
labelled examples, with that fold's labels hidden. Those out-of-fold predictions calibrate p, and
are what the reply model is fitted against.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from leap_core.selected import softmax
from leap_core.selected.edge import OUT_OF_DISTRIBUTION_WEIGHT
from leap_core.selected.folds import folds
from leap_core.selected.label_edge import LabelEdge, chunks
from leap_core.selected.label_scorer import Scorer
from leap_core.selected.observations import Observation, row_key
from leap_core.selected.propagation import TINY, ClassPrior, Graph, Propagation
from leap_core.selected.reply_model import NO_REPLY, Replies, ReplyModel
from leap_core.selected.sizes import (
    FOLDS,
    MOST_OUT_OF_FOLD,
    MOST_TRIAL_ROWS_WITH_POOL,
    SMALLEST_BATCH,
)
from leap_core.task import Row

SWEEPS = 3  # after each batch of replies; the beliefs carry over, and have settled by then
# p = softmax(w₀ · z + w₁ · log edge), which is temperature scaling (Guo et al. 2017) with a way
# back to the edge if propagation does not help. The prior takes about 40 examples to overrule.
_CALIBRATION = softmax.Prior(start=(1.2, 0.0), floor=(softmax.MIN_MAIN_WEIGHT, 0.0), precision=8.0)
# The least strength of the class-prior correction, which keeps the commonest label from growing.
LEAST_CORRECTION = 0.2
# The nats for a unit of cosine similarity to a label's name, where there are no examples. Ten
# examples a label halve it. So few cannot fit this weight, and the edge leaves it near 0.
NAME_WEIGHT = 6.0


@dataclass(frozen=True)
class Fold:
    """The edge's classifiers and the propagation, both without the labels of some examples."""

    scorer: Scorer
    training: list[Row]  # the examples whose labels it has
    held_out: list[int]  # the indices of those that it predicts
    propagation: Propagation


class PoolModel:
    """The beliefs about a pool. Call `update` with all observations whenever there are new ones.

    Tensors over `rows` have the labelled examples first, and then the pool.

    Attributes:
        full: the run with all the labels.
        folds: the runs of cross-validation. There are none if the examples are too few.
        held_out: the indices of the examples that the folds predict, fold after fold.
        importance: weights for those, which match their label shares to those of all rows.
        familiarity, is_ood: the out-of-distribution score and flag of each row of the pool.
    """

    def __init__(
        self,
        edge: LabelEdge,
        examples: Sequence[Row],
        pool: Sequence[Row],
        pool_vectors: Tensor,
        seed: int,
        can_validate: bool,
    ) -> None:
        """`edge` is already fitted on the examples. `pool_vectors` has shape (pool, width)."""
        self.edge = edge
        self.examples = examples
        self.rows = [*examples, *pool]
        self.pool = slice(len(examples), None)
        self.vectors = torch.cat([edge.library.vectors, pool_vectors])
        self.keys = [row_key(row) for row in self.rows]
        self.graph = Graph(self.vectors)
        self.labels = edge.scorer.labels  # of the examples
        self.full, *self.folds = self._start_runs(seed, can_validate)
        self.held_out = self.labels.new_tensor([i for fold in self.folds for i in fold.held_out])

        checks = []
        for rows, vectors in zip(chunks(pool), chunks(pool_vectors), strict=True):
            checks += edge.check_distribution(edge.scorer, rows, vectors)
        self.familiarity = [familiarity for familiarity, _ in checks]
        self.is_ood = [is_ood for _, is_ood in checks]
        self._sharpness = self.vectors.new_ones(len(self.rows), 1)
        self._sharpness[self.pool][self.is_ood] = OUT_OF_DISTRIBUTION_WEIGHT

        self._weights = list(_CALIBRATION.start)
        self._replied = self.labels.new_zeros(0)  # the pool's rows that have a readable reply
        self._first_logprobs = self.full.propagation.logits
        self.update({})
        self._first_logprobs = self.logprobs(slice(None))  # before any reply has had a say

    def update(self, observations: Mapping[str, Observation]) -> None:
        """Take these replies in: fit the reply model, propagate, and calibrate again."""
        label_index = {label: index for index, label in enumerate(self.edge.task.labels)}
        has_reply = [key in observations for key in self.keys]
        answers = [observations[key].answer if key in observations else None for key in self.keys]
        self.has_reply = self.labels.new_tensor(has_reply, dtype=torch.bool)
        self.replies = self.labels.new_tensor([label_index.get(a, NO_REPLY) for a in answers])  # type: ignore[arg-type]

        self._weigh_examples()
        self._fit_reply_model()
        is_readable = self.replies[self.pool] != NO_REPLY
        self._replied = is_readable.nonzero()[:, 0] + len(self.examples)
        for run in (self.full, *self.folds):
            for _ in range(SWEEPS):
                run.propagation.sweep(self._add_evidence)
        self._calibrate()
        self._fit_reply_model()

    def logprobs(self, rows: Tensor | slice, propagation: Propagation | None = None) -> Tensor:
        """log p for some rows, without their own replies. The default run is the full one."""
        propagation = propagation or self.full.propagation
        propagated_weight, edge_weight = self._weights
        logits = propagated_weight * propagation.logits[rows]
        logits += edge_weight * (propagation.edge_probs[rows] + TINY).log()
        return (self._sharpness[rows] * logits).log_softmax(dim=1)

    def posteriors(self, run: Fold | None = None) -> Tensor:
        """P(y | row, its reply) for the pool, shape (pool, labels)."""
        propagation = (run or self.full).propagation
        logits = self.logprobs(self.pool, propagation)
        rows = self._replied
        logits[rows - len(self.examples), self.replies[rows]] += self._evidence(propagation)
        return logits.softmax(dim=1)

    def call_values(self) -> Tensor:
        """The value of a call for each row of the pool. It is 0 for one that has been asked."""
        values = self.reply_model.call_values(self.logprobs(self.pool), self.edge.class_weights)
        return values.masked_fill(self.has_reply[self.pool], 0)

    def label_values(self) -> Tensor:
        """How much a person's label is worth for each row: its doubt times its neighbours'."""
        doubt = self.vectors.new_zeros(len(self.rows), 1)
        doubt[self.pool, 0] = 1 - self.posteriors().amax(dim=1)
        return (doubt * self.graph.neighbour_mean(doubt))[self.pool, 0]

    def stand_ins(self) -> Tensor:
        """The rows of the pool that can test the cloud where labelled examples cannot.

        For each label they are the quarter of the rows that were surest of it before any reply.
        That label stands in for the true one, which can only underrate the cloud. There are none
        if enough examples have replies.
        """
        if self.has_reply[self.held_out].sum() >= SMALLEST_BATCH:
            return self.labels.new_zeros(0)
        best = self._first_logprobs[self.pool].max(dim=1)
        order = best.values.argsort(descending=True, stable=True)
        by_label = [order[best.indices[order] == label] for label in best.indices.unique()]
        surest = [rows[: math.ceil(len(rows) / 4)] for rows in by_label]
        return torch.cat(surest) + len(self.examples)

    def stand_in_replies(self) -> Replies:
        """Their replies as data for the reply model. They count no more than examples' do."""
        rows = self.stand_ins()
        rows = rows[self.has_reply[rows]]
        rows = rows[:: 1 + len(rows) // MOST_OUT_OF_FOLD]
        logprobs = self._first_logprobs[rows]
        right = self.replies[rows] == logprobs.argmax(dim=1)
        weights = logprobs.new_full(
            [len(rows)], min(1, MOST_TRIAL_ROWS_WITH_POOL / max(1, len(rows)))
        )
        # A guess that follows p would explain any agreement with p's own label, so p is hidden.
        return Replies.of(torch.zeros_like(logprobs), self.replies[rows], right, weights)

    def _start_runs(self, seed: int, can_validate: bool) -> list[Fold]:
        """Fit the edge's classifiers for each fold, and start the full run and the folds'."""
        examples = self.examples
        everything = range(len(examples))
        splits = [(list(everything), list[int]())]
        room = MOST_OUT_OF_FOLD if can_validate else 0
        for fold in folds(self.edge.task, examples, FOLDS, seed):
            if held_out := fold[:room]:
                splits.append((sorted(set(everything) - set(fold)), held_out))
                room -= len(held_out)
        training_rows = [[examples[index] for index in training] for training, _ in splits]
        scorers = [self.edge.scorer, *map(self.edge.fit_scorer, training_rows[1:])]

        edge_probs = self._edge_probabilities(scorers)
        if self._misses_labels(can_validate):
            edge_probs = [_balanced(probs, self.pool) for probs in edge_probs]
            even = edge_probs[0].new_full([len(self.edge.names)], 1 / len(self.edge.names))
            class_prior = ClassPrior(even, strength=1.0)
        else:
            class_prior = _class_prior(edge_probs[0][self.pool], self.labels)

        runs = []
        for scorer, rows, probs, (training, held_out) in zip(
            scorers, training_rows, edge_probs, splits, strict=True
        ):
            clamped = self.labels.new_tensor(training)
            propagation = Propagation(
                self.graph, probs, clamped, scorer.labels, self.pool, class_prior
            )
            runs.append(Fold(scorer, rows, held_out, propagation))
        return runs

    def _edge_probabilities(self, scorers: Sequence[Scorer]) -> list[Tensor]:
        """Each scorer's probabilities for all rows, with the class weights divided out."""
        weights = self.edge.weights.to(self.vectors)
        chunk_logits = []
        for rows, vectors in zip(chunks(self.rows), chunks(self.vectors), strict=True):
            chunk_logits.append([scorer.scores(rows, vectors) @ weights for scorer in scorers])
        # Some names are near every row, so only a row's difference from the mean row counts.
        to_names = (self.vectors - self.vectors.mean(dim=0)) @ self.edge.scorer.names.T
        examples_per_label = len(self.examples) / len(self.edge.names)
        offsets = NAME_WEIGHT / (1 + examples_per_label / 10) * to_names
        offsets -= self.edge.class_weights.log()
        by_scorer = map(torch.cat, zip(*chunk_logits, strict=True))
        return [(logits + offsets).softmax(dim=1) for logits in by_scorer]

    def _misses_labels(self, can_validate: bool) -> bool:
        """Whether the examples leave out labels in a way that biases the edge towards the rest.

        The edge knows a label without examples only by its name, and would hardly ever predict it.
        That is right for the few rare labels that a large sample misses, so those do not count.
        """
        covered = len(self.labels.unique())
        label_count = len(self.edge.names)
        return 0 < covered < label_count and (not can_validate or covered <= label_count / 2)

    def _weigh_examples(self) -> None:
        """People pick a few examples of each label, however uneven the pool is. Undo that."""
        truths = self.labels[self.held_out]
        label_counts = self.full.propagation.beliefs.sum(dim=0)  # in the examples and the pool
        weights = label_counts[truths] / truths.bincount()[truths]
        # They sum to their effective sample size (Kish 1965).
        self.importance = weights * weights.sum() / weights.square().sum()

    def _calibrate(self) -> None:
        """Fit the two weights of p on the held-out examples. Without any, the prior's stay."""
        if self.folds:
            features = torch.cat([_features(f.propagation, f.held_out) for f in self.folds])
            cases = softmax.Cases.stacked(features, self.labels[self.held_out], self.importance)
            self._weights = softmax.fit(cases, _CALIBRATION).tolist()

    def _fit_reply_model(self) -> None:
        parts = [self.stand_in_replies()]
        if self.folds:
            rows = self.held_out
            by_fold = [
                self.logprobs(rows.new_tensor(f.held_out), f.propagation) for f in self.folds
            ]
            right = self.replies[rows] == self.labels[rows]
            replies = Replies.of(torch.cat(by_fold), self.replies[rows], right, self.importance)
            parts.append(replies.take(self.has_reply[rows].cpu().numpy()))
        self.reply_model = ReplyModel.fit(Replies.joined(parts))

    def _evidence(self, propagation: Propagation) -> Tensor:
        """The nats that each readable reply in the pool adds to the label that it names."""
        evidence = self.reply_model.evidence(self.logprobs(self._replied, propagation))
        return evidence.gather(1, self.replies[self._replied, None])[:, 0]

    def _add_evidence(self, propagation: Propagation) -> Tensor:
        """The logits z plus the replies' evidence, which is first brought to z's temperature."""
        logits = propagation.logits.clone()
        evidence = self._evidence(propagation) / max(1.0, sum(self._weights))
        logits[self._replied, self.replies[self._replied]] += evidence
        return logits


def _features(propagation: Propagation, rows: list[int]) -> Tensor:
    """z and the edge's log-probabilities for some rows, with shape (rows, labels, 2)."""
    edge_logprobs = (propagation.edge_probs[rows] + TINY).log()
    return torch.stack([propagation.logits[rows], edge_logprobs], dim=2)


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
    return ClassPrior(shares, LEAST_CORRECTION + (1 - LEAST_CORRECTION) * error_share)


def _balanced(probabilities: Tensor, pool: slice, steps: int = 30) -> Tensor:
    """Rescale each label's column until all have the same mean in the pool (Sinkhorn)."""
    for _ in range(steps):
        shares = probabilities[pool].mean(dim=0)
        probabilities = normalize(probabilities / (shares + TINY), p=1, dim=1)
    return probabilities
