"""The edge model that writes a hint for each row, as a function of the LoRA weights x."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from leap_core.agent.lora import RowLora
from leap_core.models.batching import Batcher, by_length
from leap_core.models.language_model import Ids, LanguageModel, frozen_precision
from leap_core.stopwatch import Stopwatch
from leap_core.tasks.task import Row, Task
from leap_core.tasks.templates import Filler

_BATCH_TOKENS = 8192


class HintWriter:
    def __init__(
        self,
        folder: Path,
        task: Task,
        device: torch.device,
        rank: int,
        dtype: torch.dtype | None = None,
    ) -> None:
        """`dtype` is the base model's. The LoRA is always float32."""
        self.task, self.batcher = task, Batcher(_BATCH_TOKENS, device)
        self.model = LanguageModel(folder, device, dtype or frozen_precision(device), True)
        tokens = self.model.tokens
        self.lora = RowLora(self.model.module, tokens.causal, rank)
        self.fill, self.stopwatch = Filler(tokens.fits), Stopwatch()

    def calibrate(self, rows: Sequence[Row]) -> None:
        prompts = self.prompts(rows)

        def watch(most_tokens: int) -> None:
            with self.lora.calibrating():
                for batch in by_length(prompts, most_tokens):
                    self.model.write([prompts[i] for i in batch], self.task.hint_tokens)

        self.batcher.fitting(watch)

    def prompts(self, rows: Sequence[Row]) -> list[Ids]:
        texts = (self.fill(self.task.hint_template, row.fields) for row in rows)
        return [self.model.tokens.prompt(text) for text in texts]

    def write(self, rows: Sequence[Row], x: Tensor) -> list[str]:
        """Greedy hints. x has shape (n,), or (rows, n) to give every row weights of its own."""
        return [self.model.tokens.text(ids) for ids in self.write_ids(rows, x)]

    def write_ids(
        self, rows: Sequence[Row], x: Tensor, generator: torch.Generator | None = None
    ) -> list[Ids]:
        prompts, most = self.prompts(rows), self.task.hint_tokens

        def write(batch: list[int]) -> list[Ids]:
            with self.lora.applied(x if x.dim() == 1 else x[batch]):
                return self.model.write([prompts[i] for i in batch], most, generator)

        with self.stopwatch.timing("hints"):
            return self.batcher.map(prompts, write)

    def log_likelihood(self, rows: Sequence[Row], hints: Sequence[Ids], x: Tensor) -> Tensor:
        """log p(hint | row), differentiable in x. Only the edge model is involved."""
        with self.lora.applied(x):
            return self.model.log_likelihood(self.prompts(rows), hints)
