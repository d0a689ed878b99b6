"""The small model that reads a row and the cloud's reply, as a function of all its weights y."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from leap_core.agent.tools import ToolError, run_call
from leap_core.models.batching import Batcher, by_length
from leap_core.models.language_model import Ids, LanguageModel
from leap_core.stopwatch import Stopwatch
from leap_core.tasks.readers import read_reply
from leap_core.tasks.task import Row, Task
from leap_core.tasks.templates import Filler

Example = tuple[Row, str]  # a row, and the cloud's reply to it
_BATCH_TOKENS = 1024
_WRITING_TOKENS = 4096  # each step of writing reads every weight, so it pays to share it widely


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
        self.fill, self.stopwatch = Filler(self.model.tokens.fits), Stopwatch()
        self._scoring = Batcher(_BATCH_TOKENS, device)
        self._writing = Batcher(_WRITING_TOKENS, device)
        # A dense gradient of the embeddings is a fifth of all weights, and nearly all zeros.
        for layer in self.model.module.modules():
            if isinstance(layer, torch.nn.Embedding) and device.type == "cpu":
                layer.sparse = layer.num_embeddings >= len(self.model.tokens.tokenizer)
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
        prompts = self._prompts(examples)
        with self.stopwatch.timing("adapter scoring"):
            losses = self._scoring.map(
                prompts, lambda b: self._losses(examples, prompts, b).tolist()
            )
        return torch.tensor(losses, dtype=torch.float64)

    @torch.enable_grad()
    def gradient(self, examples: Sequence[Example], y: Tensor) -> Tensor:
        """The gradient in y of the mean of `losses`."""
        self.bind(y)
        prompts, gradient = self._prompts(examples), torch.empty_like(y)

        def accumulate(most_tokens: int) -> Tensor:
            for weight, view in self._views(gradient.zero_()):
                weight.requires_grad_().grad = view
            for batch in by_length(prompts, most_tokens):
                (self._losses(examples, prompts, batch).sum() / len(examples)).backward()
            return gradient

        try:
            with self.stopwatch.timing("adapter gradients"):
                return self._scoring.fitting(accumulate)
        finally:
            self.model.module.requires_grad_(False).zero_grad()

    @torch.no_grad()
    def opinions(self, examples: Sequence[Example], y: Tensor) -> list[Opinion]:
        self.bind(y)
        with self.stopwatch.timing("adapter scoring"):
            return self._opinions(examples)

    def _opinions(self, examples: Sequence[Example]) -> list[Opinion]:
        prompts = self._prompts(examples)
        if self.task.kind != "choice":
            return self._writing.map(prompts, lambda b: list(self._write([prompts[i] for i in b])))

        def choose(batch: list[int]) -> list[Opinion]:
            options = [self.task.options(examples[i][0]) for i in batch]
            return list(self._choose([prompts[i] for i in batch], options))

        copies = max(1, len(self.task.labels or self.task.option_fields) // 4)
        return self._scoring.map(prompts, choose, copies)

    def _choose(self, prompts: list[Ids], options: list[list[str]]) -> Iterator[Opinion]:
        repeated = [prompt for prompt in prompts for _ in options[0]]
        targets = [self.model.tokens.target(option) for row in options for option in row]
        scores = self.model.log_likelihood(repeated, targets).view(len(prompts), -1).log_softmax(1)
        for allowed, row in zip(options, scores.tolist(), strict=True):
            best = allowed[row.index(max(row))]
            yield Opinion(best, best, row)

    def _write(self, prompts: list[Ids]) -> Iterator[Opinion]:
        written, scores = self.model.write_scored(prompts, self.task.answer_tokens)
        for ids, logprob in zip(written, scores, strict=True):
            text = self.model.tokens.text(ids)
            try:
                answer = run_call(text) if self.task.kind == "tool" else text
            except ToolError:
                answer = ""
            yield Opinion(text, answer or None, [logprob])

    def _losses(self, examples: Sequence[Example], prompts: list[Ids], batch: list[int]) -> Tensor:
        rows = [examples[i][0] for i in batch]
        most = self.task.answer_tokens
        targets = [self.model.tokens.target(row.call or row.answer, most=most) for row in rows]
        return -self.model.log_likelihood([prompts[i] for i in batch], targets)

    def _prompts(self, examples: Sequence[Example]) -> list[Ids]:
        return [self.model.tokens.prompt(self._prompt(*example)) for example in examples]

    def _prompt(self, row: Row, reply: str) -> str:
        template, values = self.task.adapter_template, {**row.fields, "reply": reply}
        if "{read}" in template:
            values["read"] = read_reply(self.task, row, reply) or ""
        return self.fill(template, values)

    def _views(self, flat: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        parts = flat.split([weight.numel() for weight in self._weights])
        return ((w, part.view_as(w)) for w, part in zip(self._weights, parts, strict=True))
