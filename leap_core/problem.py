"""A sandwich as a bilevel problem, and ZoCP's rounds on it within a budget.

g is the adapter's loss on the lower rows. F is the same on the upper rows, plus an error that no
adapter can mend.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Literal, Protocol, cast

import torch
from torch import Generator, Tensor

from leap_core.cloud.meter import BudgetExhausted
from leap_core.sandwich import LabelledTrace, Sandwich, Trace
from leap_core.solver import Coupling, Cut, Round, Settings, Solver


@dataclass(frozen=True)
class Recipe:
    """The settings of a tuning run. The defaults are those of the book's written hints."""

    rounds: int = 6
    steps: int = 6  # k, in each round
    estimator: str = "two_point"  # or "sampled", or the name of one that `Trainer` is given
    signal: Literal["text", "logprobs"] = "text"
    coupling: Coupling = "cuts"
    train_hints: bool = True

    # The hinter
    rank: int = 4
    pairs: int = 32  # upper rows in a step, each with its own direction
    samples: int = 4  # hints for each row when they are sampled; a step then has 2·pairs hints
    gaussian: bool = False  # directions; the book's records drew them from the sphere
    radius: float = 0.3  # ν at the start
    differing: float = 0.7  # the share of pairs with unequal hints that ν is steered to; 0 holds ν
    hint_rate: float = 0.05  # AdamW

    # The adapter
    lower_steps: int = 4  # K; 0 if the lower problem is solved exactly, on all its rows
    batch: int = 16  # rows in a step of the lower solve
    y_batch: int = 8  # upper rows in a step of y
    adapter_rate: float = 3e-4  # AdamW, in the lower solve
    # AdamW's ε. At the usual 1e-8 a weight with no gradient answers any tilt with a whole step,
    # so v is not linear in δ and G means nothing.
    damping: float = 1e-3
    y_rate: float = 3e-4  # plain gradient steps on F and the cuts
    max_cuts: int = 1  # as in the book's records; it takes two to converge
    cut_rows: int = 8  # lower rows on which a step measures G
    pull: float = 0.5  # ηy·ρ·p: how much of the gap y − φ a step closes

    def stored(self) -> dict[str, Any]:
        """As records' keys hold it. A later setting is left out at its default."""
        return {k: v for k, v in asdict(self).items() if k != "gaussian" or v}

    def solver_settings(self, has_x: bool = True, has_y: bool = True) -> Settings:
        reach = self.lower_steps * self.adapter_rate
        return Settings(
            directions=self.pairs,
            steps=self.steps,
            # After K steps v then has length 0.1 at most. Much less, and it is float32 rounding.
            tilt=0.1 * self.damping / reach if reach else self.damping,
            max_cuts=self.max_cuts,
            gaussian=self.gaussian,
            coupling=self.coupling,
            x_rate=self.hint_rate,
            y_rate=self.y_rate,
            penalty=self.pull / (self.y_rate * self.max_cuts),
            x_optimizer="adamw",
            train_x=has_x and self.train_hints,
            train_y=has_y,
            carry_y=True,
        )


class Trainable(Protocol):
    """What an adapter with a y has besides. It gets traces that it has heard."""

    def seen(self, trace: Trace) -> object:
        """All of a row's hint and reply that its loss depends on."""

    def losses(self, solved: Sequence[LabelledTrace], y: Tensor) -> Tensor: ...

    def gradient(self, solved: Sequence[LabelledTrace], y: Tensor) -> Tensor:
        """Of the mean of `losses`."""

    def solve(
        self, solved: Sequence[LabelledTrace], y0: Tensor, tilt: Tensor | None, recipe: Recipe
    ) -> Tensor:
        """The y that minimises the mean loss − tilt·y, as far as the recipe goes."""


@dataclass(frozen=True)
class Batch:
    upper: list[LabelledTrace]
    lower: list[
        LabelledTrace
    ]  # a few of the round's lower rows, as they were answered at the anchor


@dataclass
class SandwichProblem:
    sandwich: Sandwich
    upper: list[LabelledTrace]
    lower: list[LabelledTrace]
    recipe: Recipe
    errors: Callable[
        [Sequence[LabelledTrace]], Sequence[float]
    ]  # the part of F that y cannot change
    asks_ahead: bool = False  # a cloud answers one batch much sooner than four small ones

    def __post_init__(self) -> None:
        self.radius, self.anchored = self.recipe.radius, list[LabelledTrace]()
        self.adapter = cast(Trainable, self.sandwich.adapter)
        self.has_y = self.sandwich.adapter.start is not None
        if not self.has_y:  # there is no lower problem, so the hints get its rows too
            self.upper, self.lower = self.upper + self.lower, []

    def solver(self, seed: int, estimator: "HintEstimator | None" = None) -> Solver:
        """From the sandwich's x and y. Without an `estimator`, it takes two points."""
        x, y = (Tensor() if each is None else each for each in self.sandwich.weights)
        settings = self.recipe.solver_settings(len(x) > 0, self.has_y)
        return Solver(self, x, y, settings, seed, partial(estimator, self) if estimator else None)

    def rounds(self, solver: Solver, reserve: int) -> Iterator[Round | None]:
        """The recipe's rounds, as far as they leave `reserve` calls of the budget unspent.

        A round that the budget ends gives None, if it made any step.
        """
        meter = self.sandwich.meter
        while solver.rounds < self.recipe.rounds:
            steps = solver.steps
            try:
                with meter.reserving(reserve) if meter else nullcontext():
                    finished = solver.run_round()
            except BudgetExhausted:
                yield from [None] * (solver.steps > steps)
                return
            yield finished

    def begin_round(self, x: Tensor, generator: Generator) -> None:
        count = self.recipe.lower_steps * self.recipe.batch
        if self.lower:
            self.anchored = self._at(_sample(self.lower, count, generator) or self.lower, x)

    def lower_solve(self, y0: Tensor, tilt: Tensor | None) -> Tensor:
        return self.adapter.solve(self.anchored, y0, tilt, self.recipe)

    def draw(self, generator: Generator) -> Batch:
        upper = _sample(self.upper, max(self.recipe.pairs, self.recipe.y_batch), generator)
        return Batch(upper, _sample(self.anchored, self.recipe.cut_rows, generator))

    def paired_losses(
        self, batch: Batch, x: Tensor, offsets: Tensor, y: Tensor, cuts: Sequence[Cut]
    ) -> Tensor:
        """Direction i goes to upper row i and, for the cuts, to lower row i if there is one."""
        count, sandwich = len(offsets), self.sandwich
        lower = batch.lower[:count] if cuts else []
        rows = batch.upper[:count] + lower
        offsets = torch.cat([offsets, offsets[: len(lower)]])
        points = torch.stack([x + offsets, x - offsets], dim=1).flatten(0, 1)
        hinted = sandwich.hint([trace for trace, _ in rows for _ in range(2)], points)
        pairs = [hinted[i : i + 2] for i in range(0, len(hinted), 2)]
        differing = [pair for pair in pairs if pair[0].hint != pair[1].hint]
        if self.asks_ahead and sandwich.meter:
            here = sandwich.hint([trace for trace, _ in rows], x)
            sandwich.meter.ask([t.hint.request for own in (*differing, here) for t in own])
        losses = self.hint_losses(rows, pairs, count, y, cuts)
        self._steer(len(differing) / len(pairs))
        paired = losses[:, :count].clone()
        if lower:
            paired[1:, : len(lower)] = losses[1:, count:] * count / len(lower)
        return paired

    def hint_losses(
        self,
        rows: list[LabelledTrace],
        hinted: list[list[Trace]],
        upper: int,
        y: Tensor,
        cuts: Sequence[Cut],
    ) -> Tensor:
        """F for each hint of the first `upper` rows, and every G for each hint of the others.

        Only differences within a row matter, so a row whose hints are all equal is never sent, and
        one that looks all the same to the adapter never reaches it. Shape (1 + cuts, rows, hints).
        """
        sent = [i for i, own in enumerate(hinted) if any(t.hint != own[0].hint for t in own)]
        heard = iter(self.sandwich.ask([trace for i in sent for trace in hinted[i]]))
        answered = {i: [LabelledTrace(next(heard), rows[i].truth) for _ in hinted[i]] for i in sent}
        losses = torch.zeros(1 + len(cuts), len(rows), len(hinted[0]), dtype=torch.float64)

        def add(
            levels: slice, chosen: list[int], loss: Callable[[list[LabelledTrace]], Any]
        ) -> None:
            if chosen:
                found = loss([each for i in chosen for each in answered[i]])
                values = torch.as_tensor(found, dtype=torch.float64).cpu()
                losses[levels, chosen] += values.view(-1, len(chosen), len(hinted[0]))

        add(slice(1), [i for i in sent if i < upper], self.errors)
        varied = [i for i in sent if self.has_y and self._differ(*answered[i])]
        add(slice(1), [i for i in varied if i < upper], lambda own: self.adapter.losses(own, y))
        add(slice(1, None), [i for i in varied if i >= upper], lambda own: self._terms(own, cuts))
        return losses

    def cut_drift(self, batch: Batch, x: Tensor, cuts: Sequence[Cut]) -> Tensor:
        pairs = zip(self._at(batch.lower, x), batch.lower, strict=True)
        if not (changed := [each for pair in pairs if self._differ(*pair) for each in pair]):
            return torch.zeros(len(cuts), dtype=torch.float64)
        terms = self._terms(changed, cuts)
        return (terms[:, ::2] - terms[:, 1::2]).sum(dim=1) / len(batch.lower)

    def upper_gradient(self, batch: Batch, x: Tensor, y: Tensor) -> Tensor:
        return self.adapter.gradient(self._at(batch.upper[: self.recipe.y_batch], x), y)

    def _at(self, rows: list[LabelledTrace], x: Tensor) -> list[LabelledTrace]:
        heard = self.sandwich.ask(self.sandwich.hint([trace for trace, _ in rows], x))
        return [LabelledTrace(trace, truth) for trace, (_, truth) in zip(heard, rows, strict=True)]

    def _differ(self, *same_row: LabelledTrace) -> bool:
        first, *others = (self.adapter.seen(trace) for trace, _ in same_row)
        return any(other != first for other in others)

    def _terms(self, solved: list[LabelledTrace], cuts: Sequence[Cut]) -> Tensor:
        """Two adapters score the same replies, so G costs no further call."""
        return torch.stack([cut.term(partial(self.adapter.losses, solved)) for cut in cuts])

    def _steer(self, differing: float) -> None:
        """Too small a radius changes no hint, and too large a one only writes noise."""
        if self.recipe.differing:
            steered = self.radius * math.exp((self.recipe.differing - differing) / 2)
            self.radius = min(max(steered, self.recipe.radius / 10), self.recipe.radius * 4)


# (problem, batch, x, y, cuts, generator) -> the gradients in x of F and each G: (1 + cuts, n).
HintEstimator = Callable[[SandwichProblem, Batch, Tensor, Tensor, Sequence[Cut], Generator], Tensor]


def _sample(items: list[LabelledTrace], count: int, generator: Generator) -> list[LabelledTrace]:
    """No item comes twice before all have come once."""
    order: list[int] = []
    while items and len(order) < count:
        order += torch.randperm(len(items), generator=generator).tolist()
    return [items[position] for position in order[:count]]
