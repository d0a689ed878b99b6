"""Choosing hints as a problem for ZoCP: x by values through the cloud, the head y by gradients."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from leap_core.agent.selected import head
from leap_core.agent.selected.edge import View
from leap_core.agent.selected.hints import Hint
from leap_core.agent.selected.sandwich import Exchange, SelectedSandwich
from leap_core.agent.selected.sizes import CUT_ROWS, PAIRS, STEPS
from leap_core.optim.cuts import Cut
from leap_core.optim.solver import Settings

SETTINGS = Settings(
    directions=PAIRS,
    steps=STEPS,
    tilt=1e-3,
    max_cuts=2,
    gaussian=True,
    x_rate=0.12,
    x_optimizer="adamw",
    y_rate=0.1,
    penalty=2.5,
    carry_y=True,
)
_MISSED = 3.0  # what a row costs, in nats, whose right answer nobody proposed


@dataclass(frozen=True)
class Batch:
    upper: list[View]
    lower: list[Exchange]  # a few of the lower rows, as they were answered at the anchor


class SelectionProblem:
    """F is the head's loss on the upper rows, and g its regularised loss on the lower rows."""

    radius = 0.5  # a knob turns at ±0.5, so about a third of the pairs differ in each

    def __init__(self, sandwich: SelectedSandwich, upper: list[View], lower: list[View]) -> None:
        self.sandwich, self.upper, self.lower = sandwich, upper, lower

    def begin_round(self, x: Tensor, generator: torch.Generator) -> None:
        self.anchored = self._consult(self.lower, x)
        self.lower_cases = self.sandwich.cases(self.anchored)

    def lower_solve(self, y0: Tensor, tilt: Tensor | None) -> Tensor:
        return head.fit(self.lower_cases, self.sandwich.prior, tilt=tilt)

    def draw(self, generator: torch.Generator) -> Batch:
        def some(items: list, count: int) -> list:
            order = torch.randperm(len(items), generator=generator).tolist()
            return [items[order[i % len(order)]] for i in range(count)]

        return Batch(some(self.upper, PAIRS), some(self.anchored, CUT_ROWS))

    def paired_losses(
        self, batch: Batch, x: Tensor, offsets: Tensor, y: Tensor, cuts: Sequence[Cut]
    ) -> Tensor:
        """Direction i goes to upper row i and, for the cuts, to lower row i if there is one."""
        losses = x.new_zeros(1 + len(cuts), len(offsets), 2)
        lower = [each.view for each in batch.lower] if cuts else []
        upper_pairs, lower_pairs = (self._pairs(own, x, offsets) for own in (batch.upper, lower))
        # A cloud answers one batch much sooner than four, so all that the step needs goes at once.
        hints = [hint for pair in [*upper_pairs.values(), *lower_pairs.values()] for hint in pair]
        hints += self.sandwich.hints(batch.upper + lower, x.tolist())
        self.sandwich.meter.ask([hint.request for hint in hints])
        if upper_pairs:
            differing, cases = list(upper_pairs), self._outcomes(batch.upper, upper_pairs)
            losses[0, differing] = costs(self.sandwich, cases, cases.logprobs(y)).view(-1, 2)
        if lower_pairs:
            differing, cases = list(lower_pairs), self._outcomes(lower, lower_pairs)
            terms = torch.stack([cut.term(cases.losses) for cut in cuts]).view(len(cuts), -1, 2)
            losses[1:, differing] = terms * len(offsets) / len(lower)
        return losses

    def cut_drift(self, batch: Batch, x: Tensor, cuts: Sequence[Cut]) -> Tensor:
        now = self.sandwich.cases(self._consult([each.view for each in batch.lower], x))
        then = self.sandwich.cases(batch.lower)
        return torch.stack([(cut.term(now.losses) - cut.term(then.losses)).mean() for cut in cuts])

    def upper_gradient(self, batch: Batch, x: Tensor, y: Tensor) -> Tensor:
        return self.sandwich.cases(self._consult(batch.upper, x)).derivatives(y)[0]

    def _consult(self, views: list[View], x: Tensor) -> list[Exchange]:
        return self.sandwich.consult(views, self.sandwich.hints(views, x.tolist()))

    def _pairs(self, views: list[View], x: Tensor, offsets: Tensor) -> dict[int, list[Hint]]:
        """The two hints of each row for which they differ. Equal hints are never sent."""
        points = torch.stack([x + offsets, x - offsets], dim=1).tolist()
        pairs = [
            [self.sandwich.selector.hint(view.evidence, point) for point in both]
            for view, both in zip(views, points, strict=False)
        ]
        return {i: [plus, minus] for i, (plus, minus) in enumerate(pairs) if plus != minus}

    def _outcomes(self, views: list[View], pairs: dict[int, list[Hint]]) -> head.Cases:
        twice = [views[i] for i in pairs for _ in range(2)]
        hints = [hint for pair in pairs.values() for hint in pair]
        return self.sandwich.cases(self.sandwich.consult(twice, hints))


def costs(sandwich: SelectedSandwich, cases: head.Cases, logprobs: Tensor) -> Tensor:
    """Each row's part of F. Knowing that no candidate is right is no gain over having one."""
    missed = (cases.truths == 0) & (sandwich.task.kind != "choice")
    return _MISSED * missed - cases.importance * logprobs.gather(1, cases.truths[:, None])[:, 0]
