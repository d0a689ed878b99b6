"""The small model that reads a row and the cloud's reply, as a function of all its weights y."""

import math
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from leap_core.cloud.meter import Stopwatch
from leap_core.models.devices import Batcher, by_length
from leap_core.models.language_model import Ids, LanguageModel
from leap_core.problem import Recipe
from leap_core.sandwich import Adapter, LabelledTrace, Opinion, Trace
from leap_core.task import Filler, Task, fill
from leap_core.tools import answer_of
from leap_core.written.blend import Blend

_BATCH_TOKENS = 1024
_WRITING_TOKENS = 4096  # each step of writing reads every weight, so it pays to share it widely
_SILENT = Opinion(None, 0.0)


class LanguageAdapter(Adapter):
    """Its `Opinion.candidates` hold what it wrote: a label, a short text or a tool call."""

    usual_confidence = 0.0  # of an answer for which it has no probability

    def __init__(self, folder: Path, task: Task, device: torch.device, blend: Blend) -> None:
        self.task, self.blend = task, blend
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

    def blended(self, blend: Blend) -> Self:
        """The same model, with another say against the cloud."""
        other = copy(self)
        other.blend = blend
        return other

    def conclude(self, traces: Sequence[Trace], y: Tensor) -> list[Trace]:
        opinions = self.opinions(traces, y) if self.blend.adapter > 0 else [_SILENT] * len(traces)
        concluded = []
        for trace, opinion in zip(traces, opinions, strict=True):
            is_cut = not self.fill.fits(fill(self.task.adapter_template, self._values(trace)))
            trace = replace(trace, weighed=replace(opinion, shortened=is_cut))
            answer, chance = self.blend.verdict(self.task, trace)
            chance = self.usual_confidence * (answer is not None) if chance is None else chance
            concluded.append(replace(trace, answer=answer, confidence=chance))
        return concluded

    def seen(self, trace: Trace) -> str:
        return trace.reply.text

    def solve(
        self, solved: Sequence[LabelledTrace], y0: Tensor, tilt: Tensor | None, recipe: Recipe
    ) -> Tensor:
        y = y0.clone()
        optimizer = torch.optim.AdamW(
            [y], lr=recipe.adapter_rate, eps=recipe.damping, weight_decay=0.0, fused=True
        )
        for start in range(0, len(solved), recipe.batch):
            gradient = self.gradient(solved[start : start + recipe.batch], y)
            y.grad = gradient if tilt is None else gradient.sub_(tilt)
            optimizer.step()
            optimizer.zero_grad()
        return y

    @torch.no_grad()
    def losses(self, solved: Sequence[LabelledTrace], y: Tensor) -> Tensor:
        """The negative log-likelihood of each row's answer, or of its tool call."""
        self.bind(y)
        prompts = self._prompts(trace for trace, _ in solved)
        with self.stopwatch.timing("adapter scoring"):
            losses = self._scoring.map(prompts, lambda b: self._losses(solved, prompts, b).tolist())
        return torch.tensor(losses, dtype=torch.float64)

    @torch.enable_grad()
    def gradient(self, solved: Sequence[LabelledTrace], y: Tensor) -> Tensor:
        """The gradient in y of the mean of `losses`."""
        self.bind(y)
        prompts, gradient = self._prompts(trace for trace, _ in solved), torch.empty_like(y)

        def accumulate(most_tokens: int) -> Tensor:
            for weight, view in self._views(gradient.zero_()):
                weight.requires_grad_().grad = view
            for batch in by_length(prompts, most_tokens):
                (self._losses(solved, prompts, batch).sum() / len(solved)).backward()
            return gradient

        try:
            with self.stopwatch.timing("adapter gradients"):
                return self._scoring.fitting(accumulate)
        finally:
            self.model.module.requires_grad_(False).zero_grad()

    @torch.no_grad()
    def opinions(self, traces: Sequence[Trace], y: Tensor) -> list[Opinion]:
        self.bind(y)
        prompts = self._prompts(traces)

        def write(batch: list[int]) -> list[Opinion]:
            return list(self._write([prompts[i] for i in batch]))

        def choose(batch: list[int]) -> list[Opinion]:
            options = [self.task.options(traces[i].row) for i in batch]
            return list(self._choose([prompts[i] for i in batch], options))

        copies = max(1, len(self.task.labels or self.task.option_fields) // 4)
        with self.stopwatch.timing("adapter scoring"):
            if self.task.kind != "choice":
                return self._writing.map(prompts, write)
            return self._scoring.map(prompts, choose, copies)

    def _choose(self, prompts: list[Ids], options: list[list[str]]) -> Iterator[Opinion]:
        repeated = [prompt for prompt in prompts for _ in options[0]]
        targets = [self.model.tokens.target(option) for row in options for option in row]
        scores = self.model.log_likelihood(repeated, targets).view(len(prompts), -1).log_softmax(1)
        for allowed, own in zip(options, scores.cpu().double(), strict=True):
            best = allowed[int(own.argmax())]
            yield Opinion(best, math.exp(own.max()), allowed, own, [best])

    def _write(self, prompts: list[Ids]) -> Iterator[Opinion]:
        written, scores = self.model.write_scored(prompts, self.task.answer_tokens)
        for ids, logprob in zip(written, torch.tensor(scores, dtype=torch.float64), strict=True):
            answer = answer_of(self.task, text := self.model.tokens.text(ids))
            yield Opinion(
                answer, math.exp(logprob) if answer else 0.0, [answer], logprob[None], [text]
            )

    def _losses(
        self, solved: Sequence[LabelledTrace], prompts: list[Ids], batch: list[int]
    ) -> Tensor:
        rows, most = [solved[i].truth for i in batch], self.task.answer_tokens
        targets = [self.model.tokens.target(row.call or row.answer, most=most) for row in rows]
        return -self.model.log_likelihood([prompts[i] for i in batch], targets)

    def _prompts(self, traces: Iterable[Trace]) -> list[Ids]:
        texts = (self.fill(self.task.adapter_template, self._values(trace)) for trace in traces)
        return list(map(self.model.tokens.prompt, texts))

    def _values(self, trace: Trace) -> dict[str, str]:
        read = {"read": trace.read or ""} if "{read}" in self.task.adapter_template else {}
        return {**trace.row.fields, "reply": trace.reply.text, **read}

    def _views(self, flat: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        parts = flat.split([weight.numel() for weight in self._weights])
        return ((w, part.view_as(w)) for w, part in zip(self._weights, parts, strict=True))
