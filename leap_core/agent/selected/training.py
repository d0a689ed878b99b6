"""From solved rows to a policy. Tuning starts at the better half, and leaves it only on evidence.

Every score here is of a row that neither the edge nor the head had seen. No test row is read.
"""

import math
import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np
from torch import Tensor

from leap_core.agent.selected import head
from leap_core.agent.selected.edge import View
from leap_core.agent.selected.hints import KNOBS, lists_every_label
from leap_core.agent.selected.problem import SETTINGS, SelectionProblem, costs
from leap_core.agent.selected.sandwich import Exchange, Form, Policy, SelectedSandwich, Verdict
from leap_core.agent.selected.sizes import FIRST_LOOK, POOL, ROUNDS
from leap_core.cloud.interface import Reply
from leap_core.cloud.meter import BudgetExhausted
from leap_core.optim.solver import Solver
from leap_core.seeds import derive_seed
from leap_core.tasks.intervals import FEWEST_ROWS_AHEAD, is_clear
from leap_core.tasks.metrics import overall, score
from leap_core.tasks.task import Row

METHOD_VERSION = 2  # raise it with any change that would alter a run with selected hints
_COVERED = 0.9  # the pool holds this share of the errors that the edge expects to make
_LEAST_NATS = 3.0  # a gain in likelihood of 20 to 1
_USUAL_SHARE = 0.35  # of all rows, which are sent if the replies help at all
_CALL_PRICE = 0.04  # any further call must be expected to put this much of a row right
_ALWAYS = 2.0  # a threshold above every confidence


@dataclass(frozen=True)
class Trial:
    """One x on the pool, with the head cross-fitted."""

    x: list[float] | None
    exchanges: list[Exchange]
    logprobs: Tensor
    costs: list[float]
    y: list[float]  # fitted on the whole pool


@dataclass(frozen=True)
class Tuning:
    policy: Policy
    untuned: Policy  # the same choices, with the selector left at its start
    reason: str
    views: list[View]
    verdicts: dict[View, Verdict]  # cross-validated, of the views that the head was fitted on
    curve: list[dict[str, Any]]
    out_of_budget: bool


class Trainer:
    def __init__(self, sandwich: SelectedSandwich, views: list[View], seed: int) -> None:
        """`views` come from the edge's rehearsal."""
        self.sandwich, self.task, self.seed = sandwich, sandwich.task, seed
        self.views = random.Random(derive_seed(seed, "pool")).sample(views, len(views))
        self.prior = sandwich.prior
        self.curve: list[dict[str, Any]] = []
        # The plain prompt, the start and the tuned selector may each be tried on the whole pool.
        budget = sandwich.meter.budget
        self.most_rows = POOL[1] if budget is None else max(1, min(POOL[1], budget // 3))
        self.out_of_budget = self.most_rows < min(POOL[1], len(views))

    def train(self) -> Tuning:
        plain = self._plain_if_better()
        pool = self.views[: self.most_rows] if plain else self.doubtful()
        best = start = self._trial(pool, [0.0] * len(KNOBS))
        self._note(start, 0)
        if len(pool) > 1 and (tuned := self._tuned(pool, start)) and _is_better(tuned, start):
            best = tuned
        if plain and not _is_better(best, plain):
            best = start = plain
        policy, reason = self._decided(best, plain)
        verdicts = self._verdicts(policy, plain if plain and policy.form == "cloud" else best)
        untuned, _ = self._decided(start, plain)
        return Tuning(policy, untuned, reason, self.views, verdicts, self.curve, self.out_of_budget)

    def doubtful(self) -> list[View]:
        """The rows that could gain from a call, in their shuffled order."""
        ranked = sorted(self.views, key=lambda view: view.confidence)
        errors = np.cumsum([1 - view.confidence for view in ranked])
        kept = set(ranked[: max(POOL[0], int(np.searchsorted(errors, _COVERED * errors[-1])) + 1)])
        return [view for view in self.views if view in kept][: self.most_rows]

    def _plain_if_better(self) -> Trial | None:
        """Its prompts list every label, so it gets more rows only if it keeps up on the first."""
        fits = self.sandwich.meter.cloud.fits
        if not all(
            lists_every_label(self.task, fits, view.row) for view in self.views[:FIRST_LOOK]
        ):
            return None
        for count in (min(FIRST_LOOK, self.most_rows), self.most_rows):
            trial = self._trial(self.views[:count], None)
            ours = self._score(trial, [each.view.answer for each in trial.exchanges])
            theirs = self._score(trial, [each.read for each in trial.exchanges])
            if theirs < ours:
                return None
        rows, edges = (
            [each.view.row for each in trial.exchanges],
            [e.view.answer for e in trial.exchanges],
        )
        gains = np.subtract(
            self._weighed(rows, [e.read for e in trial.exchanges]), self._weighed(rows, edges)
        )
        return trial if is_clear(gains.tolist(), FEWEST_ROWS_AHEAD) else None

    def _tuned(self, pool: list[View], start: Trial) -> Trial | None:
        """ZoCP's x, if it has left the start."""
        meter, style = self.sandwich.meter, self.sandwich.selector.style
        problem = SelectionProblem(self.sandwich, pool[::2], pool[1::2])
        x0, y0 = start.logprobs.new_tensor(start.x), start.logprobs.new_tensor(start.y)
        solver = Solver(problem, x0, y0, SETTINGS, self.seed)
        with suppress(BudgetExhausted), meter.reserving(len(pool)):
            while solver.rounds < ROUNDS:
                solver.run_round()
        self.out_of_budget |= solver.rounds < ROUNDS
        if style(x := solver.x.tolist()) == style(x0.tolist()):
            return None
        trial = self._trial(pool, x)
        self._note(trial, solver.steps)
        return trial

    def _decided(self, trial: Trial, plain: Trial | None) -> tuple[Policy, str]:
        policy = Policy("sandwich", trial.x, trial.y, _ALWAYS)
        rows = f"{len(trial.exchanges)} held-out training rows"
        if plain:
            gains = np.subtract(self._rights(trial, "sandwich"), self._rights(plain, "cloud"))
            if is_clear(gains.tolist(), FEWEST_ROWS_AHEAD):
                return policy, f"On {rows} it clearly beat the cloud alone, the better half."
            reason = f"On {rows} it clearly beat the edge, and the sandwich was not clearly better."
            return Policy("cloud", None, plain.y, _ALWAYS), reason
        views = [each.view for each in trial.exchanges]
        hints, silence = [each.hint for each in trial.exchanges], [Reply("")] * len(views)
        alone = self._judged(None, self.sandwich.hear(views, hints, silence))
        nats = sum(alone.costs) - sum(trial.costs)
        rows += " that the edge doubted"
        if _is_better(trial, alone):
            reason = f"On {rows}, the cloud's replies added {nats:.1f} nats of likelihood."
            return replace(policy, threshold=self._threshold(trial)), reason
        reason = f"On {rows}, the cloud's replies gave no clear gain ({nats:+.1f} nats)."
        return replace(policy, form="edge", threshold=0.0), reason

    def _threshold(self, trial: Trial) -> float:
        """The confidence below which a row is sent.

        A row's gain is how much likelier the head finds its own answer than the edge's. Summed
        over the pool, it says what part of the edge's doubt a call removes. The few rows whose
        answers changed are too noisy a guide to where the gain ends.
        """
        gain, confidences = 0.0, [each.view.confidence for each in trial.exchanges]
        for each, chances in zip(trial.exchanges, trial.logprobs.exp().tolist(), strict=True):
            own = dict(zip(each.answers, chances, strict=False)) | {None: 0.0}
            gain += max(own.values()) - own[each.view.answer]
        worthwhile = 1 - _CALL_PRICE * sum(1 - each for each in confidences) / gain if gain else 0
        usual = np.quantile([view.confidence for view in self.views], _USUAL_SHARE)
        return max(worthwhile, min(float(usual), max(confidences)))

    def _verdicts(self, policy: Policy, trial: Trial) -> dict[View, Verdict]:
        found = self.sandwich.verdicts(trial.exchanges, trial.logprobs, policy.form)
        asked = zip((each.view for each in trial.exchanges), found, strict=True)
        return {view: own for view, own in asked if view.confidence < policy.threshold}

    def _trial(self, views: list[View], x: list[float] | None) -> Trial:
        return self._judged(x, self.sandwich.consult(views, self.sandwich.hints(views, x)))

    def _judged(self, x: list[float] | None, exchanges: list[Exchange]) -> Trial:
        cases = self.sandwich.cases(exchanges)
        logprobs = head.cross_fitted(cases, self.prior)
        own = costs(self.sandwich, cases, logprobs).tolist()
        return Trial(x, exchanges, logprobs, own, head.fit(cases, self.prior).tolist())

    def _answers(self, trial: Trial, form: Form) -> list[str | None]:
        return [v.answer for v in self.sandwich.verdicts(trial.exchanges, trial.logprobs, form)]

    def _rights(self, trial: Trial, form: Form) -> list[float]:
        return self._weighed([e.view.row for e in trial.exchanges], self._answers(trial, form))

    def _weighed(self, rows: list[Row], answers: Sequence[str | None]) -> list[float]:
        weights, pairs = self.sandwich.edge.label_weights, zip(rows, answers, strict=True)
        return [weights.get(row.answer, 1.0) * score(self.task, row, each) for row, each in pairs]

    def _score(self, trial: Trial, answers: Sequence[str | None]) -> float:
        return overall(self.task, [each.view.row for each in trial.exchanges], answers)

    def _note(self, trial: Trial, steps: int) -> None:
        point = {
            "round": math.ceil(steps / SETTINGS.steps),
            "steps": steps,
            "paid_calls": self.sandwich.meter.paid_calls,
            "selection": self._score(trial, self._answers(trial, "sandwich")),
            "cloud_selection": self._score(trial, [each.read for each in trial.exchanges]),
            "radius": SelectionProblem.radius,
            "loss": fmean(trial.costs),
            "x": trial.x,
        }
        self.curve.append(point)


def _is_better(ours: Trial, theirs: Trial) -> bool:
    return is_clear(np.subtract(theirs.costs, ours.costs).tolist(), _LEAST_NATS)
