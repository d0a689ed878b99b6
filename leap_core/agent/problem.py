"""The sandwich as a bilevel problem.

g is the adapter's negative log-likelihood on the lower rows. F is the same on the upper rows, plus
the cloud's own error there.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from leap_core.agent.adapter import Adapter, Example
from leap_core.agent.recipe import Recipe
from leap_core.agent.sandwich import Sandwich
from leap_core.cloud.interface import Reply
from leap_core.optim.cuts import Cut
from leap_core.tasks.metrics import score
from leap_core.tasks.task import Row


@dataclass(frozen=True)
class Batch:
    upper: list[Row]
    lower: list[Example]  # a few of the round's lower rows, with their replies at the anchor


class SandwichProblem:
    def __init__(
        self, sandwich: Sandwich, upper: list[Row], lower: list[Row], recipe: Recipe
    ) -> None:
        self.sandwich, self.recipe = sandwich, recipe
        # With no adapter there is no lower problem, and the hints get its rows too.
        self.upper, self.lower = (upper, lower) if sandwich.adapter else (upper + lower, [])
        self.radius, self.steered = recipe.radius, True
        self.round_examples: list[Example] = []

    @property
    def adapter(self) -> Adapter:
        assert self.sandwich.adapter is not None
        return self.sandwich.adapter

    def begin_round(self, x: Tensor, generator: torch.Generator) -> None:
        if self.lower:
            rows = _sample(self.lower, self.recipe.lower_steps * self.recipe.batch, generator)
            self.round_examples = self._examples(rows, x)

    def lower_solve(self, y0: Tensor, tilt: Tensor | None) -> Tensor:
        recipe, y = self.recipe, y0.clone()
        optimizer = torch.optim.AdamW(
            [y], lr=recipe.adapter_rate, eps=recipe.damping, weight_decay=0.0, fused=True
        )
        for start in range(0, len(self.round_examples), recipe.batch):
            gradient = self.adapter.gradient(self.round_examples[start : start + recipe.batch], y)
            y.grad = gradient if tilt is None else gradient.sub_(tilt)
            optimizer.step()
            optimizer.zero_grad()
        return y

    def draw(self, generator: torch.Generator) -> Batch:
        upper = _sample(self.upper, max(self.recipe.pairs, self.recipe.y_batch), generator)
        return Batch(upper, _sample(self.round_examples, self.recipe.cut_rows, generator))

    def paired_losses(
        self, batch: Batch, x: Tensor, offsets: Tensor, y: Tensor, cuts: Sequence[Cut]
    ) -> Tensor:
        """Direction i goes to upper row i and, for the cuts, to lower row i if there is one."""
        count = len(offsets)
        lower = [row for row, _ in batch.lower[:count]] if cuts else []
        rows = batch.upper[:count] + lower
        offsets = torch.cat([offsets, offsets[: len(lower)]])
        points = torch.stack([x + offsets, x - offsets], dim=1).flatten(0, 1)
        written = self.sandwich.hints([row for row in rows for _ in range(2)], points)
        pairs = [written[i : i + 2] for i in range(0, len(written), 2)]
        losses = self.hint_losses(rows, pairs, count, y, cuts)
        if self.steered:
            self._steer(sum(plus != minus for plus, minus in pairs) / len(pairs))
        paired = losses[:, :count].clone()
        if lower:
            paired[1:, : len(lower)] = losses[1:, count:] * count / len(lower)
        return paired

    def hint_losses(
        self, rows: list[Row], hints: list[list[str]], upper: int, y: Tensor, cuts: Sequence[Cut]
    ) -> Tensor:
        """F for each hint of the first `upper` rows, and every G for each hint of the others.

        Only differences within a row matter, so a row whose hints are all equal is never sent, and
        one whose replies are all equal never reaches the adapter. Shape (1 + cuts, rows, hints).
        """
        slots = [
            (i, j) for i, own in enumerate(hints) if len(set(own)) > 1 for j in range(len(own))
        ]
        asked = self.sandwich.replies([rows[i] for i, _ in slots], [hints[i][j] for i, j in slots])
        replies = dict(zip(slots, asked, strict=True))
        losses = torch.zeros(1 + len(cuts), len(rows), len(hints[0]), dtype=torch.float64)
        for (i, j), reply in replies.items():
            losses[0, i, j] = self._cloud_loss(rows[i], reply) if i < upper else 0.0
        if self.sandwich.adapter is None:
            return losses
        varied = {i for (i, _), reply in replies.items() if reply.text != replies[i, 0].text}
        examples = {(i, j): (rows[i], replies[i, j].text) for i, j in slots if i in varied}
        if above := {slot: example for slot, example in examples.items() if slot[0] < upper}:
            at, hint = torch.tensor(list(above)).T
            losses[0, at, hint] += self.adapter.losses(list(above.values()), y)
        if below := {slot: example for slot, example in examples.items() if slot[0] >= upper}:
            at, hint = torch.tensor(list(below)).T
            losses[1:, at, hint] = self._terms(list(below.values()), cuts)
        return losses

    def cut_drift(self, batch: Batch, x: Tensor, cuts: Sequence[Cut]) -> Tensor:
        now = self._examples([row for row, _ in batch.lower], x)
        changed = [pair for pair in zip(now, batch.lower, strict=True) if pair[0] != pair[1]]
        terms = self._terms([example for pair in changed for example in pair], cuts)
        return (terms[:, ::2] - terms[:, 1::2]).sum(dim=1) / len(now)

    def upper_gradient(self, batch: Batch, x: Tensor, y: Tensor) -> Tensor:
        return self.adapter.gradient(self._examples(batch.upper[: self.recipe.y_batch], x), y)

    def _examples(self, rows: list[Row], x: Tensor) -> list[Example]:
        replies = self.sandwich.replies(rows, self.sandwich.hints(rows, x))
        return [(row, reply.text) for row, reply in zip(rows, replies, strict=True)]

    def _terms(self, examples: list[Example], cuts: Sequence[Cut]) -> Tensor:
        """Two adapters score the same replies, so G costs no further call."""
        return torch.stack([cut.term(lambda y: self.adapter.losses(examples, y)) for cut in cuts])

    def _cloud_loss(self, row: Row, reply: Reply) -> float:
        task = self.sandwich.task
        if self.recipe.signal == "text" or reply.logprobs is None:
            return 1 - score(task, row, self.sandwich.read(row, reply))
        truth = task.options(row).index(row.answer)
        return -float(torch.tensor(reply.logprobs).log_softmax(0)[truth])

    def _steer(self, differing: float) -> None:
        """Too small a radius changes no hint, and too large a one only writes noise."""
        steered = self.radius * math.exp((self.recipe.differing - differing) / 2)
        self.radius = min(max(steered, self.recipe.radius / 10), self.recipe.radius * 4)


def _sample(items: list, count: int, generator: torch.Generator) -> list:
    """No item comes twice before all have come once."""
    order: list[int] = []
    while items and len(order) < count:
        order += torch.randperm(len(items), generator=generator).tolist()
    return [items[position] for position in order[:count]]
