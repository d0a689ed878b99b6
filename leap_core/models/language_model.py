"""Generate and score token sequences with an encoder-decoder or a causal language model."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from leap_core.models.loading import loading_from, require_weights
from leap_core.models.tokens import Tokens

Ids = list[int]  # the token ids of one text
_MOST_CACHED_TOKENS = 100_000  # of encoder states: about 200 MB for flan-t5-small
_PADDING = -1  # no token has this id, so the attention mask can be read from the padded ids


class LanguageModel:
    """A transformers model, loaded frozen and with dropout off.

    It has its own decoding loop, so that no option in the model's files can change the output.

    Args:
        folder: the model's files.
        device: where it runs.
        dtype: of the weights; "auto" keeps the one that they are stored in.
        cache_encoder: remember each prompt's encoder states. The encoder's weights must then
            never change.
    """

    def __init__(
        self,
        folder: Path,
        device: torch.device,
        dtype: torch.dtype | Literal["auto"] = torch.float32,
        cache_encoder: bool = False,
    ) -> None:
        self.tokens = Tokens(folder)
        self.device = device
        model_class = AutoModelForCausalLM if self.tokens.causal else AutoModelForSeq2SeqLM
        with loading_from(folder):
            self.module, loading_info = model_class.from_pretrained(
                folder,
                dtype=dtype,
                output_loading_info=True,
                use_safetensors=True,
                trust_remote_code=False,
            )
            require_weights(loading_info)
            self.module.to(device).eval().requires_grad_(False)
        self._encoder_cache: dict[tuple[int, ...], Tensor] | None = {} if cache_encoder else None

    def write(
        self, prompts: Sequence[Ids], max_tokens: int, generator: torch.Generator | None = None
    ) -> list[Ids]:
        """Continue each prompt greedily or, given a `generator`, by sampling at temperature 1.

        A continuation includes its end token, if it reached one within `max_tokens`.
        """
        steps = [next_tokens for next_tokens, _ in self._decode(prompts, max_tokens, generator)]
        return self._cut_at_end(steps)

    def write_scored(
        self, prompts: Sequence[Ids], max_tokens: int
    ) -> tuple[list[Ids], list[float]]:
        """Continue each prompt greedily, and also return each continuation's log-likelihood."""
        token_steps = []
        logprob_steps = []
        for next_tokens, logits in self._decode(prompts, max_tokens, None):
            token_steps.append(next_tokens)
            logprob_steps.append(logits.log_softmax(-1).gather(1, next_tokens))
        continuations = self._cut_at_end(token_steps)
        token_logprobs = torch.cat(logprob_steps, dim=1).tolist()
        log_likelihoods = [
            sum(logprobs[: len(ids)])
            for ids, logprobs in zip(continuations, token_logprobs, strict=True)
        ]
        return continuations, log_likelihoods

    def opening(self, prompts: Sequence[Ids]) -> Tensor:
        """Return the log-probabilities of each reply's first token, shape (prompts, vocabulary)."""
        _, logits = next(self._decode(prompts, 1, None))
        return logits.log_softmax(-1)

    def log_likelihood(self, prompts: Sequence[Ids], targets: Sequence[Ids]) -> Tensor:
        """Return log p(target | prompt) by teacher forcing, shape (pairs,), with gradients."""
        if self.tokens.causal:
            # With padding on the left, every target's logits are among the last positions.
            labels, mask = self.pad(targets, left=True)
            joined = [prompt + target[:-1] for prompt, target in zip(prompts, targets, strict=True)]
            inputs = {**self._causal_inputs(joined), "logits_to_keep": labels.shape[1]}
        else:
            labels, mask = self.pad(targets)
            shifted, _ = self.pad([[self._decoder_start, *target[:-1]] for target in targets])
            inputs = {**self._encoder_inputs(prompts), "decoder_input_ids": shifted}
        logits = self.module(**inputs, use_cache=False).logits.float()
        token_losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), labels.flatten(), reduction="none"
        )
        return -(token_losses.view_as(labels) * mask).sum(dim=1)

    def forget(self) -> None:
        """Clear the cached encoder states, whose last digits depend on the batch they came in."""
        if self._encoder_cache:
            self._encoder_cache.clear()

    def pad(self, sequences: Sequence[Ids], left: bool = False) -> tuple[Tensor, Tensor]:
        """Return the ids padded with 0, and their attention mask, both (sequences, longest)."""
        width = max(map(len, sequences))
        padded = []
        for sequence in sequences:
            padding = [_PADDING] * (width - len(sequence))
            padded.append(padding + sequence if left else sequence + padding)
        ids = torch.tensor(padded, device=self.device)
        return ids.clamp(min=0), (ids != _PADDING).long()

    @torch.no_grad()
    def _decode(
        self, prompts: Sequence[Ids], max_tokens: int, generator: torch.Generator | None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each step's tokens, shape (prompts, 1), and logits, shape (prompts, vocabulary).

        It goes on until every sequence has ended, so a sequence may have tokens after its end.
        """
        end_tokens = torch.tensor([*self.tokens.ends], device=self.device)
        if self.tokens.causal:
            inputs = {**self._causal_inputs(prompts), "logits_to_keep": 1}
        else:
            starts, _ = self.pad([[self._decoder_start]] * len(prompts))
            inputs = {**self._encoder_inputs(prompts), "decoder_input_ids": starts}

        has_ended = torch.zeros(len(prompts), dtype=torch.bool, device=self.device)
        for _ in range(max_tokens):
            output = self.module(**inputs, use_cache=True)
            logits = output.logits[:, -1].float()
            if generator is None:
                next_tokens = logits.argmax(-1, keepdim=True)
            else:
                next_tokens = torch.multinomial(logits.softmax(-1), 1, generator=generator)
            yield next_tokens, logits
            has_ended |= (next_tokens == end_tokens).any(dim=1)
            if has_ended.all():
                break
            self._advance(inputs, output, next_tokens)

    def _advance(self, inputs: dict[str, Any], output: Any, next_tokens: Tensor) -> None:
        """Update `inputs` in place for the next step, which reuses this step's key-value cache."""
        # transformers renamed both the argument and the field during its version 5.
        cache_name = "cache" if "cache" in output.keys() else "past_key_values"  # noqa: SIM118
        inputs[cache_name] = output[cache_name]
        if self.tokens.causal:
            mask = inputs["attention_mask"]
            inputs["input_ids"] = next_tokens
            inputs["attention_mask"] = torch.cat([mask, torch.ones_like(next_tokens)], dim=1)
            inputs["position_ids"] = inputs["position_ids"][:, -1:] + 1
        else:
            inputs["decoder_input_ids"] = next_tokens

    def _cut_at_end(self, steps: list[Tensor]) -> list[Ids]:
        """Join the steps' tokens into sequences, and cut each after its first end token."""
        end_tokens = self.tokens.ends
        sequences = []
        for ids in torch.cat(steps, dim=1).tolist():
            end_positions = [position for position, token in enumerate(ids) if token in end_tokens]
            sequences.append(ids[: end_positions[0] + 1] if end_positions else ids)
        return sequences

    @property
    def _decoder_start(self) -> int:
        return self.module.config.decoder_start_token_id

    def _causal_inputs(self, prompts: Sequence[Ids]) -> dict[str, Any]:
        """Pad on the left, and count each prompt's positions from its first real token."""
        ids, mask = self.pad(prompts, left=True)
        positions = (mask.cumsum(dim=1) - 1).clamp(min=0)
        return {"input_ids": ids, "attention_mask": mask, "position_ids": positions}

    def _encoder_inputs(self, prompts: Sequence[Ids]) -> dict[str, Any]:
        """Encode each distinct prompt that is not cached, and pad the states to a batch."""
        states = {} if self._encoder_cache is None else self._encoder_cache
        if sum(len(prompt) for prompt in states) > _MOST_CACHED_TOKENS:
            states.clear()
        keys = [tuple(prompt) for prompt in prompts]
        new_keys = [key for key in dict.fromkeys(keys) if key not in states]
        if new_keys:
            ids, mask = self.pad([list(key) for key in new_keys])
            new_states = self.module.get_encoder()(input_ids=ids, attention_mask=mask)[0]
            for key, padded_states in zip(new_keys, new_states, strict=True):
                states[key] = padded_states[: len(key)]
        batch = torch.nn.utils.rnn.pad_sequence([states[key] for key in keys], batch_first=True)
        _, mask = self.pad(prompts)
        return {"encoder_outputs": (batch,), "attention_mask": mask}
