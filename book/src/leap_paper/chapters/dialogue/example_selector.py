"""The edge agent of the dialogue task: it chooses which two solved dialogues the cloud is shown.

x weighs a few features of each retrieved dialogue. The adapter is fitted afterwards, so y is empty.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from leap_core.models.embeddings import Embedder
from leap_core.optim.cuts import Cut
from leap_paper.datasets.dialogue import Dialogue

SHOWN = 2
CANDIDATES = 5
FEATURES = (
    "its turns resemble these",
    "its last turn resembles this one",
    "its reply resembles these turns",
    "its reply is typical of the candidates",
    "its reply is long",
    "it is as far into the thread",
)
Examples = tuple[Dialogue, ...]
Judge = Callable[[Sequence[Dialogue], Sequence[Examples]], list[float]]  # asks the cloud


class ExampleSelector:
    def __init__(self, library: Sequence[Dialogue], embed: Embedder) -> None:
        self.library, self.embed = library, embed
        embed([text for d in library for text in (d.so_far, d.turns[-1], d.reply)])

    def start(self) -> Tensor:
        """The weights that show the top two retrieved."""
        return torch.eye(len(FEATURES))[0]

    def others(self, dialogue: Dialogue) -> list[Dialogue]:
        """The same company's threads, without the dialogue's own."""
        return [d for d in self.library if d.company == dialogue.company and d != dialogue]

    def retrieved(self, dialogue: Dialogue, count: int) -> list[Dialogue]:
        """The nearest first."""
        if not (others := self.others(dialogue)):
            return []
        nearness = self.embed([d.so_far for d in others]) @ self.embed([dialogue.so_far])[0]
        return [others[i] for i in nearness.argsort(descending=True, stable=True)[:count].tolist()]

    def choose(self, dialogue: Dialogue, x: Tensor) -> Examples:
        """In the order of retrieval, so that x decides which are shown and nothing else."""
        candidates = self.retrieved(dialogue, CANDIDATES)
        if len(candidates) <= SHOWN:
            return tuple(candidates)
        order = (self._features(dialogue, candidates) @ x).argsort(descending=True, stable=True)
        return tuple(candidates[i] for i in sorted(order[:SHOWN].tolist()))

    def _features(self, dialogue: Dialogue, candidates: list[Dialogue]) -> Tensor:
        """Standardised among the candidates. The dialogue's own reply is never read."""
        whole, last = self.embed([dialogue.so_far, dialogue.turns[-1]])
        replies = self.embed([d.reply for d in candidates])
        columns = [
            self.embed([d.so_far for d in candidates]) @ whole,
            self.embed([d.turns[-1] for d in candidates]) @ last,
            replies @ whole,
            replies @ replies.mean(dim=0),
            torch.tensor([float(len(d.reply)) for d in candidates]),
            torch.tensor([float(len(d.turns) == len(dialogue.turns)) for d in candidates]),
        ]
        features = torch.stack(columns, dim=1)
        return (features - features.mean(dim=0)) / features.std(dim=0).clamp(min=1e-6)


class SelectionProblem:
    """F is one minus the judge's score of the cloud's reply. With no y, no lower problem binds."""

    radius = 0.5

    def __init__(
        self, selector: ExampleSelector, rows: Sequence[Dialogue], judge: Judge, pairs: int
    ) -> None:
        self.selector, self.rows, self.judge, self.pairs = selector, rows, judge, pairs

    def draw(self, generator: torch.Generator) -> list[Dialogue]:
        order = torch.randperm(len(self.rows), generator=generator).tolist()
        return [self.rows[order[i % len(order)]] for i in range(self.pairs)]

    def paired_losses(
        self, batch: list[Dialogue], x: Tensor, offsets: Tensor, y: Tensor, cuts: Sequence[Cut]
    ) -> Tensor:
        pairs = [
            [self.selector.choose(dialogue, x + sign * offset) for sign in (1, -1)]
            for dialogue, offset in zip(batch, offsets, strict=True)
        ]
        differing = [i for i, (plus, minus) in enumerate(pairs) if plus != minus]
        scores = self.judge(
            [batch[i] for i in differing for _ in range(2)],
            [e for i in differing for e in pairs[i]],
        )
        losses = torch.zeros(1, len(batch), 2, dtype=torch.float64)
        losses[0, differing] = 1 - torch.tensor(scores, dtype=torch.float64).view(-1, 2)
        return losses

    def begin_round(self, x: Tensor, generator: torch.Generator) -> None:
        return None

    def lower_solve(self, y0: Tensor, tilt: Tensor | None) -> Tensor:
        return y0

    def cut_drift(self, batch: list[Dialogue], x: Tensor, cuts: Sequence[Cut]) -> Tensor:
        return torch.zeros(len(cuts))

    def upper_gradient(self, batch: list[Dialogue], x: Tensor, y: Tensor) -> Tensor:
        return torch.zeros_like(y)
