"""The paper's hinter: a small language model that writes a hint for each row.

The model is frozen. The x of the bilevel problem is the weights of its LoRA (see `lora.py`).
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from leap_core.cloud.meter import Stopwatch
from leap_core.metrics import words_of_any_script
from leap_core.models.devices import Batcher, by_length, frozen_precision
from leap_core.models.language_model import Ids, LanguageModel
from leap_core.problem import Batch, SandwichProblem
from leap_core.sandwich import Hint, Hinter, Trace
from leap_core.solver import Cut
from leap_core.task import Filler, Row, fill
from leap_core.written.lora import RowLora

_BATCH_TOKENS = 8192  # large, because writing keeps no activations
_BACKWARD_ROWS = 16  # hints in one backward pass, which does keep them
_COPIED_WORDS = 4  # a run of this many of a row's words counts as a copy of its text


def sampled_hints(
    problem: SandwichProblem,
    batch: Batch,
    x: Tensor,
    y: Tensor,
    cuts: Sequence[Cut],
    generator: torch.Generator,
) -> Tensor:
    """REINFORCE with a leave-one-out baseline: our alternative to the two-point estimator.

    It samples several hints for each row, as many in all as the two-point estimator would write.
    Gradients pass through the hint writer alone, so the cloud stays a black box. Returns the
    gradients in x of the upper loss F and of each cut's term G, with shape (1 + cuts, n).
    """
    writer = problem.sandwich.hinter
    assert isinstance(writer, HintWriter)
    samples = problem.recipe.samples
    upper = batch.upper[: max(1, 2 * problem.recipe.pairs // samples)]
    lower = batch.lower[: max(1, 2 * len(batch.lower) // samples)] if cuts else []

    rows = [trace.row for trace, _ in upper + lower for _ in range(samples)]
    hint_ids = writer.write_ids(rows, x, generator)
    hinted = [
        Trace(row, hint=writer.noted(row, writer.model.tokens.text(ids)))
        for row, ids in zip(rows, hint_ids, strict=True)
    ]
    hints_by_row = [hinted[i : i + samples] for i in range(0, len(hinted), samples)]
    losses = problem.hint_losses(upper + lower, hints_by_row, len(upper), y, cuts)

    # Dividing by samples − 1 undoes the bias of centring on a mean that includes the sample.
    centred = losses - losses.mean(dim=2, keepdim=True)
    advantages = centred.flatten(1).to(x) / (samples - 1)  # (1 + cuts, hints)
    advantages[0] /= len(upper)
    advantages[1:] /= max(1, len(lower))

    # Each gradient is the sum over hints of advantage · ∇ log p(hint).
    gradients = x.new_zeros(len(advantages), len(x))
    x_leaf = x.detach().requires_grad_()
    informative = advantages.any(dim=0).nonzero()[:, 0].tolist()
    for start in range(0, len(informative), _BACKWARD_ROWS):
        indices = informative[start : start + _BACKWARD_ROWS]
        logprobs = writer.log_likelihood(
            [rows[i] for i in indices], [hint_ids[i] for i in indices], x_leaf
        )
        for gradient, weights in zip(gradients, advantages[:, indices], strict=True):
            if weights.any():
                gradient += torch.autograd.grad(logprobs, x_leaf, weights, retain_graph=True)[0]
    return gradients


class HintWriter(Hinter):
    """Writes each row's hint by greedy decoding, and puts it into the cloud's template."""

    estimators: ClassVar[Mapping[str, Any]] = {"sampled": sampled_hints}
    # For privacy: if true, a hint that copies its row's text is left out of the cloud's prompt.
    withholds_copies = False

    def __init__(
        self, folder: Path, plain: Hinter, device: torch.device, rank: int, is_tuned: bool = False
    ) -> None:
        """Load the model in `folder`, with a LoRA of this rank.

        `plain` supplies the task and the cloud's limit on prompts. Tuning sees each row many
        times, so the model caches its work on prompts unless it `is_tuned` already.
        """
        super().__init__(plain.task, plain.fill.fits, plain.options)
        self.model = LanguageModel(folder, device, frozen_precision(device), not is_tuned)
        self.lora = RowLora(self.model.module, self.model.tokens.causal, rank)
        self.start = self.lora.zeros()
        self.batcher = Batcher(_BATCH_TOKENS, device)
        self.own_fill = Filler(self.model.tokens.fits)  # for its own prompts, not the cloud's
        self.stopwatch = Stopwatch()

    def __call__(self, traces: Sequence[Trace], x: Tensor) -> list[Hint]:
        rows = [trace.row for trace in traces]
        texts = self.write(rows, x)
        return [self.noted(row, text) for row, text in zip(rows, texts, strict=True)]

    def noted(self, row: Row, text: str, template: str | None = None) -> Hint:
        """Build the cloud's request. The hint keeps `text` even if the request withholds it."""
        is_withheld = self.withholds_copies and _copies(text, row)
        hint = super().noted(row, "" if is_withheld else text, template)
        read_whole_row = self.own_fill.fits(fill(self.task.hint_template, row.fields))
        return replace(hint, text=text, shortened=hint.shortened or not read_whole_row)

    def calibrate(self, rows: Sequence[Row]) -> None:
        """Set the LoRA's fixed matrices A from the model's activations on these rows."""
        prompts = self.prompts(rows)

        def run_model(batch_tokens: int) -> None:
            with self.lora.calibrating():
                for indices in by_length(prompts, batch_tokens):
                    self.model.write([prompts[i] for i in indices], self.task.hint_tokens)

        self.batcher.fitting(run_model)

    def prompts(self, rows: Sequence[Row]) -> list[Ids]:
        """The writer's own prompt for each row, as token ids."""
        texts = (self.own_fill(self.task.hint_template, row.fields) for row in rows)
        return [self.model.tokens.prompt(text) for text in texts]

    def write(self, rows: Sequence[Row], x: Tensor) -> list[str]:
        """Greedy hints. x has shape (n,), or (rows, n) to give every row weights of its own."""
        return [self.model.tokens.text(ids) for ids in self.write_ids(rows, x)]

    def write_ids(
        self, rows: Sequence[Row], x: Tensor, generator: torch.Generator | None = None
    ) -> list[Ids]:
        """Hints as token ids: greedy ones, or sampled ones if a random `generator` is given."""
        prompts = self.prompts(rows)

        def write_batch(indices: list[int]) -> list[Ids]:
            batch_prompts = [prompts[i] for i in indices]
            with self.lora.applied(x if x.dim() == 1 else x[indices]):
                return self.model.write(batch_prompts, self.task.hint_tokens, generator)

        with self.stopwatch.timing("hints"):
            return self.batcher.map(prompts, write_batch)

    def log_likelihood(self, rows: Sequence[Row], hints: Sequence[Ids], x: Tensor) -> Tensor:
        """log p(hint | row) for each row, differentiable in x. It needs no call."""
        with self.lora.applied(x):
            return self.model.log_likelihood(self.prompts(rows), hints)


def _copies(hint: str, row: Row) -> bool:
    """Whether the hint holds a run of `_COPIED_WORDS` words from a field, or all of a short one."""
    padded_hint = f" {' '.join(words_of_any_script(hint))} "
    for text in row.fields.values():
        words = words_of_any_script(text)
        if not words:
            continue
        for start in range(max(1, len(words) - _COPIED_WORDS + 1)):
            phrase = " ".join(words[start : start + _COPIED_WORDS])
            if f" {phrase} " in padded_hint:
                return True
    return False
