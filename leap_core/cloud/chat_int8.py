"""Run a chat model in int8 on the CPU, with continuous batching and prefix caching.

The model is transformers' own, with its linear layers replaced. Every forward pass packs the next
tokens of many sequences into one row with no padding, and a finished sequence gives its place to
the next prompt at once (Yu et al., 2022). A prompt starts from the longest prefix that is cached.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AutoConfig

from leap_core.cloud.rotated_linear import RotatedLinear
from leap_core.models.language_model import Ids, LanguageModel

ROTATED_INT8 = "rotated-int8"  # enters the ledger's keys: change it if the arithmetic changes
_FAMILIES = ("llama", "qwen2", "qwen3")  # these share the layout that `_quantise` expects
_SLOTS = 32  # sequences in progress; the int8 kernel is no faster for each token with more
_CACHE_STEP = 128  # a slot's cache grows by this many tokens, so that it is seldom copied
_SHORTEST_AWAITED_PREFIX = 16  # tokens; waiting one pass for fewer would save nothing
_ATTENTION = "leap_packed"


def can_quantise(folder: Path) -> bool:
    """Whether `QuantisedChatModel` can run this model here. Its kernel needs an x86 processor."""
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    # torch has deprecated the quantised tensors that the kernel's weights are packed from.
    has_quantised_tensors = hasattr(torch, "quantize_per_channel")
    has_kernel = has_quantised_tensors and "fbgemm" in torch.backends.quantized.supported_engines
    has_sliding_window = getattr(config, "use_sliding_window", False)
    return has_kernel and config.model_type in _FAMILIES and not has_sliding_window


@dataclass(eq=False)
class _Slot:
    """One sequence's key-value cache, which outlives the sequence so that others can reuse it."""

    cache: Tensor  # (layers, 2, key-value heads, capacity, head width)
    cached: Ids = field(default_factory=list)  # the tokens whose keys and values it holds
    pending: Ids = field(default_factory=list)  # the tokens for the next forward pass

    def reserve(self, length: int) -> None:
        """Make room for `length` tokens."""
        layers, _, heads, capacity, width = self.cache.shape
        if length <= capacity:
            return
        larger = self.cache.new_empty(layers, 2, heads, length + _CACHE_STEP, width)
        used = len(self.cached)
        larger[..., :used, :] = self.cache[..., :used, :]
        self.cache = larger


class QuantisedChatModel:
    """An `Engine` of `LocalCloud`, for a model that `can_quantise` accepts."""

    def __init__(self, folder: Path) -> None:
        # "auto" keeps the stored precision, so that no float32 copy of the whole model is made.
        model = LanguageModel(folder, torch.device("cpu"), "auto")
        self._ends = model.tokens.ends
        self._module = model.module
        _quantise(self._module)
        AttentionInterface.register(_ATTENTION, _packed_attention)
        self._module.set_attn_implementation(_ATTENTION)
        config = self._module.config
        head_width = self._module.model.layers[0].self_attn.head_dim
        shape = (config.num_hidden_layers, 2, config.num_key_value_heads, 0, head_width)
        # Decoding reads the whole cache for each token, so half the bytes also take less time.
        self._slots = [_Slot(torch.empty(shape, dtype=torch.float16)) for _ in range(_SLOTS)]

    def write(self, prompts: Sequence[Ids], most: int) -> list[Ids]:
        """Decode a reply of at most `most` tokens to each prompt, greedily."""
        replies: dict[int, Ids] = {}
        for finished in self.stream(prompts, [most] * len(prompts)):
            replies.update(finished)
        return [replies[position] for position in range(len(prompts))]

    def stream(self, prompts: Sequence[Ids], limits: Sequence[int]) -> Iterator[dict[int, Ids]]:
        """Decode greedily, and yield replies by position as they reach an end token or a limit."""
        waiting = deque(enumerate(prompts))
        running: dict[_Slot, tuple[int, Ids]] = {}
        while waiting or running:
            free_slots = [slot for slot in self._slots if slot not in running]
            while waiting and free_slots and not self._should_wait(waiting[0][1], list(running)):
                position, prompt = waiting.popleft()
                slot = self._start(prompt, free_slots)
                free_slots.remove(slot)
                running[slot] = (position, [])

            slots = list(running)
            last_states = torch.stack([states[-1] for states in self._forward(slots)])
            next_tokens = self._module.lm_head(last_states).argmax(dim=1).tolist()
            finished = {}
            for slot, token in zip(slots, next_tokens, strict=True):
                position, reply = running[slot]
                reply.append(token)
                slot.pending = [token]
                if token in self._ends or len(reply) >= limits[position]:
                    finished[position] = reply
                    del running[slot]
            if finished:
                yield finished

    def log_likelihood(self, prompts: Sequence[Ids], targets: Sequence[Ids]) -> Tensor:
        """The log-probability that each prompt's reply starts with its target: (prompts,)."""
        totals = []
        for prompt, target in zip(prompts, targets, strict=True):
            logprobs = self._logprobs(prompt, target[:-1])
            totals.append(logprobs[range(len(target)), target].sum())
        return torch.stack(totals)

    def opening(self, prompts: Sequence[Ids]) -> Tensor:
        """The log-probability of each token as a reply's first: (prompts, vocabulary)."""
        return torch.cat([self._logprobs(prompt, []) for prompt in prompts])

    def _logprobs(self, prompt: Ids, reply: Ids) -> Tensor:
        """The next token's, after the prompt and each token of `reply`: (1 + reply, vocabulary)."""
        slot = self._start(prompt, self._slots)
        slot.pending += reply
        (states,) = self._forward([slot])
        return self._module.lm_head(states[-1 - len(reply) :]).log_softmax(dim=1)

    def _should_wait(self, prompt: Ids, running: Sequence[_Slot]) -> bool:
        """Whether the next pass will cache much more of this prompt than is cached now."""
        cached = max(_shared_length(prompt, slot.cached) for slot in self._slots)
        coming = [_shared_length(prompt, slot.cached + slot.pending) for slot in running]
        return max(coming, default=0) - cached >= _SHORTEST_AWAITED_PREFIX

    def _start(self, prompt: Ids, free_slots: Sequence[_Slot]) -> _Slot:
        """Put a prompt in the least recently used free slot, with its longest cached prefix."""
        # The last token is always run, since its output gives the reply's first token.
        source = max(self._slots, key=lambda slot: _shared_length(prompt[:-1], slot.cached))
        shared = _shared_length(prompt[:-1], source.cached)
        slot = free_slots[0]
        if slot is not source:
            slot.cached = []
            slot.reserve(len(prompt))
            slot.cache[..., :shared, :] = source.cache[..., :shared, :]
        slot.cached = prompt[:shared]
        slot.pending = prompt[shared:]
        self._slots.remove(slot)
        self._slots.append(slot)
        return slot

    @torch.no_grad()
    def _forward(self, slots: Sequence[_Slot]) -> tuple[Tensor, ...]:
        """Run and cache the slots' pending tokens. Returns each slot's states: (pending, width)."""
        tokens: Ids = []
        positions: list[int] = []
        for slot in slots:
            length = len(slot.cached) + len(slot.pending)
            slot.reserve(length)
            tokens += slot.pending
            positions += range(len(slot.cached), length)
        output = self._module.model(
            input_ids=torch.tensor([tokens]),
            position_ids=torch.tensor([positions]),
            use_cache=False,
            slots=slots,
        )
        states = output.last_hidden_state[0].split([len(slot.pending) for slot in slots])
        for slot in slots:
            slot.cached += slot.pending
            slot.pending = []
        return states


def _packed_attention(
    layer: Any,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    attention_mask: None,
    *,
    scaling: float,
    slots: Sequence[_Slot],
    **_: Any,
) -> tuple[Tensor, None]:
    """Causal attention within each slot's own sequence, as transformers' attention function.

    The inputs have shape (1, heads, packed tokens, head width), and the output has the two middle
    axes swapped.
    """
    lengths = [len(slot.pending) for slot in slots]
    keys_and_values = torch.cat([keys, values]).split(lengths, dim=2)
    outputs = []
    for slot, slot_queries, new_entries in zip(
        slots, queries.split(lengths, dim=2), keys_and_values, strict=True
    ):
        start = len(slot.cached)
        end = start + len(slot.pending)
        entries = slot.cache[layer.layer_idx, :, :, :end]
        entries[:, :, start:] = new_entries
        slot_keys, slot_values = entries.float().split(1)
        is_visible = torch.ones(end - start, end, dtype=torch.bool).tril(start)
        outputs.append(
            nn.functional.scaled_dot_product_attention(
                slot_queries, slot_keys, slot_values, is_visible, scale=scaling, enable_gqa=True
            )
        )
    return torch.cat(outputs, dim=2).transpose(1, 2), None


@torch.no_grad()
def _quantise(module: Any) -> None:
    """Replace every linear layer in place, and bring all other weights to float32."""
    for layer in module.model.layers:
        _replace(layer.self_attn, ["q_proj", "k_proj", "v_proj"], layer.input_layernorm)
        _replace(layer.self_attn, ["o_proj"])
        _replace(layer.mlp, ["gate_proj", "up_proj"], layer.post_attention_layernorm)
        _replace(layer.mlp, ["down_proj"])
    _replace(module, ["lm_head"])
    module.float()


def _replace(parent: nn.Module, names: Sequence[str], norm: Any = None) -> None:
    """Quantise the named layers, and move into them the gain of the `norm` that feeds them."""
    gain = None if norm is None else norm.weight.float()
    for name in names:
        setattr(parent, name, RotatedLinear(getattr(parent, name), gain))
    if norm is not None:
        norm.weight = nn.Parameter(torch.ones_like(norm.weight), requires_grad=False)


def _shared_length(first: Ids, second: Ids) -> int:
    """The length of the common prefix."""
    for position, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return position
    return min(len(first), len(second))
