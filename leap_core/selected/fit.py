"""Choosing the policy: which hint to use, who answers, and which rows are sent to the cloud.

Labelled examples are sent with the edge's out-of-fold predictions, and the head is cross-validated
on the replies. Every score here is thus of a row that neither had seen, and no test row is read.
Rows are routed by the edge's confidence. None is sent only on evidence that the cloud does not
help; if the examples are too few to tell, the uncertain ones are.
"""

import math
import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Literal

import numpy as np

from leap_core.cloud.interface import Reply
from leap_core.cloud.meter import BudgetExhausted, Meter
from leap_core.intervals import is_clear
from leap_core.sandwich import ALWAYS, LabelledTrace, Sandwich, Trace
from leap_core.seeds import derive_seed
from leap_core.selected import sizes
from leap_core.selected.edge import LearningEdge
from leap_core.selected.head import Head
from leap_core.selected.hints import Listing, Selector, lists_every_label
from leap_core.selected.search import RECIPE, Search
from leap_core.selected.trials import Bench, Trial
from leap_core.task import Task

METHOD_VERSION = 3  # raise it with any change that would alter a run with selected hints
_COVERED = 0.9  # a trial's rows hold this share of the errors that the edge expects to make
USUAL_SHARE = 0.35  # of all rows, which are sent if the replies help at all
_CALL_PRICE = 0.04  # any further call must be expected to put this much of a row right
_Z_SCORE = 1.28  # of a one-sided test at the 10% level
Form = Literal["edge", "cloud", "sandwich"]


@dataclass(frozen=True)
class Policy:
    """All that tuning decides: the form, the hinter's and the head's weights, and the threshold."""

    form: Form  # who answers a row that is sent: the cloud alone, or else the head on both
    x: list[float] | None  # the selector's; None for the plain prompt
    y: list[float]  # the head's
    threshold: float  # a row is sent if the edge's routing score is below it
    widens: bool = False  # as the selector's

    @property
    def served(self) -> Form:
        """The form as the user sees it: the cloud is alone only if it gets every row."""
        return "sandwich" if self.form == "cloud" and self.threshold < ALWAYS else self.form

    def sandwich(self, edge: LearningEdge, meter: Meter | None) -> Sandwich:
        task, fits = edge.task, Sandwich.plain(edge.task, meter).hinter.fill.fits
        hinter = Listing(task, fits) if self.x is None else Selector(task, fits, self.widens)
        head = Head(edge, obeys=self.form == "cloud")
        return Sandwich(task, hinter, meter, head, edge, np.array(self.x), self.y, self.threshold)


class Tuning:
    """Queries the cloud on labelled examples, and chooses a `Policy` from the replies.

    The constructor makes all the calls. The policy can then be chosen again at no cost: without
    some examples (`cross_validated`), or for a refitted edge (`retell`).
    """

    def __init__(
        self,
        bench: Bench,
        out_of_fold: list[LabelledTrace],
        seed: int,
        most: int = sizes.MOST_TRIAL_ROWS,
    ) -> None:
        """At `most` so many rows are sent."""
        self.bench, self.search = bench, Search(bench, seed)
        self.out_of_fold = random.Random(derive_seed(seed, "pool")).sample(
            out_of_fold, len(out_of_fold)
        )
        self.curve: list[dict[str, Any]] = []
        # A row may be asked plainly, with the start's hint, and once more if the cloud declines.
        budget = bench.meter.budget
        self._most_rows = most if budget is None else max(1, min(most, budget // 3))
        self.out_of_budget = self._most_rows < min(most, len(out_of_fold))
        # The search never sees these, so that they can judge what it finds.
        self._judges = {trace for trace, _ in self.out_of_fold[1::2]}
        self._plain, self._tuned = self._plain_if_better(), list[Trial]()
        if self._plain and self._is_flawless(self._plain):
            self._start = self._noted(self._plain)
        else:
            pool = (
                self._plain.rows if self._plain else doubtful(self.out_of_fold)[: self._most_rows]
            )
            self._start = self._noted(bench.trial(pool, Selector.start.tolist()))
            self._tuned = self._searched()
        self._decide()

    def retell(self, out_of_fold: list[LabelledTrace]) -> None:
        """Decide again for an edge that has learnt more, from the replies already bought."""
        by_truth = {id(each.truth): each for each in out_of_fold}

        def retold(trial: Trial) -> Trial:
            rows = [by_truth[id(truth)] for _, truth in trial.rows]
            pairs = zip(trial.heard, rows, strict=True)
            heard = [replace(old, opinion=new.opinion) for old, (new, _) in pairs]
            return self.bench.judged(trial.x, rows, self.bench.head.hear(heard))

        self.out_of_fold = [by_truth[id(truth)] for _, truth in self.out_of_fold]
        self._judges = {trace for trace, _ in self.out_of_fold[1::2]}
        self._start, self._tuned = retold(self._start), list(map(retold, self._tuned))
        self._plain = self._plain and retold(self._plain)
        self._decide()

    @property
    def chosen_trial(self) -> Trial:
        """The trial of the hint that the policy uses."""
        trials = [self._start, *self._tuned, self._plain]
        return next(trial for trial in trials if trial and trial.x == self.policy.x)

    @property
    def is_cloud_worse(self) -> bool:
        """Whether the cloud's own answers were significantly less often right than the edge's."""
        trial = self.chosen_trial
        cloud_scores = self.bench.rights(trial, [trace.read for trace in trial.heard])
        return is_clear(self._edges_rights(trial) - cloud_scores)

    def cross_validated(self, most: int) -> list[tuple[Policy, list[LabelledTrace]]]:
        """At most so many out-of-fold examples in folds, each with a policy decided without it."""
        rows = [each for each in self.out_of_fold if not self._tuned or each.trace in self._judges]
        folds = filter(None, (rows[:most][fold :: sizes.FOLDS] for fold in range(sizes.FOLDS)))
        return [(self.decided({trace for trace, _ in own})[0], own) for own in folds]

    def decided(self, hidden: Collection[Trace] = (), searched: bool = True) -> tuple[Policy, str]:
        """The policy and the reason for it, from all rows but the `hidden`."""
        bench = self.bench
        best = bench.without(self._start, hidden)
        if searched and self._tuned:
            tuned = min((bench.without(t, hidden) for t in self._tuned), key=lambda t: t.misses)
            judged = [trace in self._judges for trace, _ in best.rows]
            if np.subtract(best.costs, tuned.costs) @ judged > 0 and tuned.beats(best):
                best = tuned
        if self._plain and self._beats_the_edge(plain := bench.without(self._plain, hidden)):
            return self._beside_a_better_cloud(best if best.beats(plain) else plain, plain)
        silence = [replace(trace, reply=Reply(""), second=None) for trace in best.heard]
        alone = bench.judged(None, best.rows, bench.head.hear(silence))
        if best.beats(alone):
            reason = (
                f"On {len(best.rows)} labelled examples where the edge was uncertain, the replies "
                "made the right answers significantly likelier."
            )
            return self._policy("sandwich", best, self._threshold(best)), reason
        # A row on which the edge is surer than this cannot repay a call.
        threshold = min(self._threshold(best), 1 - _CALL_PRICE)
        if objection := self._evidence_against_the_cloud(best, threshold):
            return self._policy("edge", best, 0.0), objection
        reason = (
            "There are too few examples to tell whether the cloud helps: it was tried on "
            f"{len(best.rows)}. The rows on which the edge is uncertain are therefore sent."
        )
        return self._policy("sandwich", best, threshold), reason

    def _evidence_against_the_cloud(self, trial: Trial, threshold: float) -> str | None:
        """Return why no row should be sent, or None if the trial leaves that open.

        Both tests are one-sided, at the 10% level. A gain that is merely not significant is no
        evidence: on 30 examples, that is the usual outcome for a cloud 15 points ahead.
        """
        cloud_scores = self.bench.rights(trial, [trace.read for trace in trial.heard])
        gains = cloud_scores - self._edges_rights(trial)

        is_sent = np.array([trace.opinion.routing_score < threshold for trace in trial.heard])
        sent_gains = gains[is_sent]
        # One imagined win and one loss keep the bound wide where the two models never differed.
        standard_error = math.sqrt(np.square(sent_gains).sum() + 2)
        if sent_gains.sum() + _Z_SCORE * standard_error < _CALL_PRICE * len(sent_gains):
            return (
                f"On the {len(sent_gains)} labelled examples where the edge was least sure, the "
                "cloud gained significantly less than a call is worth."
            )

        if self.bench.task.kind != "choice" or gains.sum() > 0:
            return None
        useful = least_useful_accuracy(self.bench.task, trial.heard)
        standard_error = math.sqrt(useful * (1 - useful) / len(cloud_scores))
        if cloud_scores.mean() + _Z_SCORE * standard_error < useful:
            return (
                f"On {len(cloud_scores)} labelled examples the cloud was no better than the edge, "
                "and little better than a guess."
            )
        return None

    def _decide(self) -> None:
        self.policy, self.reason = self.decided()
        self.untuned = self.decided(searched=False)[0] if self._tuned else self.policy

    def _beside_a_better_cloud(self, best: Trial, plain: Trial) -> tuple[Policy, str]:
        """The edge keeps the rows on which it is surer than the cloud is right."""
        bench, reason = self.bench, f"On {len(plain.rows)} labelled examples the cloud"
        if self._is_flawless(plain):
            return self._policy("cloud", plain, ALWAYS), f"{reason} made no mistake."
        answers, obeyed = bench.answers(best), bench.answers(plain, obeys=True)
        policy = self._policy("sandwich", best, ALWAYS)
        if bench.rights(best, answers).sum() <= bench.rights(plain, obeyed).sum():
            policy, answers = self._policy("cloud", plain, ALWAYS), obeyed
        losses = bench.rights(best, answers) - self._edges_rights(best)  # if a row stays
        routing_score = np.array([trace.opinion.routing_score for trace in best.heard])
        least = max(self._threshold(best), bench.score(plain, obeyed))
        # An edge that is too modest also keeps the rows above the surest that a call put right.
        least = float(
            routing_score[routing_score > routing_score[losses > 0].max(initial=0)].min(
                initial=least
            )
        )
        for threshold in [least, *np.sort(routing_score[routing_score > least]).tolist()]:
            if (stays := routing_score >= threshold).any() and not is_clear(losses * stays):
                reason += " significantly beat the edge, but not where the edge was sure."
                return replace(policy, threshold=threshold), reason
        return policy, f"{reason} significantly beat the edge, which was seldom sure."

    def _threshold(self, trial: Trial) -> float:
        """The routing score below which a row is sent.

        A row's gain is how much likelier the head finds its own answer than the edge's. Summed
        over the trial, it says what part of the edge's doubt a call removes. The few rows whose
        answers changed are too noisy a guide to where the gain ends.
        """
        gain, routing_score = 0.0, [trace.opinion.routing_score for trace in trial.heard]
        for trace, probabilities in zip(trial.heard, trial.logprobs.exp().tolist(), strict=True):
            assert trace.adapter_opinion
            own = dict(zip(trace.adapter_opinion.answers, probabilities, strict=False)) | {
                None: 0.0
            }
            gain += max(own.values()) - own[trace.opinion.answer]
        worthwhile = 1 - _CALL_PRICE * sum(1 - each for each in routing_score) / gain if gain else 0
        usual = np.quantile(
            [trace.opinion.routing_score for trace, _ in self.out_of_fold], USUAL_SHARE
        )
        return max(worthwhile, min(float(usual), max(routing_score)))

    def _plain_if_better(self) -> Trial | None:
        """Its prompts list every label, so it gets more rows only if it keeps up on the first."""
        bench, first = self.bench, self.out_of_fold[: sizes.FIRST_LOOK]
        if not all(lists_every_label(bench.task, bench.meter.cloud.fits, t.row) for t, _ in first):
            return None
        for count in (min(sizes.FIRST_LOOK, self._most_rows), self._most_rows):
            trial = bench.trial(self.out_of_fold[:count], None)
            edges, clouds = [t.opinion.answer for t in trial.heard], [t.read for t in trial.heard]
            if bench.score(trial, clouds) < bench.score(trial, edges):
                return None
        return trial if self._beats_the_edge(trial) else None

    def _searched(self) -> list[Trial]:
        try:
            tuned = self.search.run(self._start, self._judges)
        except BudgetExhausted:
            self.out_of_budget = True
            return []
        self.out_of_budget |= self.search.out_of_budget
        return [self._noted(each) for each in sorted(tuned, key=lambda t: -t.misses)]

    def _beats_the_edge(self, plain: Trial) -> bool:
        clouds = self.bench.rights(plain, [trace.read for trace in plain.heard])
        return is_clear(clouds - self._edges_rights(plain))

    def _is_flawless(self, plain: Trial) -> bool:
        return self.bench.score(plain, [trace.read for trace in plain.heard]) == 1

    def _edges_rights(self, trial: Trial) -> np.ndarray:
        return self.bench.rights(trial, [trace.opinion.answer for trace in trial.heard])

    def _policy(self, form: Form, trial: Trial, threshold: float) -> Policy:
        return Policy(form, trial.x, trial.y, threshold, self.bench.selector.widens)

    def _noted(self, trial: Trial) -> Trial:
        bench, steps = self.bench, self.search.steps
        point = {
            "round": math.ceil(steps / RECIPE.steps),
            "steps": steps,
            "paid_calls": bench.meter.paid_calls,
            "selection": bench.score(trial, bench.answers(trial)),
            "cloud_selection": bench.score(trial, [trace.read for trace in trial.heard]),
            "radius": RECIPE.radius,
            "loss": fmean(trial.costs),
            "x": trial.x,
        }
        self.curve.append(point)
        return trial


def least_useful_accuracy(task: Task, traces: Sequence[Trace]) -> float:
    """Return the accuracy a third of the way from guessing among the offered options to 100%."""
    chance = fmean(1 / len(trace.hint.offered or task.options(trace.row)) for trace in traces)
    return (1 + 2 * chance) / 3


def doubtful(rows: list[LabelledTrace]) -> list[LabelledTrace]:
    """Those that could gain from a call, in their order."""
    ranked = sorted((trace for trace, _ in rows), key=lambda trace: trace.opinion.routing_score)
    errors = np.cumsum([1 - trace.opinion.routing_score for trace in ranked])
    count = max(sizes.FEWEST_TRIAL_ROWS, int(np.searchsorted(errors, _COVERED * errors[-1])) + 1)
    kept = set(ranked[:count])
    return [each for each in rows if each.trace in kept]
