"""SmoothQuant (Xiao et al., 2023) for any encoder: rescale channels so that int8 loses less.

All of a layer's activations share one int8 scale, and a few channels are far larger than the rest,
which then round to zero. Dividing a linear layer's input channel, and multiplying its weights by
the same number, leaves the function unchanged. The default encoder is badly damaged without this.
"""

import random
from collections import defaultdict
from functools import partial

import torch
from torch import Tensor, nn
from transformers import PreTrainedTokenizerBase

# The paper's α: the share of a channel's range that moves to the weights. Of 0.5, 0.7, 0.8 and 0.9
# it kept the vectors closest, for all-mpnet-base-v2 and for all-MiniLM-L6-v2.
_MIGRATION_STRENGTH = 0.7
_SMALLEST_RANGE = 1e-5  # so that a dead channel gets a finite scale
# Which channels are large hardly depends on the text, so no row of the user's is needed.
_SENTENCES = [
    "Hello, I ordered 2 books on Monday. Why haven't they arrived?",
    "The committee said that the new law (passed in 2019) would be bad for small farms, "
    "and I agree!",
    "no",
]
_RANDOM_TEXT_TOKENS = (8, 32, 64)  # one text of each length, to cover the vocabulary's languages


@torch.no_grad()
def smooth(encoder: nn.Module, tokenizer: PreTrainedTokenizerBase, most_tokens: int) -> None:
    """Rescale the linear layers of `encoder`, a module from token ids to a vector, in place."""
    input_ranges = _input_ranges(encoder, _calibration_ids(tokenizer, most_tokens))
    # Layers that read the same input, such as query, key and value, get the same scales, so that
    # the input is rescaled and rounded only once.
    layers_by_input = defaultdict(list)
    for layer, input_range in input_ranges.items():
        layers_by_input[tuple(input_range.tolist())].append(layer)
    for layers in layers_by_input.values():
        input_range = input_ranges[layers[0]].clamp(min=_SMALLEST_RANGE)
        weights = torch.cat([layer.weight for layer in layers])
        weight_range = weights.abs().amax(dim=0).clamp(min=_SMALLEST_RANGE)
        scales = input_range**_MIGRATION_STRENGTH / weight_range ** (1 - _MIGRATION_STRENGTH)
        rescale_input = partial(_multiply_input, 1 / scales)
        for layer in layers:
            layer.weight = nn.Parameter(layer.weight * scales)
            layer.register_forward_pre_hook(rescale_input)


def _multiply_input(factors: Tensor, layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0] * factors


def _calibration_ids(tokenizer: PreTrainedTokenizerBase, most_tokens: int) -> list[list[int]]:
    generator = random.Random(0)
    texts = list(_SENTENCES)
    for length in _RANDOM_TEXT_TOKENS:
        token_ids = generator.choices(range(len(tokenizer)), k=length)
        texts.append(tokenizer.decode(token_ids, skip_special_tokens=True))
    return tokenizer(texts, truncation=True, max_length=most_tokens).input_ids


def _input_ranges(encoder: nn.Module, texts: list[list[int]]) -> dict[nn.Linear, Tensor]:
    """For each linear layer that runs, the largest magnitude in each of its input channels."""
    ranges: dict[nn.Linear, Tensor] = {}

    def record(layer: nn.Linear, inputs: tuple[Tensor]) -> None:
        magnitudes = inputs[0].abs().reshape(-1, layer.in_features).amax(dim=0)
        ranges[layer] = magnitudes.maximum(ranges.get(layer, magnitudes))

    layers = [module for module in encoder.modules() if isinstance(module, nn.Linear)]
    hooks = [layer.register_forward_pre_hook(record) for layer in layers]
    for token_ids in texts:
        encoder(torch.tensor(token_ids))
    for hook in hooks:
        hook.remove()
    return ranges
