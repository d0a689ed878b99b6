"""A T5 in int8, with its channels rescaled so that it loses less (SmoothQuant, Xiao et al., 2023).

A row of activations shares one int8 scale, and a few of T5's channels are hundreds of times larger
than the rest, which then round to nothing. Dividing such a channel where it is made, and
multiplying it where it is read, leaves the model's function as it was.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from leap_core.errors import InputError
from leap_core.models.language_model import Ids
from leap_core.models.loading import loading_from, model_folder, model_revision
from leap_core.models.tokens import Tokens
from leap_core.storage import build_once, cache_dir, file_checksum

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
_CHECKSUM = "model.sha256"
INT8 = "smoothed-int8"  # names replies in the ledger: change it if the conversion changes


class QuantisedT5:
    """A T5 converted once, into the cache folder, to CTranslate2's int8 format."""

    def __init__(self, model: str, tokens: Tokens) -> None:
        import ctranslate2

        self.tokenizer = tokens.tokenizer
        folder = cache_dir() / "ctranslate2" / f"{model_revision(model)}-{INT8}"
        build_once(folder, lambda partial: self._convert(model_folder(model), partial))
        weights, checksum = folder / "model.bin", folder / _CHECKSUM
        try:
            # The first release wrote no checksum.
            if checksum.exists() and checksum.read_text() != file_checksum(weights):
                raise ValueError("The weights differ from their checksum.")
            self.translator = ctranslate2.Translator(
                str(folder), compute_type="int8", intra_threads=torch.get_num_threads()
            )
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{folder} is damaged. Delete it, and it is made again.") from error

    def write(self, prompts: Sequence[Ids], most: int) -> list[Ids]:
        results = self.translator.translate_batch(
            self._spelt(prompts),
            beam_size=1,
            min_decoding_length=0,
            max_decoding_length=most,
            return_end_token=True,
        )
        return [self.tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]

    def log_likelihood(self, prompts: Sequence[Ids], targets: Sequence[Ids]) -> torch.Tensor:
        results = self.translator.score_batch(self._spelt(prompts), self._spelt(targets))
        # CTranslate2 appends an end token to every target, and scores that too.
        return torch.tensor([sum(result.log_probs[:-1]) for result in results])

    def opening(self, prompts: Sequence[Ids]) -> torch.Tensor:
        results = self.translator.translate_batch(
            self._spelt(prompts), beam_size=1, max_decoding_length=1, return_logits_vocab=True
        )
        return torch.from_numpy(np.array([each.logits[0][0] for each in results])).log_softmax(-1)

    def _convert(self, source: Path, target: Path) -> None:
        from ctranslate2.converters import TransformersConverter

        tokenizer = self.tokenizer

        class Smoothing(TransformersConverter):
            def load_model(self, *arguments: Any, **options: Any) -> Any:
                with loading_from(source):
                    model = super().load_model(*arguments, **options)
                smooth(model, tokenizer)
                return model

        Smoothing(str(source)).convert(str(target), quantization="int8")
        (target / _CHECKSUM).write_text(file_checksum(target / "model.bin"))

    def _spelt(self, rows: Sequence[Ids]) -> list[list[str]]:
        return [self.tokenizer.convert_ids_to_tokens(row) for row in rows]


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
