"""The small model that reads a row and the cloud's reply, as a function of all its weights y."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from leap_core.agent.tools import ToolError, run_call
from leap_core.models.language_model import Ids, LanguageModel, by_length
from leap_core.tasks.task import Row, Task
from leap_core.tasks.templates import Filler

Example = tuple[Row, str]  # a row, and the cloud's reply to it
_BATCH_TOKENS = 1024


@dataclass(frozen=True)
class Opinion:
    """What the adapter would answer, before it is weighed against the cloud."""

    written: str  # a label, a short text or a tool call
    answer: str | None  # None if the call is not one that a tool can run
    logprobs: list[float]  # of each option of a choice; otherwise one, of what was written


class Adapter:
    def __init__(self, folder: Path, task: Task, device: torch.device) -> None:
        self.task = task
        self.model = LanguageModel(folder, device)
        self.fill = Filler(self.model.tokens.fits)
        self._weights = list(self.model.module.parameters())
        self.start = torch.cat([weight.flatten() for weight in self._weights])
        self.bind(self.start)

    def bind(self, y: Tensor) -> None:
        """Make the model's weights views of y, which copies nothing."""
        for weight, view in self._views(y):
            weight.data = view

    @torch.no_grad()
    def losses(self, examples: Sequence[Example], y: Tensor) -> Tensor:
        """The negative log-likelihood of each row's answer, or of its tool call."""
        self.bind(y)
        losses = torch.zeros(len(examples), dtype=torch.float64)
        for batch, values in self._batched_losses(examples):
            losses[batch] = values.double().cpu()
        return losses

    @torch.enable_grad()
    def gradient(self, examples: Sequence[Example], y: Tensor) -> Tensor:
        """The gradient in y of the mean of `losses`."""
        self.bind(y)
        gradient = torch.zeros_like(y)
        for weight, view in self._views(gradient):
            weight.requires_grad_().grad = view
        for _, values in self._batched_losses(examples):
            (values.sum() / len(examples)).backward()
        self.model.module.requires_grad_(False).zero_grad()
        return gradient

    @torch.no_grad()
    def opinions(self, examples: Sequence[Example], y: Tensor) -> list[Opinion]:
        self.bind(y)
        prompts, opinions = self._prompts(examples), {}
        copies = max(1, len(self.task.labels or self.task.option_fields) // 4)
        for batch in by_length(prompts, _BATCH_TOKENS // copies):
            chosen = [prompts[i] for i in batch]
            if self.task.kind == "choice":
                formed = self._choose(chosen, [self.task.options(examples[i][0]) for i in batch])
            else:
                formed = self._write(chosen)
            opinions.update(zip(batch, formed, strict=True))
        return [opinions[position] for position in range(len(examples))]

    def _choose(self, prompts: list[Ids], options: list[list[str]]) -> Iterator[Opinion]:
        repeated = [prompt for prompt in prompts for _ in options[0]]
        targets = [self.model.tokens.target(option) for row in options for option in row]
        scores = self.model.log_likelihood(repeated, targets).view(len(prompts), -1).log_softmax(1)
        for allowed, best, row in zip(options, scores.argmax(1), scores.tolist(), strict=True):
            yield Opinion(allowed[best], allowed[best], row)

    def _write(self, prompts: list[Ids]) -> Iterator[Opinion]:
        written = self.model.write(prompts, self.task.answer_tokens)
        scores = self.model.log_likelihood(prompts, written).tolist()
        for ids, logprob in zip(written, scores, strict=True):
            text = self.model.tokens.text(ids)
            try:
                answer = run_call(text) if self.task.kind == "tool" else text
            except ToolError:
                answer = ""
            yield Opinion(text, answer or None, [logprob])

    def _batched_losses(self, examples: Sequence[Example]) -> Iterator[tuple[list[int], Tensor]]:
        prompts = self._prompts(examples)
        targets = [self.model.tokens.target(row.call or row.answer) for row, _ in examples]
        for batch in by_length(prompts, _BATCH_TOKENS):
            chosen = [prompts[i] for i in batch], [targets[i] for i in batch]
            yield batch, -self.model.log_likelihood(*chosen)

    def _prompts(self, examples: Sequence[Example]) -> list[Ids]:
        values = ({**row.fields, "reply": reply} for row, reply in examples)
        return [self.model.tokens.prompt(self.fill(self.task.adapter_template, v)) for v in values]

    def _views(self, flat: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        parts = flat.split([weight.numel() for weight in self._weights])
        return ((w, part.view_as(w)) for w, part in zip(self._weights, parts, strict=True))
