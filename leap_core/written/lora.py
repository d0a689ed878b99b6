"""A LoRA (Hu et al. 2021) that can give each row of a batch different weights.

A layer's output changes by B·A·input. A is fixed, and the B of all layers, flattened, is the x
that ZoCP tunes. Weights for each row let one forward pass try many perturbations of x.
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

# The names of attention output projections, across the model families.
_CROSS_ATTENTION = re.compile(r"decoder\..*(EncDecAttention\.o|encoder_attn\.out_proj)$")
_SELF_ATTENTION = re.compile(r"(attn|attention)\.(o_proj|c_proj|out_proj|dense)$")
_EIGENVALUE_FLOOR = 1e-6  # relative to the largest, so that whitening never divides by 0

# A torch forward hook, with the layer's index as a further first argument.
Hook = Callable[[int, nn.Module, tuple[Tensor, ...], Tensor], Tensor | None]


class RowLora:
    """Adds the LoRA through forward hooks, so the model's own weights are never changed."""

    def __init__(self, model: PreTrainedModel, causal: bool, rank: int) -> None:
        """Choose the layers to adapt. A stays 0 until `calibrating` sets it.

        They are an encoder-decoder's cross-attention outputs, or the later half of a causal
        model's attention outputs.
        """
        pattern = _SELF_ATTENTION if causal else _CROSS_ATTENTION
        decoder_modules = set(model.get_decoder().modules())  # this leaves out any vision tower
        projections = [
            (name, module)
            for name, module in model.named_modules()
            if module in decoder_modules and pattern.search(name)
        ]
        if not projections:
            raise InputError(f"{type(model).__name__} has no attention layer known to LEAP's LoRA.")
        self.layers = dict(projections[len(projections) // 2 :] if causal else projections)
        self.transposed = isinstance(projections[0][1], Conv1D)  # GPT-2 stores (inputs, outputs)
        weights = [
            layer.weight.T if self.transposed else layer.weight for layer in self.layers.values()
        ]
        # Gemma 4's layers differ in input width, so a narrower layer's A is padded with zeros.
        self.widths = [weight.shape[1] for weight in weights]
        output_width = weights[0].shape[0]
        self.b_shape = (len(self.layers), output_width, rank)
        self.a = torch.zeros(len(self.layers), rank, max(self.widths), device=weights[0].device)

    def a_of(self, layer: int) -> Tensor:
        """A view of one layer's A without its padding, with shape (rank, input width)."""
        return self.a[layer, :, : self.widths[layer]]

    def zeros(self) -> Tensor:
        """The x at which the LoRA changes nothing."""
        return self.a.new_zeros(self.b_shape).flatten()

    @contextmanager
    def applied(self, x: Tensor) -> Iterator[None]:
        """Within the block the model runs with x: shape (n,) for all rows, or (rows, n)."""
        b_transposed = x.view(-1, *self.b_shape).transpose(-1, -2)  # (rows, layers, rank, outputs)

        def add_lora(
            layer: int, _: nn.Module, inputs: tuple[Tensor, ...], output: Tensor
        ) -> Tensor:
            projected = inputs[0].to(x.dtype) @ self.a_of(layer).T
            change = projected @ b_transposed[:, layer]
            return output + change.to(output)

        with self._hooked(add_lora):
            yield

    @contextmanager
    def calibrating(self) -> Iterator[None]:
        """Record the activations of whatever runs in the block, and then set each A from them.

        This needs no label and no cloud.
        """
        layer_inputs: list[list[Tensor]] = [[] for _ in self.layers]
        output_powers: list[list[Tensor]] = [[] for _ in self.layers]

        def record(layer: int, _: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
            # Only the newest position: padding and a causal model's first token are outliers.
            layer_inputs[layer].append(inputs[0][:, -1].float())
            output_powers[layer].append(output[:, -1].float().square().mean(dim=-1))

        with self._hooked(record):
            yield
        rank = self.a.shape[1]
        for layer in range(len(self.layers)):
            axes = _whitened_axes(torch.cat(layer_inputs[layer]), rank)
            # A B with entries of size ν now moves the layer's output by about ν times its own
            # size, so one perturbation radius suits every layer and every model.
            scale = (torch.cat(output_powers[layer]).mean() / rank).sqrt()
            self.a_of(layer).copy_(axes * scale)

    @contextmanager
    def _hooked(self, hook: Hook) -> Iterator[None]:
        """Within the block, `hook` runs after each adapted layer."""
        handles = [
            layer.register_forward_hook(partial(hook, index))
            for index, layer in enumerate(self.layers.values())
        ]
        try:
            yield
        finally:
            for handle in handles:
                handle.remove()


def _whitened_axes(inputs: Tensor, rank: int) -> Tensor:
    """The top principal axes of `inputs` (uncentred PCA), with shape (rank, width).

    Each is scaled so that the projections of the inputs onto it have a mean square of 1.
    """
    second_moments = inputs.double().T @ inputs.double() / len(inputs)
    eigenvalues, eigenvectors = torch.linalg.eigh(second_moments)  # in ascending order
    axes = eigenvectors[:, -rank:].flip(1).T
    # An eigenvector's sign depends on the library, so make its largest entry positive.
    largest_entries = axes.gather(1, axes.abs().argmax(dim=1, keepdim=True))
    axes = axes * largest_entries.sign()
    floor = _EIGENVALUE_FLOOR * float(eigenvalues[-1])
    root_mean_squares = eigenvalues[-rank:].flip(0).clamp(min=floor).sqrt()
    return axes / root_mean_squares[:, None]
