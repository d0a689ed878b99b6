"""Active learning and pseudo-labelling on an unlabelled pool, with the cloud as the annotator.

The rows with the smallest margin are sent in batches. Label propagation (spreading.py) turns the
replies into a label distribution, the *belief*, for every row. The beliefs answer the pool, and are
the soft pseudo-labels into which the edge is distilled. Only the labelled examples validate a
choice, out of fold, and only they are ever shown to the cloud as examples.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, one_hot

from leap_core.intervals import is_clear
from leap_core.sandwich import LabelledTrace, Opinion, Sandwich, Trace
from leap_core.selected import sizes
from leap_core.selected.edge import choose_answers
from leap_core.selected.fit import least_useful_accuracy
from leap_core.selected.folds import folds
from leap_core.selected.head import evidence_of, fitting
from leap_core.selected.held_out import HeldOut, top_label_scale
from leap_core.selected.label_edge import LabelEdge, chunks
from leap_core.selected.label_scorer import REGRESSION_C, Scorer
from leap_core.selected.spreading import (
    NO_PROPAGATION,
    USUAL,
    Graph,
    Known,
    balanced,
    explained,
    fewness,
)
from leap_core.selected.trials import Trial
from leap_core.task import Row

METHOD_VERSION = 2  # raise it with any change that would alter what is taught
_MOST_TAUGHT, _TAUGHT_A_LABEL = 6000, 30  # rows of the pool that the edge is fitted on
_STEPS, _SAMPLED = 60, 500
# A strong cloud errs alike on similar rows. At their full worth its replies would turn a whole
# cluster that the examples had placed rightly.
_MOST_NATS = 1.5
_LEAST_CHANGE = 0.15  # by which a reply must raise the chance of the answer given, on average


class Teacher:
    """Holds the pool, the cloud's replies and the beliefs, and distils them into the edge.

    The steps are `ask` (active learning), `choose` (whether to propagate labels), `teach`
    (distillation), `calibrate` and `answers`. `solved` are the labelled examples, and `pile` is the
    unlabelled pool.
    """

    def __init__(
        self,
        edge: LabelEdge,
        solved: Sequence[Row],
        pile: Sequence[Row],
        vectors: Tensor,
        balances_labels: bool = False,
    ) -> None:
        """The edge is already fitted. The pool's rows are distinct, and have `vectors`.

        With `balances_labels` the class-prior correction is at full strength, towards equal shares.
        That is for examples that leave out many labels.
        """
        self.edge, self.solved, self.pile, self._untaught = edge, solved, pile, edge.scorer
        self._rows, self._weights = [*solved, *pile], edge.weights
        self._vectors = torch.cat([edge.library.vectors, vectors])
        self._balances_labels = balances_labels
        self._places = {id(row): place for place, row in enumerate(solved)}
        self._knowns: dict[tuple[int, ...], Known] = {}
        self.graph, self.known = Graph(self._vectors, len(solved)), self._known(edge.scorer, solved)
        self.evidence, self.mix, self.scale = torch.zeros_like(self.known.own), USUAL, 1.0
        self.sent_scale = 1.0  # as `scale`, the inverse temperature, for rows that were sent
        self.asked: dict[int, Trace] = {}  # by their place in the pool
        self.out_of_budget = False
        self.reached = [
            each
            for rows, own in zip(chunks(pile), chunks(vectors), strict=True)
            for each in edge.check_distribution(edge.scorer, rows, own)
        ]

    def beliefs(self) -> Tensor:
        """Of the pool's rows."""
        return self.graph.beliefs(self.known, self.evidence, self.mix)[len(self.solved) :]

    def agrees(self, sandwich: Sandwich) -> bool:
        """Whether the cloud beats a guess where the edge is surest. It needs no example."""
        beliefs = self.beliefs()
        surest = self._doubtful(beliefs)[::-1][: max(sizes.FIRST_LOOK, len(self.pile) // 4)]
        places = surest[:: 1 + (len(surest) - 1) // sizes.FIRST_LOOK]
        heard = self._heard(sandwich, places[: _affordable(sandwich)], beliefs)
        agreement = fmean(trace.read == trace.opinion.answer for trace in heard)
        if agreement > least_useful_accuracy(self.edge.task, heard):
            return True
        self.evidence.zero_()
        return False

    def ask(self, sandwich: Sandwich) -> None:
        """In batches, until the replies no longer change its mind or the budget ends."""
        least, most = sizes.SMALLEST_BATCH, sizes.LARGEST_BATCH
        batch, gains, beliefs = min(max(len(self.pile) // 40, least), most), [], self.beliefs()
        while places := self._doubtful(beliefs)[:batch]:
            if not (places := places[: _affordable(sandwich)]):
                self.out_of_budget = True
                return
            before = beliefs[places].argmax(dim=1, keepdim=True)
            self._heard(sandwich, places, beliefs)
            after = (beliefs := self.beliefs())[places]
            gains += (after.amax(dim=1) - after.gather(1, before)[:, 0]).tolist()
            if len(gains) >= 2 * batch and fmean(gains[-2 * batch :]) < _LEAST_CHANGE:
                return

    def held_out(self, seed: int) -> HeldOut:
        """In the edge's own folds."""
        solved, parts, room = self.solved, [], sizes.MOST_OUT_OF_FOLD
        for fold in folds(self.edge.task, solved, sizes.FOLDS, seed):
            rest = [solved[i] for i in sorted(set(range(len(solved))) - set(fold))]
            if own := fold[:room]:
                known = self._known(self.edge.fit_scorer(rest), rest)
                parts.append((known, known.places.new_tensor(own)))
                room -= len(own)
        truths = self.known.labels[torch.cat([own for _, own in parts])]
        in_pile = self.beliefs().argmax(dim=1).bincount(minlength=self.evidence.shape[1]) + 1
        importance = (in_pile[truths] / truths.bincount()[truths]).to(self.evidence)
        return HeldOut(self.graph, self.evidence, parts, truths, importance / importance.mean())

    def choose(self, seed: int) -> None:
        """Switch label propagation off if it makes held-out examples significantly worse."""
        held_out = self.held_out(seed)
        right_with = held_out.beliefs(USUAL).argmax(dim=1) == held_out.truths
        right_without = held_out.beliefs(NO_PROPAGATION).argmax(dim=1) == held_out.truths
        losses = (right_without.int() - right_with.int()) * held_out.importance
        self.mix = NO_PROPAGATION if is_clear(losses.tolist()) else USUAL

    def calibrate(self, seed: int, trial: Trial | None) -> None:
        """Fit the temperatures of the pool's confidences on held-out labelled examples.

        Rows that were sent get their own, from the examples that `trial` sent. A reply adds to
        the edge's belief as if the two erred independently, which overstates their agreement.
        """
        held_out = self.held_out(seed)
        beliefs = held_out.beliefs(self.mix)
        self.scale = held_out.best_scale(beliefs)
        if trial is None:
            return
        held_out_rows = [self.solved[index] for index in held_out.indices]
        position_of = {id(row): position for position, row in enumerate(held_out_rows)}
        sent = [position_of[id(truth)] for _, truth in trial.rows]
        evidence = torch.stack([_evidence(trace, trial.y) for trace in trial.heard])
        logits = (beliefs[sent] + 1e-9).log() + evidence.to(beliefs)
        # The pool's sent rows are its hardest, so they are never sharpened more than the others.
        self.sent_scale = min(self.scale, top_label_scale(logits, held_out.truths[sent]))

    def teach(self, untaught: Sequence[LabelledTrace], seed: int) -> list[LabelledTrace]:
        """Distil the beliefs into the edge, and return its out-of-fold predictions.

        If those are significantly worse than `untaught`, the earlier ones, the old edge stays.
        """
        edge = self.edge
        edge.distil = self._taught
        out_of_fold = edge.predict_out_of_fold(self.solved, seed) if untaught else []
        losses = [
            edge.label_weights.get(truth.answer, 1.0)
            * ((before.answer == truth.answer) - (after.answer == truth.answer))
            for (before, truth), (after, _) in zip(untaught, out_of_fold, strict=True)
        ]
        if is_clear(losses):
            edge.distil, edge.weights, out_of_fold = None, self._weights, list(untaught)
        edge.fit(self.solved, seed)
        return out_of_fold

    def answers(self) -> list[Trace]:
        """For each row of the pool."""
        labels = self.edge.task.labels
        log_beliefs = (self.beliefs() + 1e-9).log()
        logits = self.scale * log_beliefs
        sent = list(self.asked)
        logits[sent] = self.sent_scale * log_beliefs[sent]
        found, traces = choose_answers([labels] * len(logits), logits, self.edge.label_weights), []
        for place, (answer, chance) in enumerate(found):
            opinion = Opinion(answer, chance, familiarity=self.reached[place][0])
            trace = self.asked.get(place) or Trace(self.pile[place], opinion)
            traces.append(replace(trace, answer=answer, confidence=chance * fitting(trace)))
        return traces

    def looked_at(self) -> list[Trace]:
        """The edge's own opinions of some of the pool."""
        some = slice(len(self.solved), None, 1 + len(self.pile) // _SAMPLED)
        rows, vectors = self._rows[some], self._vectors[some]
        return list(map(Trace.of, rows, self.edge.opinions_of(self.edge.scorer, rows, vectors)))

    def worth_a_label(self, count: int) -> list[int]:
        """Rows that are still in doubt, among neighbours that are too. No label has two."""
        best = self.graph.beliefs(self.known, self.evidence, self.mix).max(dim=1, keepdim=True)
        worth = ((1 - best.values) * self.graph.averaged(1 - best.values))[len(self.solved) :, 0]
        labels, firsts = best.indices[len(self.solved) :, 0].tolist(), dict[int, int]()
        for place in worth.argsort(descending=True, stable=True).tolist():
            firsts.setdefault(labels[place], place)
        return list(firsts.values())[:count]

    def _doubtful(self, beliefs: Tensor) -> list[int]:
        """The rows not yet asked about: those that the edge cannot read, then by their margin."""
        first, second = beliefs.topk(2, dim=1).values.T
        margins = first - second - beliefs.new_tensor([lost for _, lost in self.reached])
        return [place for place in margins.argsort(stable=True).tolist() if place not in self.asked]

    def _heard(self, sandwich: Sandwich, places: list[int], beliefs: Tensor) -> list[Trace]:
        rows, at = [self.pile[i] for i in places], [len(self.solved) + i for i in places]
        logprobs = (beliefs[places].double() + 1e-9).log()
        opinions = self.edge.opinions_of(self._untaught, rows, self._vectors[at], logprobs)
        heard = sandwich.ask(sandwich.hint(list(map(Trace.of, rows, opinions))))
        found = [_evidence(trace, sandwich.weights[1]) for trace in heard]
        self.evidence[at] = torch.stack(found).to(self.evidence)
        self.asked.update(zip(places, heard, strict=True))
        return heard

    def _known(self, scorer: Scorer, rows: Sequence[Row]) -> Known:
        places = tuple(self._places[id(row)] for row in rows)
        if places not in self._knowns:
            parts = zip(chunks(self._rows), chunks(self._vectors), strict=True)
            logits = torch.cat([scorer.scores(*part) @ self._weights.float() for part in parts])
            at, own = scorer.labels.new_tensor(places), logits.softmax(dim=1)
            if self._balances_labels:
                own = balanced(own, pool_start=len(self.solved))
                correction = 1.0
            else:
                correction = explained(own[len(self.solved) :])
            self._knowns[places] = Known(at, scorer.labels, own, correction)
        return self._knowns[places]

    def _taught(self, scorer: Scorer, rows: Sequence[Row]) -> Scorer:
        """The scorer of those examples, fitted on what they and the replies say of the pool."""
        known, count = self._known(scorer, rows), len(scorer.names)
        readable = [place for place, (_, lost) in enumerate(self.reached) if not lost]
        most = max(_MOST_TAUGHT, _TAUGHT_A_LABEL * count)
        unasked = [place for place in readable if place not in self.asked]
        chosen = [place for place in readable if place in self.asked][:most]
        chosen += unasked[:: 1 + len(unasked) // max(1, most - len(chosen))]
        at = [len(self.solved) + place for place in chosen]
        labels = torch.cat([known.labels, torch.arange(count, device=known.labels.device)])
        beliefs = self.graph.beliefs(known, self.evidence, self.mix)[at]
        targets = torch.cat([one_hot(labels, count).to(beliefs), beliefs])
        vectors = torch.cat([scorer.library.vectors, scorer.names, self._vectors[at]])
        texts = [*(row.text for row in rows), *self.edge.names, *(self._rows[i].text for i in at)]
        importance = _row_importance(self.edge, targets)
        return replace(
            scorer,
            means=normalize(targets.T @ vectors),
            regression=_soft_regression(vectors, targets, importance, scorer.regression),
            ngrams=self.edge.fit_ngrams(texts, targets, len(rows)),
        )


def _evidence(trace: Trace, y: Any) -> Tensor:
    weight = 1 + fewness(len(trace.opinion.answers)) / 2
    said = weight * evidence_of(trace, y)
    if trace.opinion.is_ood:  # the edge's opinion is a guess, which any reply must outweigh
        return said
    return said.clamp(max=_MOST_NATS * weight**2)


def _affordable(sandwich: Sandwich) -> int | None:
    """How many more rows the budget is sure to pay for."""
    meter = sandwich.meter
    assert meter
    return meter.budget and (meter.budget - meter.paid_calls) // sandwich.hinter.most_calls


def _row_importance(edge: LabelEdge, targets: Tensor) -> Tensor:
    """Return each row's class weight, given soft `targets` of shape (rows, labels).

    Prediction divides the class weights out again, so the fit must have them. Beliefs already
    lean by those weights; the harmonic mean weights a row without making it lean twice.
    """
    class_weights = [edge.label_weights.get(label, 1.0) for label in edge.task.labels]
    return 1 / (targets / targets.new_tensor(class_weights)).sum(dim=1)


@torch.enable_grad()
def _soft_regression(vectors: Tensor, targets: Tensor, importance: Tensor, start: Tensor) -> Tensor:
    """Fit a weighted logistic regression to soft targets, which scikit-learn's does not take."""
    weights = start.clone().contiguous().requires_grad_()
    optimizer = torch.optim.LBFGS(
        [weights], 1, _STEPS, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        ridge = weights[:-1].square().sum() / (2 * REGRESSION_C * len(vectors))
        logits = vectors @ weights[:-1] + weights[-1]
        total = (importance * cross_entropy(logits, targets, reduction="none")).mean() + ridge
        total.backward()
        return total.detach()

    optimizer.step(loss)
    return weights.detach()
