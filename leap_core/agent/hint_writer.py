"""The edge model that writes a hint for each row, as a function of the LoRA weights x."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from leap_core.agent.lora import RowLora
from leap_core.models.language_model import Ids, LanguageModel, by_length
from leap_core.tasks.task import Row, Task
from leap_core.tasks.templates import Filler

_BATCH_TOKENS = 8192


class HintWriter:
    def __init__(self, folder: Path, task: Task, device: torch.device, rank: int) -> None:
        self.task = task
        self.model = LanguageModel(folder, device, cache_encoder=True)
        tokens = self.model.tokens
        self.lora = RowLora(self.model.module, tokens.causal, rank)
        self.fill = Filler(tokens.fits)

    def calibrate(self, rows: Sequence[Row]) -> None:
        with self.lora.calibrating():
            self.model.write(self.prompts(rows), self.task.hint_tokens)

    def prompts(self, rows: Sequence[Row]) -> list[Ids]:
        texts = (self.fill(self.task.hint_template, row.fields) for row in rows)
        return [self.model.tokens.prompt(text) for text in texts]

    def write(self, rows: Sequence[Row], x: Tensor) -> list[str]:
        """Greedy hints. x has shape (n,), or (rows, n) to give every row weights of its own."""
        return [self.model.tokens.text(ids) for ids in self.write_ids(rows, x)]

    def write_ids(
        self, rows: Sequence[Row], x: Tensor, generator: torch.Generator | None = None
    ) -> list[Ids]:
        prompts, hints = self.prompts(rows), {}
        for batch in by_length(prompts, _BATCH_TOKENS):
            with self.lora.applied(x if x.dim() == 1 else x[batch]):
                ids = self.model.write(
                    [prompts[i] for i in batch], self.task.hint_tokens, generator
                )
            hints.update(zip(batch, ids, strict=True))
        return [hints[position] for position in range(len(rows))]

    def log_likelihood(self, rows: Sequence[Row], hints: Sequence[Ids], x: Tensor) -> Tensor:
        """log p(hint | row), differentiable in x. Only the edge model is involved."""
        with self.lora.applied(x):
            return self.model.log_likelihood(self.prompts(rows), hints)
