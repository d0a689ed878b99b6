"""The posterior over the labels of an unlabelled pool, given the examples and the cloud's replies.

Label propagation and its correction give each row a distribution p that leaves its own reply out.
Bayes' rule with the reply model then gives its posterior. Both run once more for each fold of the
labelled examples, with that fold's labels hidden. Those out-of-fold predictions calibrate p, and
are what the reply model is fitted against.
"""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from leap_core.selected import softmax
from leap_core.selected.correction import Correction, regression_features
from leap_core.selected.edge import OUT_OF_DISTRIBUTION_WEIGHT
from leap_core.selected.label_edge import LabelEdge, chunks
from leap_core.selected.observations import Observation, row_key
from leap_core.selected.pool_runs import Run, start_runs
from leap_core.selected.propagation import Graph, Propagation
from leap_core.selected.reply_model import NO_REPLY, Replies, ReplyModel, is_cloud_tested
from leap_core.selected.sizes import MOST_OUT_OF_FOLD, MOST_TRIAL_ROWS_WITH_POOL
from leap_core.task import Row

SWEEPS = 3  # after each batch of replies; the beliefs carry over, and have settled by then
# p = softmax(w₀ · log corrected + w₁ · z + w₂ · log edge), which is temperature scaling (Guo et al.
# 2017) with a way back if a stage does not help. The prior takes about 40 examples to overrule.
_CALIBRATION = softmax.Prior(
    start=(0.8, 0.5, 0.0), floor=(0.0, softmax.MIN_MAIN_WEIGHT, 0.0), precision=8.0
)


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
        self._features = regression_features(self.graph.points, [row.text for row in self.rows])
        self.labels = edge.scorer.labels  # of the examples
        runs = start_runs(edge, self.rows, self.vectors, self.graph, seed, can_validate)
        self.full, *self.folds = runs
        self.held_out = self.labels.new_tensor([i for fold in self.folds for i in fold.held_out])

        checks = []
        for rows, vectors in zip(chunks(pool), chunks(pool_vectors), strict=True):
            checks += edge.check_distribution(edge.scorer, rows, vectors)
        self.familiarity = [familiarity for familiarity, _ in checks]
        self.is_ood = [is_ood for _, is_ood in checks]
        self._sharpness = self.vectors.new_ones(len(self.rows), 1)
        self._sharpness[self.pool][self.is_ood] = OUT_OF_DISTRIBUTION_WEIGHT

        self._weights = list(_CALIBRATION.start)
        self._first_logprobs = self.full.propagation.logits
        self.update({})
        self._first_logprobs = self.logprobs(slice(None))  # before any reply has had a say

    def update(self, observations: Mapping[str, Observation]) -> None:
        """Take these replies in: fit the reply model, propagate, correct and calibrate."""
        label_index = {label: index for index, label in enumerate(self.edge.task.labels)}
        has_reply = [key in observations for key in self.keys]
        answers = [observations[key].answer if key in observations else None for key in self.keys]
        self.has_reply = self.labels.new_tensor(has_reply, dtype=torch.bool)
        self.replies = self.labels.new_tensor([label_index.get(a, NO_REPLY) for a in answers])  # type: ignore[arg-type]

        self._weigh_examples()
        self._fit_reply_model()
        is_readable = self.replies[self.pool] != NO_REPLY
        self._replied = is_readable.nonzero()[:, 0] + len(self.examples)
        self._votes = one_hot(self.replies[self._replied], len(label_index))
        for run in (self.full, *self.folds):
            for _ in range(SWEEPS):
                run.propagation.sweep(self._add_evidence)
        self._correct()
        self._calibrate()
        self._fit_reply_model()

    def logprobs(self, rows: Tensor | slice | list[int], run: Run | None = None) -> Tensor:
        """log p for some rows, without their own replies. The default run is the full one."""
        stages = (run or self.full).stages(rows)
        logits = sum(weight * stage for weight, stage in zip(self._weights, stages, strict=True))
        return (self._sharpness[rows] * logits).log_softmax(dim=1)

    def posteriors(self, run: Run | None = None) -> Tensor:
        """P(y | row, its reply) for the pool, shape (pool, labels)."""
        logits = self.logprobs(self.pool, run)
        positions = self._replied - len(self.examples)
        logits[positions] += self._evidence(logits[positions])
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
        That label stands in for the true one. There are none if the examples' replies already tell
        a useful cloud from one that guesses.
        """
        tested = self.held_out[self.has_reply[self.held_out]]
        right = int((self.replies[tested] == self.labels[tested]).sum())
        if is_cloud_tested(right, len(tested) - right, len(self.edge.names)):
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
        # Only examples can calibrate p. Without them, its likeliest label is taken to be true.
        likeliest = one_hot(logprobs.argmax(dim=1), len(self.edge.names))
        presumed = logprobs.exp() if self.folds else likeliest
        right = presumed[torch.arange(len(rows)), self.replies[rows]]
        weights = logprobs.new_full(
            [len(rows)], min(1, MOST_TRIAL_ROWS_WITH_POOL / max(1, len(rows)))
        )
        # A guess that follows p would explain any agreement with p's own label, so p is hidden.
        return Replies.of(torch.zeros_like(logprobs), self.replies[rows], right, weights)

    def _weigh_examples(self) -> None:
        """People pick a few examples of each label, however uneven the pool is. Undo that."""
        truths = self.labels[self.held_out]
        label_counts = self.full.propagation.beliefs.sum(dim=0)  # in the examples and the pool
        weights = label_counts[truths] / truths.bincount()[truths]
        # They sum to their effective sample size (Kish 1965).
        self.importance = weights * weights.sum() / weights.square().sum()

    def _correct(self) -> None:
        """Predict each run's errors from its residuals on the examples and the replies."""
        examples = slice(len(self.examples))
        observed = torch.cat([torch.arange(len(self.examples)).to(self._replied), self._replied])
        reliability = self.vectors.new_full([len(observed)], self.reply_model.knows)
        reliability[examples] = 1
        correction = Correction(self._features, observed, reliability)
        for run in (self.full, *self.folds):
            logits = run.propagation.logits
            # A held-out example's belief is the propagation's own, so its label is not read.
            of_examples = run.propagation.beliefs[examples] - logits[examples].softmax(dim=1)
            # People pick examples by label, so they must not teach the labels' shares.
            of_examples -= of_examples.mean(dim=0)
            expected = self.reply_model.predictions(logits[self._replied].log_softmax(dim=1))
            run.errors = correction(torch.cat([of_examples, self._votes - expected]))

    def _calibrate(self) -> None:
        """Fit the weights of p on the held-out examples. Without any, the prior's stay."""
        if self.folds:
            features = torch.cat([torch.stack(f.stages(f.held_out), dim=2) for f in self.folds])
            cases = softmax.Cases.stacked(features, self.labels[self.held_out], self.importance)
            self._weights = softmax.fit(cases, _CALIBRATION).tolist()

    def _fit_reply_model(self) -> None:
        parts = [self.stand_in_replies()]
        if self.folds:
            rows = self.held_out
            by_fold = [self.logprobs(fold.held_out, fold) for fold in self.folds]
            right = self.replies[rows] == self.labels[rows]
            replies = Replies.of(torch.cat(by_fold), self.replies[rows], right, self.importance)
            parts.append(replies.take(self.has_reply[rows].cpu().numpy()))
        self.reply_model = ReplyModel.fit(Replies.joined(parts))

    def _evidence(self, logprobs: Tensor) -> Tensor:
        """The nats that each readable reply in the pool adds, given its row's `logprobs`."""
        return self._votes * self.reply_model.evidence(logprobs)

    def _add_evidence(self, propagation: Propagation) -> Tensor:
        """The logits z plus the evidence of the replies."""
        logits = propagation.logits.clone()
        logits[self._replied] += self._evidence(logits[self._replied].log_softmax(dim=1))
        return logits
