"""A sandwich as the bilevel problem that ZoCP solves (the paper's Eq. 1).

    minimise F(x, y) over x, where y minimises g(x, ·)

x is the hinter's weights and y the adapter's. The training rows are split in two. The lower loss g
is the adapter's mean loss on the *lower* rows. The upper loss F is the same on the *upper* rows,
plus a term that y cannot change, such as the cloud's own error rate.

The other symbols are those of `solver.py`:

- φ is the lower solution, the y that minimises g. The anchor x̄ is the x at which a round starts.
- A *cut* is a linear constraint that keeps y near φ(x).
- The *tilt* is a small vector, of length δ, along a cut's normal. Solving the lower problem again
  with the loss g − tilt·y shifts φ by some v.
- A cut's term G(x) = [g(x, φ + v) − g(x, φ − v)] / 2δ tells x how φ depends on it.
- n is the number of weights in x.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Protocol, cast

import torch
from torch import Generator, Tensor

from leap_core.cloud.meter import BudgetExhausted
from leap_core.sandwich import LabelledTrace, Sandwich, Trace
from leap_core.solver import Coupling, Cut, Round, Settings, Solver

# How far the tilt may move φ in an inexact lower solve. A much smaller shift would be lost in
# float32 rounding.
_LARGEST_SHIFT = 0.1
# How far steering may shrink or grow the radius, as factors of its starting value.
_MOST_SHRINKAGE = 10
_MOST_GROWTH = 4


@dataclass(frozen=True)
class Recipe:
    """The hyperparameters of a tuning run. The defaults suit written hints."""

    rounds: int = 6
    steps: int = 6  # the paper's k: steps in each round
    estimator: str = "two_point"  # `Trainer` looks any other name up in the hinter's `estimators`
    signal: Literal["text", "logprobs"] = "text"  # what the cloud's error is computed from
    coupling: Coupling = "cuts"  # the other values are ablations that do without cuts
    train_hints: bool = True

    # The hinter
    rank: int = 4  # of the LoRA
    pairs: int = 32  # upper rows in a step; each gets hints at x + νz and x − νz, with its own z
    samples: int = 4  # hints for each row, if the estimator samples them
    gaussian: bool = True  # draw z from a normal distribution, and not from the sphere
    radius: float = 0.3  # the perturbation radius ν at the start
    differing: float = 0.7  # steer ν so that this share of pairs has unequal hints; 0 fixes ν
    hint_rate: float = 0.05  # AdamW's learning rate for x

    # The adapter
    lower_steps: int = 4  # steps of the lower solve; 0 solves it exactly, on all the lower rows
    batch: int = 16  # rows in a step of the lower solve
    y_batch: int = 8  # upper rows in a step of y
    adapter_rate: float = 3e-4  # AdamW's learning rate in the lower solve
    # AdamW's ε in the lower solve. At the usual 1e-8, any tilt moves a weight that has no gradient
    # by a whole step. The shift of φ is then not linear in the tilt, and G means nothing.
    # An exact solve has no ε, and uses this number as the tilt's length δ.
    damping: float = 1e-3
    y_rate: float = 3e-4  # the learning rate of y's plain gradient steps on F and the cuts
    max_cuts: int = 2  # the paper's p; reaching the exact solution takes at least 2
    cut_rows: int = 8  # lower rows on which a step measures G; at most `pairs` of them are used
    pull: float = 0.5  # the share of the gap y − φ that the cuts close in one step

    def solver_settings(self, has_x: bool = True, has_y: bool = True) -> Settings:
        """Translate the recipe for `Solver`. A part that has no weights is not trained."""
        # Each AdamW step moves φ by at most adapter_rate · δ / damping because of the tilt.
        total_rate = self.lower_steps * self.adapter_rate
        tilt_length = _LARGEST_SHIFT * self.damping / total_rate if total_rate else self.damping
        # One step of y closes the share y_rate · penalty of the gap for each cut.
        penalty = self.pull / (self.y_rate * self.max_cuts)
        return Settings(
            directions=self.pairs,
            steps=self.steps,
            tilt=tilt_length,
            max_cuts=self.max_cuts,
            gaussian=self.gaussian,
            coupling=self.coupling,
            x_rate=self.hint_rate,
            y_rate=self.y_rate,
            penalty=penalty,
            x_optimizer="adamw",
            train_x=has_x and self.train_hints,
            train_y=has_y,
            carry_y=True,  # y moves along with φ between rounds, so that it does not lag
        )


class Trainable(Protocol):
    """The methods that an adapter with weights adds. Its traces already hold parsed replies."""

    def seen(self, trace: Trace) -> object:
        """Return the adapter's input. Two traces of a row with equal inputs have equal losses."""

    def losses(self, examples: Sequence[LabelledTrace], y: Tensor) -> Tensor:
        """Return each example's loss under the weights y, with shape (examples,)."""

    def gradient(self, examples: Sequence[LabelledTrace], y: Tensor) -> Tensor:
        """Return the gradient in y of the mean of `losses`."""

    def solve(
        self, examples: Sequence[LabelledTrace], y0: Tensor, tilt: Tensor | None, recipe: Recipe
    ) -> Tensor:
        """Minimise the mean loss minus tilt·y from y0, for as many steps as the recipe allows."""


@dataclass(frozen=True)
class Batch:
    """The rows of one solver step."""

    upper: list[LabelledTrace]
    lower: list[LabelledTrace]  # a few of the round's lower rows, with their replies at x̄


# From answered rows to each row's share of F that does not depend on y.
CloudErrors = Callable[[Sequence[LabelledTrace]], Sequence[float]]


@dataclass
class SandwichProblem:
    """Implements `solver.Problem` for a sandwich. It skips calls that cannot give a gradient."""

    sandwich: Sandwich
    upper: list[LabelledTrace]
    lower: list[LabelledTrace]
    recipe: Recipe
    errors: CloudErrors
    # Prefetch in one batch all replies that a step may need. That takes less time, but more calls.
    asks_ahead: bool = False

    def __post_init__(self) -> None:
        self.radius = self.recipe.radius  # the solver reads it before each step
        self.anchored: list[LabelledTrace] = []  # this round's lower rows, answered at x̄
        self.adapter = cast(Trainable, self.sandwich.adapter)
        self.has_y = self.sandwich.adapter.start is not None
        if not self.has_y:
            # There is no lower problem, so the hinter learns from all the rows.
            self.upper = self.upper + self.lower
            self.lower = []

    def solver(self, seed: int, estimator: "HintEstimator | None" = None) -> Solver:
        """Start a solver at the sandwich's weights. The default estimator is the two-point one."""
        x, y = (Tensor() if weights is None else weights for weights in self.sandwich.weights)
        settings = self.recipe.solver_settings(has_x=len(x) > 0, has_y=self.has_y)
        bound_estimator = partial(estimator, self) if estimator else None
        return Solver(self, x, y, settings, seed, bound_estimator)

    def rounds(self, solver: Solver, reserve: int) -> Iterator[Round | None]:
        """Run the recipe's remaining rounds and yield each, leaving `reserve` calls unspent.

        If the budget runs out in a round that has already moved the weights, yield None and stop.
        """
        meter = self.sandwich.meter
        while solver.rounds < self.recipe.rounds:
            steps_before = solver.steps
            try:
                with meter.reserving(reserve) if meter else nullcontext():
                    finished = solver.run_round()
            except BudgetExhausted:
                if solver.steps > steps_before:
                    yield None
                return
            yield finished

    def begin_round(self, x: Tensor, generator: Generator) -> None:
        """Choose this round's lower rows, and get their replies at the anchor x."""
        if not self.lower:
            return
        count = self.recipe.lower_steps * self.recipe.batch
        rows = _sample(self.lower, count, generator) if count else self.lower
        self.anchored = self._ask_at(rows, x)

    def lower_solve(self, y0: Tensor, tilt: Tensor | None) -> Tensor:
        """Train the adapter from y0 on this round's lower rows. It needs no call."""
        return self.adapter.solve(self.anchored, y0, tilt, self.recipe)

    def draw(self, generator: Generator) -> Batch:
        """Sample the rows of one step."""
        upper = _sample(self.upper, max(self.recipe.pairs, self.recipe.y_batch), generator)
        lower = _sample(self.anchored, self.recipe.cut_rows, generator)
        return Batch(upper, lower)

    def paired_losses(
        self, batch: Batch, x: Tensor, offsets: Tensor, y: Tensor, cuts: Sequence[Cut]
    ) -> Tensor:
        """Evaluate F and each cut's G at x + offset and x − offset, and steer the radius.

        Offset i is tried on one row only: on upper row i for F, and on lower row i for G.
        `offsets` has shape (pairs, n), and the result has shape (1 + cuts, pairs, 2). Only the
        difference within a pair is meaningful: see `hint_losses`.
        """
        sandwich = self.sandwich
        pair_count = len(offsets)
        lower = batch.lower[:pair_count] if cuts else []
        rows = batch.upper[:pair_count] + lower
        row_offsets = torch.cat([offsets, offsets[: len(lower)]])

        # Each row appears twice in succession, once for each sign of its offset.
        perturbed_x = torch.stack([x + row_offsets, x - row_offsets], dim=1).flatten(0, 1)
        hinted = sandwich.hint([trace for trace, _ in rows for _ in range(2)], perturbed_x)
        pairs = [hinted[i : i + 2] for i in range(0, len(hinted), 2)]
        unequal_pairs = [pair for pair in pairs if pair[0].hint != pair[1].hint]

        if self.asks_ahead and sandwich.meter:
            # Later requests of this step then find their replies in the ledger.
            unperturbed = sandwich.hint([trace for trace, _ in rows], x)
            groups = (*unequal_pairs, unperturbed)
            sandwich.meter.ask([trace.hint.request for group in groups for trace in group])

        losses = self.hint_losses(rows, pairs, pair_count, y, cuts)
        self._steer_radius(len(unequal_pairs) / len(pairs))
        # `losses` has the upper rows, with F, and then the lower rows, with G. The solver wants
        # both at their offset's index. G is 0 at the offsets that had no lower row, so it is
        # scaled up to make the mean over all offsets equal the mean over the lower rows.
        paired = losses[:, :pair_count].clone()
        if lower:
            paired[1:, : len(lower)] = losses[1:, pair_count:] * pair_count / len(lower)
        return paired

    def hint_losses(
        self,
        rows: list[LabelledTrace],
        hints_by_row: list[list[Trace]],
        upper_count: int,
        y: Tensor,
        cuts: Sequence[Cut],
    ) -> Tensor:
        """Score several hints for each row: F for the first `upper_count` rows, G for the rest.

        `hints_by_row[i]` holds the alternative hints of `rows[i]`. The result has shape
        (1 + cuts, rows, hints). Estimators use only differences between the hints of one row, so
        a term that must be equal for all of them is left at 0. That saves the calls for a row
        whose hints are all the same.
        """
        hint_count = len(hints_by_row[0])
        sent = [i for i, traces in enumerate(hints_by_row) if _hints_differ(traces)]
        replied = iter(self.sandwich.ask([trace for i in sent for trace in hints_by_row[i]]))
        answered = {
            i: [LabelledTrace(next(replied), rows[i].truth) for _ in hints_by_row[i]] for i in sent
        }
        losses = torch.zeros(1 + len(cuts), len(rows), hint_count, dtype=torch.float64)

        def add(terms: slice, indices: list[int], loss: Callable[..., Any]) -> None:
            """Compute `loss` for all hints of these rows in one batch, and add it to `terms`."""
            if indices:
                examples = [example for i in indices for example in answered[i]]
                values = torch.as_tensor(loss(examples), dtype=torch.float64).cpu()
                losses[terms, indices] += values.view(-1, len(indices), hint_count)

        f_term = slice(1)
        g_terms = slice(1, None)
        add(f_term, [i for i in sent if i < upper_count], self.errors)
        if self.has_y:
            varied = [i for i in sent if self._inputs_differ(answered[i])]
            varied_upper = [i for i in varied if i < upper_count]
            varied_lower = [i for i in varied if i >= upper_count]
            add(f_term, varied_upper, lambda examples: self.adapter.losses(examples, y))
            add(g_terms, varied_lower, lambda examples: self._cut_terms(examples, cuts))
        return losses

    def cut_drift(self, batch: Batch, x: Tensor, cuts: Sequence[Cut]) -> Tensor:
        """Estimate G(x) − G(x̄) for each cut, on the batch's lower rows."""
        at_x = self._ask_at(batch.lower, x)
        changed: list[LabelledTrace] = []  # a row at x, the same row at x̄, and so on
        for pair in zip(at_x, batch.lower, strict=True):
            if self._inputs_differ(pair):
                changed.extend(pair)
        if not changed:
            return torch.zeros(len(cuts), dtype=torch.float64)
        terms = self._cut_terms(changed, cuts)
        return (terms[:, ::2] - terms[:, 1::2]).sum(dim=1) / len(batch.lower)

    def upper_gradient(self, batch: Batch, x: Tensor, y: Tensor) -> Tensor:
        """Estimate the gradient of F in y, by backpropagation through the adapter."""
        examples = self._ask_at(batch.upper[: self.recipe.y_batch], x)
        return self.adapter.gradient(examples, y)

    def _ask_at(self, rows: list[LabelledTrace], x: Tensor) -> list[LabelledTrace]:
        """Get the cloud's reply to each row, with hints made from the weights x."""
        hinted = self.sandwich.hint([trace for trace, _ in rows], x)
        replied = self.sandwich.ask(hinted)
        return [LabelledTrace(trace, row.truth) for trace, row in zip(replied, rows, strict=True)]

    def _inputs_differ(self, same_row: Sequence[LabelledTrace]) -> bool:
        """Whether the adapter gets different inputs from these traces of one row."""
        first, *others = (self.adapter.seen(trace) for trace, _ in same_row)
        return any(other != first for other in others)

    def _cut_terms(self, examples: list[LabelledTrace], cuts: Sequence[Cut]) -> Tensor:
        """Each cut's G on each example, with shape (cuts, examples).

        G compares two settings of the adapter on the same replies, so it costs no call.
        """
        lower_losses = partial(self.adapter.losses, examples)
        return torch.stack([cut.term(lower_losses) for cut in cuts])

    def _steer_radius(self, unequal_share: float) -> None:
        """Grow the radius if too few pairs had unequal hints, and shrink it if too many did.

        Too small a radius changes no hint and gives no gradient. Too large a one gives noise.
        """
        target_share = self.recipe.differing
        if not target_share:
            return
        steered = self.radius * math.exp((target_share - unequal_share) / 2)
        smallest = self.recipe.radius / _MOST_SHRINKAGE
        largest = self.recipe.radius * _MOST_GROWTH
        self.radius = min(max(steered, smallest), largest)


# (problem, batch, x, y, cuts, generator) -> the gradients in x of F and each G: (1 + cuts, n).
HintEstimator = Callable[[SandwichProblem, Batch, Tensor, Tensor, Sequence[Cut], Generator], Tensor]


def _hints_differ(traces: Sequence[Trace]) -> bool:
    return any(trace.hint != traces[0].hint for trace in traces)


def _sample(items: list[LabelledTrace], count: int, generator: Generator) -> list[LabelledTrace]:
    """Draw `count` items from successive shuffles, so that none repeats until all are used."""
    order: list[int] = []
    while items and len(order) < count:
        order += torch.randperm(len(items), generator=generator).tolist()
    return [items[position] for position in order[:count]]
