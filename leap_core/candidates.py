"""A hinter that picks one of a row's candidate hints with a linear scorer."""

from collections.abc import Sequence

import torch
from torch import Tensor

from leap_core.errors import InputError
from leap_core.sandwich import Hint, Hinter, Trace
from leap_core.task import Row, Task


class CandidateHinter(Hinter):
    """Gives each row the candidate whose features have the largest inner product with x.

    A tie goes to the earlier candidate, so the starting weights x = 0 pick each row's first.

    Args:
        task: its cloud template takes the chosen candidate as `{hint}`.
        rows: every row that the hinter will be asked about.
        candidates: for each row, the texts to choose from.
        features: shape (rows, most candidates, n), on the device that x is to live on. Entries
            beyond a row's last candidate are ignored.
    """

    def __init__(
        self,
        task: Task,
        rows: Sequence[Row],
        candidates: Sequence[Sequence[str]],
        features: Tensor,
    ) -> None:
        super().__init__(task)
        counts = [len(texts) for texts in candidates]
        if not len(rows) == len(counts) == len(features):
            raise InputError("`rows`, `candidates` and `features` must have one entry a row.")
        if not all(1 <= count <= features.shape[1] for count in counts):
            raise InputError("Every row needs at least one candidate, and features for each.")
        self.features = features
        self.start = features.new_zeros(features.shape[2])
        self.hints = [
            [self.noted(row, text) for text in texts]
            for row, texts in zip(rows, candidates, strict=True)
        ]
        self._row_numbers = {_key(row): number for number, row in enumerate(rows)}
        slots = torch.arange(features.shape[1], device=features.device)
        self.is_padding = slots >= slots.new_tensor(counts)[:, None]

    def __call__(self, traces: Sequence[Trace], x: Tensor) -> list[Hint]:
        row_numbers = self.row_numbers([trace.row for trace in traces])
        choices = self.scores(row_numbers, x).argmax(dim=1).tolist()
        return [self.hints[row][choice] for row, choice in zip(row_numbers, choices, strict=True)]

    def row_numbers(self, rows: Sequence[Row]) -> list[int]:
        """Return the position of each row among those that the hinter was built with."""
        try:
            return [self._row_numbers[_key(row)] for row in rows]
        except KeyError:
            raise InputError("This hinter has no candidates for one of the rows.") from None

    def scores(self, row_numbers: Sequence[int], x: Tensor) -> Tensor:
        """Score the rows' candidates under x, of shape (n,) or (rows, n).

        The result has shape (rows, most candidates), with −∞ where a row has no candidate.
        """
        index = torch.tensor(row_numbers, dtype=torch.long, device=self.features.device)
        scores = (self.features[index] @ x.unsqueeze(-1)).squeeze(-1)
        return scores.masked_fill(self.is_padding[index], -torch.inf)


def _key(row: Row) -> tuple[str, ...]:
    return tuple(row.fields.values())
