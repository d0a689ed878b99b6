"""A plain LoRA whose B may differ from row to row of a batch.

A is fixed and B is trained: x is every layer's B, flattened. The base weights are never changed.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from leap_core.errors import InputError

_CROSS_ATTENTION = re.compile(r"decoder\..*(EncDecAttention\.o|encoder_attn\.out_proj)$")
_SELF_ATTENTION = re.compile(r"(attn|attention)\.(o_proj|c_proj|out_proj|dense)$")

Hook = Callable[[int, nn.Module, tuple[Tensor, ...], Tensor], Tensor | None]


class RowLora:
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
