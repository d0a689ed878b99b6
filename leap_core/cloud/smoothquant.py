"""SmoothQuant (Xiao et al., 2023) for a T5: rescale its channels so that int8 loses less.

A row of activations shares one int8 scale, and a few of T5's channels are hundreds of times larger
than the rest, which then round to zero. Dividing such a channel in the layer that produces it, and
multiplying it in the layers that consume it, leaves the model's function unchanged.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

# Prompts and replies of no task in the book. They only have to show which channels are large.
_CALIBRATION = [
    ("Who wrote the letter? The clerk copied it, but the mayor had written it.", "the mayor"),
    ("Translate to German: The train leaves at seven.", "Der Zug fährt um sieben ab."),
    ("Is the sun a star? Answer yes or no, then explain.", "Yes. It is a ball of hot plasma."),
    ("Q: What is 12.5 plus 30? Show the steps.", "12.5 + 30 = 42.5. The answer is 42.5."),
    ("Pick one: (A) a spoon (B) a ladder (C) a cloud. What helps to reach a roof?", "(B)"),
    ('How does the guest feel? "the soup was cold , and nobody said sorry ."', "angry"),
    (
        "Summarise: Heavy rain closed the coast road on Monday, and buses ran late until the "
        "evening. The council said that repairs would take a week and cost more than planned.",
        "Rain closes the coast road for a week.",
    ),
    ("Topic of: Shares rose after the bank cut its rate. Sport, business or science?", "business"),
]
_MIGRATION_STRENGTH = 0.5  # the paper's α: the share of a channel's range that moves to the weights
_LARGEST_SCALE = 1e3  # and its inverse the smallest, so that no weight overflows or vanishes


class _Link(NamedTuple):
    """A layer whose output channels can be scaled freely, and the linear layers that read them."""

    producer: Any  # a layer norm or a linear layer
    consumers: list[nn.Linear]


@torch.no_grad()
def smooth(model: Any, tokenizer: Any) -> None:
    """Rescale the weights of a transformers T5 in place. Channel j is divided by

    s_j = max|activation_j|^α / max|weight_j|^(1 - α).
    """
    links = list(_links(model))
    activation_peaks = _activation_peaks(model, tokenizer, links)
    for link, activation_peak in zip(links, activation_peaks, strict=True):
        scale = _channel_scales(activation_peak, link.consumers)
        is_layer_norm = link.producer.weight.dim() == 1
        link.producer.weight /= scale if is_layer_norm else scale[:, None]
        for consumer in link.consumers:
            consumer.weight *= scale


def _activation_peaks(model: Any, tokenizer: Any, links: list[_Link]) -> list[Tensor]:
    """For each link, each channel's largest magnitude on the calibration texts: (channels,)."""

    def record(peak: Tensor, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        activations = inputs[0].flatten(0, -2)  # (tokens, channels)
        torch.maximum(peak, activations.abs().amax(dim=0), out=peak)

    peaks = []
    hooks = []
    for link in links:
        consumer = link.consumers[0]  # all of them get the same input
        peak = torch.zeros(consumer.in_features)
        peaks.append(peak)
        hooks.append(consumer.register_forward_pre_hook(partial(record, peak)))
    for prompt, reply in _CALIBRATION:
        input_ids = tokenizer(prompt, return_tensors="pt").input_ids
        labels = tokenizer(reply, return_tensors="pt").input_ids
        model(input_ids=input_ids, labels=labels, use_cache=False)
    for hook in hooks:
        hook.remove()
    return peaks


def _channel_scales(activation_peak: Tensor, consumers: list[nn.Linear]) -> Tensor:
    """The scales s of one link, with a median of 1: (channels,)."""
    weight_peak = torch.cat([consumer.weight for consumer in consumers]).abs().amax(dim=0)
    # A channel that these few texts left small may be large on others, so it is not amplified.
    activation_peak = activation_peak.clamp(min=activation_peak.median())
    weight_peak = weight_peak.clamp(min=weight_peak.median())
    scale = activation_peak**_MIGRATION_STRENGTH / weight_peak ** (1 - _MIGRATION_STRENGTH)
    scale = scale / scale.median()
    return scale.nan_to_num(1.0).clamp(1 / _LARGEST_SCALE, _LARGEST_SCALE)


def _links(model: Any) -> Iterator[_Link]:
    """Every place in a T5 where only linear operations lie between a producer and its consumers."""
    encoder_output_consumers = []
    for block in (*model.encoder.block, *model.decoder.block):
        attention = block.layer[0].SelfAttention
        yield _Link(block.layer[0].layer_norm, [attention.q, attention.k, attention.v])
        yield _Link(attention.v, [attention.o])
        if block.is_decoder:
            cross_attention = block.layer[1].EncDecAttention
            yield _Link(block.layer[1].layer_norm, [cross_attention.q])
            yield _Link(cross_attention.v, [cross_attention.o])
            encoder_output_consumers += [cross_attention.k, cross_attention.v]
        feed_forward = block.layer[-1].DenseReluDense
        is_gated = hasattr(feed_forward, "wi_1")
        if is_gated:
            yield _Link(block.layer[-1].layer_norm, [feed_forward.wi_0, feed_forward.wi_1])
            yield _Link(feed_forward.wi_1, [feed_forward.wo])  # wi_1 has no activation function
        else:
            yield _Link(block.layer[-1].layer_norm, [feed_forward.wi])
    yield _Link(model.encoder.final_layer_norm, encoder_output_consumers)
    # Scaling an output layer that is tied to the embeddings would change those too.
    if model.lm_head.weight is not model.shared.weight:
        yield _Link(model.decoder.final_layer_norm, [model.lm_head])
