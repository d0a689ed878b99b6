"""A plain LoRA whose B may differ from row to row of a batch.

A is fixed and B is trained: x is every layer's B, flattened. The base weights are never changed.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from leap_core.errors import InputError

_CROSS_ATTENTION = re.compile(r"decoder\..*(EncDecAttention\.o|encoder_attn\.out_proj)$")
_SELF_ATTENTION = re.compile(r"(attn|attention)\.(o_proj|c_proj|out_proj|dense)$")

Hook = Callable[[int, nn.Module, tuple[Tensor, ...], Tensor], Tensor | None]


class RowLora:
    def __init__(self, model: nn.Module, causal: bool, rank: int, seed: int) -> None:
        """Attaches to the cross-attention outputs, or to a causal model's later attention outputs."""
        pattern = _SELF_ATTENTION if causal else _CROSS_ATTENTION
        found = [(name, layer) for name, layer in model.named_modules() if pattern.search(name)]
        if not found:
            raise InputError(f"{type(model).__name__} has no attention layer known to LEAP's LoRA.")
        self.layers = dict(found[len(found) // 2 :] if causal else found)
        weight = found[0][1].weight
        assert isinstance(weight, Tensor)
        self.transposed = isinstance(found[0][1], Conv1D)
        outputs, inputs = reversed(weight.shape) if self.transposed else weight.shape
        self.b_shape = (len(self.layers), outputs, rank)
        generator = torch.Generator().manual_seed(seed)
        self.a = torch.randn(len(self.layers), rank, inputs, generator=generator).to(weight.device)

    def zeros(self) -> Tensor:
        return self.a.new_zeros(self.b_shape).flatten()

    @contextmanager
    def applied(self, x: Tensor) -> Iterator[None]:
        """Within the block the model runs with x: shape (n,) for all rows, or (rows, n)."""
        b = x.view(-1, *self.b_shape).transpose(-1, -2)

        def add(layer: int, _: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
            return output + ((inputs[0].to(b.dtype) @ self.a[layer].T) @ b[:, layer]).to(output)

        with self._hooked(add):
            yield

    @contextmanager
    def calibrating(self) -> Iterator[None]:
        """Scale each A by what runs in the block, so that one radius suits every layer and model.

        Afterwards a B with entries of size ν moves a layer's output by about ν of its own size.
        """
        sums = self.a.new_zeros(len(self.layers), 2)

        def watch(layer: int, _: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
            # Only the newest position: padding and a causal model's first token are outliers.
            sums[layer, 0] += output[:, -1].float().square().mean(dim=-1).sum()
            sums[layer, 1] += (inputs[0][:, -1].float() @ self.a[layer].T).square().sum()

        with self._hooked(watch):
            yield
        self.a = self.a * (sums[:, 0] / sums[:, 1]).sqrt()[:, None, None]

    @contextmanager
    def _hooked(self, hook: Hook) -> Iterator[None]:
        layers = enumerate(self.layers.values())
        handles = [layer.register_forward_hook(partial(hook, index)) for index, layer in layers]
        try:
            yield
        finally:
            for handle in handles:
                handle.remove()
