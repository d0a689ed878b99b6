"""Tiny untrained models: every code path in seconds, with no download."""

import random
import string
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import (
    LlamaConfig,
    LlamaForCausalLM,
    PreTrainedTokenizerFast,
    T5Config,
    T5ForConditionalGeneration,
)
from transformers.utils import logging

from leap_core.seeds import derive_seed
from leap_core.storage import build_once, cache_dir
from leap_paper.datasets.invented import SUBJECTS, VERDICTS

_VERSION = 1  # raise it when the models change, or cached ones stay in use
_SPECIAL = ["<pad>", "</s>", "<unk>"]
_ANSWERS = ["positive", "negative", "Great", "Terrible"]
_WEIGHT_STD = 0.3


def tiny_model(role: str = "edge", causal: bool = False) -> str:
    """Return the folder of a two-layer T5, or Llama, with random weights seeded by `role`."""
    folder = cache_dir() / "tiny" / f"{'llama' if causal else 't5'}-{role}-{_VERSION}"
    build_once(folder, lambda partial: _build(partial, role, causal))
    return str(folder)


def _build(folder: Path, role: str, causal: bool) -> None:
    logging.disable_progress_bar()
    tokenizer = tiny_tokenizer(causal)
    shared = {"vocab_size": len(tokenizer), "pad_token_id": 0, "eos_token_id": 1}
    if causal:
        sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
        model = LlamaForCausalLM(LlamaConfig(**shared, **sizes, num_hidden_layers=2))
    else:
        sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_heads": 2, "num_layers": 2}
        model = T5ForConditionalGeneration(T5Config(**shared, **sizes, decoder_start_token_id=0))
    generator = random.Random(derive_seed(0, role))
    for _, weight in sorted(model.named_parameters()):
        if weight.dim() == 2:
            values = [generator.gauss(0, _WEIGHT_STD) for _ in range(weight.numel())]
            weight.data = torch.tensor(values).view_as(weight)
    # Larger logits for the answer words make some replies readable, so that tuning has a signal.
    answers = tokenizer.convert_tokens_to_ids([f"▁{word}" for word in _ANSWERS])
    model.get_output_embeddings().weight.data[answers] *= 2
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def tiny_tokenizer(causal: bool, size: int = 0) -> PreTrainedTokenizerFast:
    """Build a tokenizer of the invented reviews' words and single characters.

    The vocabulary is padded to `size` with dummy words.
    """
    phrases = [*_ANSWERS, *SUBJECTS, *VERDICTS["positive"], *VERDICTS["negative"]]
    words = sorted({f"▁{word}" for phrase in phrases for word in phrase.split()})
    pieces = [*_SPECIAL, *words, "▁", *string.ascii_letters, *string.digits, *string.punctuation]
    pieces += [f"▁w{number}" for number in range(len(pieces), size)]
    core = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=2))
    core.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    core.decoder = decoders.Metaspace()
    if not causal:
        core.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    return PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", eos_token="</s>", unk_token="<unk>"
    )
