"""Rescaling a T5's channels so that int8 loses less (SmoothQuant, Xiao et al., 2023).

A row of activations shares one int8 scale, and a few of T5's channels are hundreds of times larger
than the rest, which then round to nothing. Dividing such a channel where it is made, and
multiplying it where it is read, leaves the model's function as it was.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

# Ours, and of no task in the book: they only have to show which channels are large.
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
_STRENGTH = 0.5  # the share of a channel's range that moves to the weights


@torch.no_grad()
def smooth(model: Any, tokenizer: Any) -> None:
    links = list(_links(model))
    peaks = [torch.zeros(readers[0].in_features) for _, readers in links]

    def watch(peak: Tensor, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        torch.maximum(peak, inputs[0].flatten(0, -2).abs().amax(dim=0), out=peak)

    hooks = [
        readers[0].register_forward_pre_hook(partial(watch, peak))
        for (_, readers), peak in zip(links, peaks, strict=True)
    ]
    for prompt, reply in _CALIBRATION:
        ids, labels = (tokenizer(text, return_tensors="pt").input_ids for text in (prompt, reply))
        model(input_ids=ids, labels=labels, use_cache=False)
    for hook in hooks:
        hook.remove()
    for (maker, readers), peak in zip(links, peaks, strict=True):
        weights = torch.cat([reader.weight for reader in readers]).abs().amax(dim=0)
        # A channel that these few texts left quiet may be loud on others.
        peak = peak.clamp(min=peak.median())
        scale = peak**_STRENGTH / weights.clamp(min=weights.median()) ** (1 - _STRENGTH)
        scale = (scale / scale.median()).nan_to_num(1.0).clamp(1e-3, 1e3)
        maker.weight /= scale if maker.weight.dim() == 1 else scale[:, None]
        for reader in readers:
            reader.weight *= scale


def _links(model: Any) -> Iterator[tuple[Any, list[nn.Linear]]]:
    """Each layer whose output channels scale freely, and the linear layers that read them."""
    crossing = []
    for block in (*model.encoder.block, *model.decoder.block):
        own, dense = block.layer[0].SelfAttention, block.layer[-1].DenseReluDense
        yield block.layer[0].layer_norm, [own.q, own.k, own.v]
        yield own.v, [own.o]
        if block.is_decoder:
            cross = block.layer[1].EncDecAttention
            yield block.layer[1].layer_norm, [cross.q]
            yield cross.v, [cross.o]
            crossing += [cross.k, cross.v]
        if hasattr(dense, "wi_1"):
            yield block.layer[-1].layer_norm, [dense.wi_0, dense.wi_1]
            yield dense.wi_1, [dense.wo]
        else:
            yield block.layer[-1].layer_norm, [dense.wi]
    yield model.encoder.final_layer_norm, crossing
    if model.lm_head.weight is not model.shared.weight:
        yield model.decoder.final_layer_norm, [model.lm_head]
