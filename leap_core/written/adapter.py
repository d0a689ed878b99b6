"""The paper's adapter: a small language model that reads a row and the cloud's reply.

All the model's weights, flattened into one vector, are the y of the bilevel problem.
"""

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
from leap_core.sandwich import Adapter, LabelledTrace, Opinion, Sandwich, Trace
from leap_core.task import Filler, Row, Task, fill
from leap_core.tools import answer_of
from leap_core.written.blend import Blend, fit_blend

_SCORING_BATCH_TOKENS = 1024  # small, because a backward pass keeps every activation
_WRITING_BATCH_TOKENS = 4096  # larger, because each decoding step reads all weights once a batch
_OPTIONS_AS_ONE_ROW = 4  # scoring this many options takes about the memory of one training row
_NO_OPINION = Opinion(None, 0.0)


class LanguageAdapter(Adapter):
    """Predicts a label, a short text or a tool call. `blend` weighs that against the cloud's."""

    usual_confidence = 0.0  # reported for an answer that comes from the cloud with no probability

    def __init__(self, folder: Path, task: Task, device: torch.device, blend: Blend) -> None:
        super().__init__(task)
        self.blend = blend
        self.model = LanguageModel(folder, device)
        self.fill = Filler(self.model.tokens.fits)
        self.stopwatch = Stopwatch()
        self._scoring = Batcher(_SCORING_BATCH_TOKENS, device)
        self._writing = Batcher(_WRITING_BATCH_TOKENS, device)
        # The token embeddings are a fifth of all weights, and their gradient is nearly all zeros.
        for layer in self.model.module.modules():
            if isinstance(layer, torch.nn.Embedding) and device.type == "cpu":
                layer.sparse = layer.num_embeddings >= len(self.model.tokens.tokenizer)
        self._weights = list(self.model.module.parameters())
        self.start = torch.cat([weight.flatten() for weight in self._weights])
        self.bind(self.start)

    def bind(self, y: Tensor) -> None:
        """Load y into the model, by making each parameter a view of it. Nothing is copied."""
        for weight, view in self._views(y):
            weight.data = view

    def blended(self, blend: Blend) -> Self:
        """Return an adapter that shares this model, with another weighting against the cloud."""
        other = copy(self)
        other.blend = blend
        return other

    def conclude(self, traces: Sequence[Trace], y: Tensor) -> list[Trace]:
        """Combine the model's prediction with the cloud's answer, as `blend` says."""
        is_used = self.blend.adapter > 0
        opinions = self.opinions(traces, y) if is_used else [_NO_OPINION] * len(traces)
        concluded = []
        for trace, opinion in zip(traces, opinions, strict=True):
            whole_prompt = fill(self.task.adapter_template, self._template_values(trace))
            opinion = replace(opinion, shortened=not self.fill.fits(whole_prompt))
            trace = replace(trace, adapter_opinion=opinion)
            answer, confidence = self.blend.verdict(self.task, trace)
            if confidence is None:
                confidence = 0.0 if answer is None else self.usual_confidence
            concluded.append(replace(trace, answer=answer, confidence=confidence))
        return concluded

    def validate(self, sandwich: Sandwich, rows: Sequence[Row]) -> tuple[Sandwich, list[Trace]]:
        """Fit the blend on the validation rows. Return the sandwich with it, and its answers."""
        # Any weight above 0 makes `conclude` run the model, whose predictions the fit needs.
        predicting = replace(sandwich, adapter=self.blended(Blend(adapter=1.0)))
        traces = predicting.send(sandwich.look(rows))
        blend = fit_blend(self.task, rows, traces)
        traces = [replace(trace, answer=blend.verdict(self.task, trace)[0]) for trace in traces]
        return replace(sandwich, adapter=self.blended(blend)), traces

    def seen(self, trace: Trace) -> str:
        """The only input of the model that a hint can change: the reply's text."""
        return trace.reply.text

    def solve(
        self, examples: Sequence[LabelledTrace], y0: Tensor, tilt: Tensor | None, recipe: Recipe
    ) -> Tensor:
        """The lower solve: one pass of AdamW over the examples, on the loss minus tilt·y."""
        y = y0.clone()
        optimizer = torch.optim.AdamW(
            [y], lr=recipe.adapter_rate, eps=recipe.damping, weight_decay=0.0, fused=True
        )
        for start in range(0, len(examples), recipe.batch):
            gradient = self.gradient(examples[start : start + recipe.batch], y)
            y.grad = gradient if tilt is None else gradient.sub_(tilt)
            optimizer.step()
            optimizer.zero_grad()
        return y

    @torch.no_grad()
    def losses(self, examples: Sequence[LabelledTrace], y: Tensor) -> Tensor:
        """The negative log-likelihood of each example's true answer, or of its true tool call."""
        self.bind(y)
        prompts = self._prompts(trace for trace, _ in examples)

        def score_batch(indices: list[int]) -> list[float]:
            return self._batch_losses(examples, prompts, indices).tolist()

        with self.stopwatch.timing("adapter scoring"):
            losses = self._scoring.map(prompts, score_batch)
        return torch.tensor(losses, dtype=torch.float64)

    @torch.enable_grad()
    def gradient(self, examples: Sequence[LabelledTrace], y: Tensor) -> Tensor:
        """The gradient in y of the mean of `losses`, as one flat tensor."""
        self.bind(y)
        prompts = self._prompts(trace for trace, _ in examples)
        gradient = torch.empty_like(y)

        def accumulate(batch_tokens: int) -> Tensor:
            # Each parameter's `.grad` is a view of `gradient`, so autograd sums straight into it.
            for weight, view in self._views(gradient.zero_()):
                weight.requires_grad_().grad = view
            for indices in by_length(prompts, batch_tokens):
                batch_losses = self._batch_losses(examples, prompts, indices)
                (batch_losses.sum() / len(examples)).backward()
            return gradient

        try:
            with self.stopwatch.timing("adapter gradients"):
                # This calls `accumulate` again with smaller batches if memory runs out.
                return self._scoring.fitting(accumulate)
        finally:
            self.model.module.requires_grad_(False).zero_grad()

    @torch.no_grad()
    def opinions(self, traces: Sequence[Trace], y: Tensor) -> list[Opinion]:
        """The model's own prediction for each trace: its likeliest option, or a text it writes."""
        self.bind(y)
        prompts = self._prompts(traces)

        def write(indices: list[int]) -> list[Opinion]:
            return list(self._write([prompts[i] for i in indices]))

        def choose(indices: list[int]) -> list[Opinion]:
            options = [self.task.options(traces[i].row) for i in indices]
            return list(self._choose([prompts[i] for i in indices], options))

        with self.stopwatch.timing("adapter scoring"):
            if self.task.kind != "choice":
                return self._writing.map(prompts, write)
            option_count = len(self.task.labels or self.task.option_fields)
            rows_per_prompt = max(1, option_count // _OPTIONS_AS_ONE_ROW)
            return self._scoring.map(prompts, choose, rows_per_prompt)

    def _choose(self, prompts: list[Ids], options: list[list[str]]) -> Iterator[Opinion]:
        """Rank each prompt's options by their likelihood as its continuation."""
        repeated_prompts = [prompt for prompt in prompts for _ in options[0]]
        targets = [self.model.tokens.target(option) for listed in options for option in listed]
        likelihoods = self.model.log_likelihood(repeated_prompts, targets)
        logprobs = likelihoods.view(len(prompts), -1).log_softmax(1).cpu().double()
        for row_options, row_logprobs in zip(options, logprobs, strict=True):
            best = row_options[int(row_logprobs.argmax())]
            yield Opinion(best, math.exp(row_logprobs.max()), row_options, row_logprobs, [best])

    def _write(self, prompts: list[Ids]) -> Iterator[Opinion]:
        """Decode an answer greedily. In a task with a tool, the text is a call, which is run."""
        outputs, scores = self.model.write_scored(prompts, self.task.answer_tokens)
        logprobs = torch.tensor(scores, dtype=torch.float64)
        for token_ids, logprob in zip(outputs, logprobs, strict=True):
            text = self.model.tokens.text(token_ids)
            answer = answer_of(self.task, text)
            confidence = math.exp(logprob) if answer else 0.0
            yield Opinion(answer, confidence, [answer], logprob[None], [text])

    def _batch_losses(
        self, examples: Sequence[LabelledTrace], prompts: list[Ids], indices: list[int]
    ) -> Tensor:
        """The negative log-likelihoods of the examples at `indices`, in one forward pass."""
        rows = [examples[i].truth for i in indices]
        texts = [row.call or row.answer for row in rows]
        targets = [self.model.tokens.target(text, most=self.task.answer_tokens) for text in texts]
        return -self.model.log_likelihood([prompts[i] for i in indices], targets)

    def _prompts(self, traces: Iterable[Trace]) -> list[Ids]:
        """Fill the adapter's template for each trace, truncate it to fit, and tokenise it."""
        template = self.task.adapter_template
        texts = (self.fill(template, self._template_values(trace)) for trace in traces)
        return [self.model.tokens.prompt(text) for text in texts]

    def _template_values(self, trace: Trace) -> dict[str, str]:
        values = {**trace.row.fields, "reply": trace.reply.text}
        if "{read}" in self.task.adapter_template:
            values["read"] = trace.read or ""
        return values

    def _views(self, flat: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Pair each parameter with the slice of `flat` that stands for it, in its shape."""
        slices = flat.split([weight.numel() for weight in self._weights])
        for weight, weight_slice in zip(self._weights, slices, strict=True):
            yield weight, weight_slice.view_as(weight)
