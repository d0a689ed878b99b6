"""The language model that writes a hint for each row. x is the B of its LoRA, flattened."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from leap_core.cloud.meter import Stopwatch
from leap_core.errors import InputError
from leap_core.metrics import words_of_any_script
from leap_core.models.devices import Batcher, by_length, frozen_precision
from leap_core.models.language_model import Ids, LanguageModel
from leap_core.problem import Batch, SandwichProblem
from leap_core.sandwich import Hint, Hinter, Trace
from leap_core.solver import Cut
from leap_core.task import Filler, Row, fill

_CROSS_ATTENTION = re.compile(r"decoder\..*(EncDecAttention\.o|encoder_attn\.out_proj)$")
_SELF_ATTENTION = re.compile(r"(attn|attention)\.(o_proj|c_proj|out_proj|dense)$")

Hook = Callable[[int, nn.Module, tuple[Tensor, ...], Tensor], Tensor | None]


class RowLora:
    """A plain LoRA whose B may differ from row to row of a batch. A and the base weights stay."""

    def __init__(self, model: PreTrainedModel, causal: bool, rank: int) -> None:
        """On the cross-attention outputs, or on a causal model's later attention outputs."""
        pattern = _SELF_ATTENTION if causal else _CROSS_ATTENTION
        writing = set(model.get_decoder().modules())  # and not a part that sees or hears
        found = [(n, m) for n, m in model.named_modules() if m in writing and pattern.search(n)]
        if not found:
            raise InputError(f"{type(model).__name__} has no attention layer known to LEAP's LoRA.")
        self.layers = dict(found[len(found) // 2 :] if causal else found)
        self.transposed = isinstance(found[0][1], Conv1D)
        weights = [m.weight.T if self.transposed else m.weight for m in self.layers.values()]
        # Gemma 4's layers differ in their inputs, so a narrower layer's A is padded with zeros.
        self.widths = [weight.shape[1] for weight in weights]
        self.b_shape = (len(self.layers), len(weights[0]), rank)
        self.a = torch.zeros(len(self.layers), rank, max(self.widths), device=weights[0].device)

    def a_of(self, layer: int) -> Tensor:
        """A view of one layer's A, without its padding."""
        return self.a[layer, :, : self.widths[layer]]

    def zeros(self) -> Tensor:
        return self.a.new_zeros(self.b_shape).flatten()

    @contextmanager
    def applied(self, x: Tensor) -> Iterator[None]:
        """Within the block the model runs with x: shape (n,) for all rows, or (rows, n)."""
        b = x.view(-1, *self.b_shape).transpose(-1, -2)

        def add(layer: int, _: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
            change = (inputs[0].to(b.dtype) @ self.a_of(layer).T) @ b[:, layer]
            return output + change.to(output)

        with self._hooked(add):
            yield

    @contextmanager
    def calibrating(self) -> Iterator[None]:
        """Choose each A from what runs in the block, which needs no label and no cloud.

        Its rows become the principal axes of the layer's input, so that B can respond to what
        tells rows apart. They are scaled so that a B with entries of size ν moves the layer's
        output by about ν of its own size: one radius then suits every layer and model.
        """
        seen: list[list[Tensor]] = [[] for _ in self.layers]
        sizes: list[list[Tensor]] = [[] for _ in self.layers]

        def watch(layer: int, _: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
            # Only the newest position: padding and a causal model's first token are outliers.
            seen[layer].append(inputs[0][:, -1].float())
            sizes[layer].append(output[:, -1].float().square().mean(dim=-1))

        with self._hooked(watch):
            yield
        rank = self.a.shape[1]
        for layer in range(len(self.layers)):
            inputs = torch.cat(seen[layer])
            moments, vectors = torch.linalg.eigh(inputs.double().T @ inputs.double() / len(inputs))
            axes = vectors[:, -rank:].flip(1).T
            # An eigenvector's sign is the linear algebra library's choice; make it ours.
            axes = axes * axes.gather(1, axes.abs().argmax(dim=1, keepdim=True)).sign()
            spread = moments[-rank:].flip(0).clamp(min=1e-6 * float(moments[-1])).sqrt()
            size = (torch.cat(sizes[layer]).mean() / rank).sqrt()
            self.a_of(layer).copy_(axes / spread[:, None] * size)

    @contextmanager
    def _hooked(self, hook: Hook) -> Iterator[None]:
        layers = enumerate(self.layers.values())
        handles = [layer.register_forward_hook(partial(hook, index)) for index, layer in layers]
        try:
            yield
        finally:
            for handle in handles:
                handle.remove()


_BATCH_TOKENS = 8192
_BACKWARD_ROWS = 16
_COPIED_WORDS = 4


class HintWriter(Hinter):
    keeps_rows = False  # whether a hint that copies its row is held back

    def __init__(
        self, folder: Path, plain: Hinter, device: torch.device, rank: int, is_tuned: bool = False
    ) -> None:
        """Its prompts suit `plain`'s cloud. Unless it `is_tuned` it will see each row often."""
        super().__init__(plain.task, plain.fill.fits, plain.options)
        self.model = LanguageModel(folder, device, frozen_precision(device), not is_tuned)
        self.lora = RowLora(self.model.module, self.model.tokens.causal, rank)
        self.start, self.batcher = self.lora.zeros(), Batcher(_BATCH_TOKENS, device)
        self.own_fill, self.stopwatch = Filler(self.model.tokens.fits), Stopwatch()

    def __call__(self, traces: Sequence[Trace], x: Tensor) -> list[Hint]:
        rows = [trace.row for trace in traces]
        return list(map(self.noted, rows, self.write(rows, x)))

    def noted(self, row: Row, text: str, template: str | None = None) -> Hint:
        hint = super().noted(row, "" if self.keeps_rows and _copies(text, row) else text, template)
        is_whole = self.own_fill.fits(fill(self.task.hint_template, row.fields))
        return replace(hint, text=text, shortened=hint.shortened or not is_whole)

    def calibrate(self, rows: Sequence[Row]) -> None:
        prompts = self.prompts(rows)

        def watch(most_tokens: int) -> None:
            with self.lora.calibrating():
                for batch in by_length(prompts, most_tokens):
                    self.model.write([prompts[i] for i in batch], self.task.hint_tokens)

        self.batcher.fitting(watch)

    def prompts(self, rows: Sequence[Row]) -> list[Ids]:
        texts = (self.own_fill(self.task.hint_template, row.fields) for row in rows)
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


def _copies(hint: str, row: Row) -> bool:
    """Whether the hint holds all of a cell, or a run of its words."""
    said = f" {' '.join(words_of_any_script(hint))} "
    for words in filter(None, map(words_of_any_script, row.fields.values())):
        starts = range(max(1, len(words) - _COPIED_WORDS + 1))
        if any(f" {' '.join(words[i : i + _COPIED_WORDS])} " in said for i in starts):
            return True
    return False


def sampled_hints(
    problem: SandwichProblem,
    batch: Batch,
    x: Tensor,
    y: Tensor,
    cuts: Sequence[Cut],
    generator: torch.Generator,
) -> Tensor:
    """An estimator that is not the paper's: the score function, from as many hints as pairs have.

    Gradients pass through the hint writer alone. The cloud stays a black box.
    """
    writer, samples = problem.sandwich.hinter, problem.recipe.samples
    assert isinstance(writer, HintWriter)
    upper = batch.upper[: max(1, 2 * problem.recipe.pairs // samples)]
    lower = batch.lower[: max(1, 2 * len(batch.lower) // samples)] if cuts else []
    repeated = [trace.row for trace, _ in upper + lower for _ in range(samples)]
    ids = writer.write_ids(repeated, x, generator)
    hints = map(writer.noted, repeated, map(writer.model.tokens.text, ids))
    hinted = [Trace(row, hint=hint) for row, hint in zip(repeated, hints, strict=True)]
    grouped = [hinted[i : i + samples] for i in range(0, len(hinted), samples)]
    losses = problem.hint_losses(upper + lower, grouped, len(upper), y, cuts)

    # Dividing by samples − 1 undoes the bias of centring on a mean that includes the sample.
    weights = (losses - losses.mean(dim=2, keepdim=True)).flatten(1).to(x) / (samples - 1)
    weights[0] /= len(upper)
    weights[1:] /= max(1, len(lower))
    gradients, point = x.new_zeros(len(weights), len(x)), x.detach().requires_grad_()
    useful = weights.any(dim=0).nonzero()[:, 0].tolist()
    for start in range(0, len(useful), _BACKWARD_ROWS):
        part = useful[start : start + _BACKWARD_ROWS]
        logprobs = writer.log_likelihood([repeated[i] for i in part], [ids[i] for i in part], point)
        for gradient, own in zip(gradients, weights[:, part], strict=True):
            if own.any():
                gradient += torch.autograd.grad(logprobs, point, own, retain_graph=True)[0]
    return gradients
