"""Writing and scoring token sequences with an encoder-decoder or a causal model."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from leap_core.models.loading import loading_from, require_weights
from leap_core.models.tokens import Tokens

Ids = list[int]
_CACHED_TOKENS = 100_000  # of encoder states: about 200 MB for flan-t5-small


class LanguageModel:
    """Dropout is always off, and no decoding option comes from the model's own files."""

    def __init__(
        self,
        folder: Path,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        cache_encoder: bool = False,
    ) -> None:
        """`cache_encoder` computes a prompt's states once: the encoder must then never change."""
        self.tokens, self.device = Tokens(folder), device
        kind = AutoModelForCausalLM if self.tokens.causal else AutoModelForSeq2SeqLM
        safely = {"use_safetensors": True, "trust_remote_code": False}
        with loading_from(folder):
            self.module, loaded = kind.from_pretrained(
                folder, dtype=dtype, output_loading_info=True, **safely
            )
            require_weights(loaded)
            self.module.to(device).eval().requires_grad_(False)
        self._states: dict[tuple[int, ...], Tensor] | None = {} if cache_encoder else None

    def write(
        self, prompts: Sequence[Ids], most: int, generator: torch.Generator | None = None
    ) -> list[Ids]:
        """Greedy continuations, or sampled ones given a generator, with their end token if any."""
        return self._ended([token for token, _ in self._decode(prompts, most, generator)])

    def write_scored(self, prompts: Sequence[Ids], most: int) -> tuple[list[Ids], list[float]]:
        """Greedy continuations, and the log-likelihood of each."""
        tokens, scores = [], []
        for token, logits in self._decode(prompts, most, None):
            tokens.append(token)
            scores.append(logits.log_softmax(-1).gather(1, token))
        written, rows = self._ended(tokens), torch.cat(scores, dim=1).tolist()
        return written, [sum(row[: len(ids)]) for ids, row in zip(written, rows, strict=True)]

    def opening(self, prompts: Sequence[Ids]) -> Tensor:
        """The log-probability of every token as the first of each reply."""
        _, logits = next(self._decode(prompts, 1, None))
        return logits.log_softmax(-1)

    @torch.no_grad()
    def _decode(
        self, prompts: Sequence[Ids], most: int, generator: torch.Generator | None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Each step's tokens and logits."""
        causal, ends = self.tokens.causal, torch.tensor([*self.tokens.ends], device=self.device)
        inputs = self._causal_inputs(prompts) if causal else self._encoded(prompts)
        if causal:
            inputs["logits_to_keep"] = 1
        else:
            inputs["decoder_input_ids"] = self.pad([[self._start]] * len(prompts))[0]
        finished = torch.zeros(len(prompts), dtype=torch.bool, device=self.device)
        for _ in range(most):
            output = self.module(**inputs, use_cache=True)
            logits = output.logits[:, -1].float()
            if generator is None:
                token = logits.argmax(-1, keepdim=True)
            else:
                token = torch.multinomial(logits.softmax(-1), 1, generator=generator)
            yield token, logits
            finished |= (token == ends).any(dim=1)
            if finished.all():
                break
            # transformers renamed both the argument and the field during its version 5.
            cache = "cache" if "cache" in output.keys() else "past_key_values"  # noqa: SIM118
            inputs[cache] = output[cache]
            inputs["input_ids" if causal else "decoder_input_ids"] = token
            if causal:
                mask = inputs["attention_mask"]
                inputs["attention_mask"] = torch.cat([mask, torch.ones_like(token)], dim=1)
                inputs["position_ids"] = inputs["position_ids"][:, -1:] + 1

    def _ended(self, columns: list[Tensor]) -> list[Ids]:
        rows, ends = torch.cat(columns, dim=1).tolist(), self.tokens.ends
        lengths = [min((row.index(end) + 1 for end in ends & {*row}), default=None) for row in rows]
        return [row[:length] for row, length in zip(rows, lengths, strict=True)]

    def log_likelihood(self, prompts: Sequence[Ids], targets: Sequence[Ids]) -> Tensor:
        """log p(target | prompt) for each pair. A prompt that recurs is encoded once."""
        if self.tokens.causal:
            labels, mask = self.pad(targets, left=True)
            joined = [prompt + target[:-1] for prompt, target in zip(prompts, targets, strict=True)]
            inputs = {**self._causal_inputs(joined), "logits_to_keep": labels.shape[1]}
        else:
            labels, mask = self.pad(targets)
            shifted = self.pad([[self._start, *target[:-1]] for target in targets])[0]
            inputs = {**self._encoded(prompts), "decoder_input_ids": shifted}
        logits = self.module(**inputs, use_cache=False).logits.float()
        losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), labels.flatten(), reduction="none"
        )
        return -(losses.view_as(labels) * mask).sum(dim=1)

    def forget(self) -> None:
        """Drop the cached encoder states, whose last digits depend on the batch they came in."""
        if self._states:
            self._states.clear()

    @property
    def _start(self) -> int:
        return self.module.config.decoder_start_token_id

    def _causal_inputs(self, prompts: Sequence[Ids]) -> dict[str, Any]:
        ids, mask = self.pad(prompts, left=True)
        positions = (mask.cumsum(dim=1) - 1).clamp(min=0)
        return {"input_ids": ids, "attention_mask": mask, "position_ids": positions}

    def _encoded(self, prompts: Sequence[Ids]) -> dict[str, Any]:
        states = {} if self._states is None else self._states
        if sum(map(len, states)) > _CACHED_TOKENS:
            states.clear()
        keys = [tuple(prompt) for prompt in prompts]
        if new := [key for key in dict.fromkeys(keys) if key not in states]:
            ids, mask = self.pad([list(key) for key in new])
            hidden = self.module.get_encoder()(input_ids=ids, attention_mask=mask)[0]
            states.update({key: row[: len(key)] for key, row in zip(new, hidden, strict=True)})
        hidden = torch.nn.utils.rnn.pad_sequence([states[key] for key in keys], batch_first=True)
        return {"encoder_outputs": (hidden,), "attention_mask": self.pad(prompts)[1]}

    def pad(self, rows: Sequence[Ids], left: bool = False) -> tuple[Tensor, Tensor]:
        width = max(map(len, rows))
        gaps = [[-1] * (width - len(row)) for row in rows]
        padded = [gap + row if left else row + gap for gap, row in zip(gaps, rows, strict=True)]
        ids = torch.tensor(padded, device=self.device)
        return ids.clamp(min=0), (ids >= 0).long()
