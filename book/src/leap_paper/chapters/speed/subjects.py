"""The models and rows that are measured."""

import random
from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import T5Config, T5ForConditionalGeneration
from transformers.utils import logging

from leap_app.defaults import DEFAULT_CLOUD, DEFAULT_EDGE
from leap_core.errors import Unavailable
from leap_core.task import Row
from leap_paper.datasets import invented, sst2
from leap_paper.harness.smoke import tiny_model, tiny_tokenizer

# flan-t5's width, feed-forward width, heads and layers: 77, 248 and 783 million weights.
SHAPES = {"small": (512, 1024, 6, 8), "base": (768, 2048, 12, 12), "large": (1024, 2816, 16, 24)}
_VOCABULARY = 32_128


@dataclass(frozen=True)
class Subjects:
    edge: str
    cloud: str
    rows: list[Row]
    pretrained: bool
    source: str  # of the rows


def subjects(scale: str, device: torch.device, scratch: Path) -> Subjects:
    """A GPU gets untrained models of the real shapes, because such machines are often offline."""
    if scale == "smoke":
        return Subjects(tiny_model("edge"), tiny_model("cloud"), reviews(32), False, "invented")
    if device.type == "cuda":
        edge, cloud = (str(shaped_model(size, scratch)) for size in ("small", "base"))
        return Subjects(edge, cloud, reviews(500), False, "invented")
    try:
        rows, source = sst2.SST2.splits(0, 0, 500, 500).selection, "sst2"
    except Unavailable:
        rows, source = reviews(500), "invented"
    random.Random(0).shuffle(rows)
    return Subjects(DEFAULT_EDGE, DEFAULT_CLOUD, rows, True, source)


def reviews(count: int, sentences: int | None = None) -> list[Row]:
    """Invented reviews of mixed length, or of so many short sentences each."""
    generator, pool, rows = random.Random(0), invented.reviews(0, 0, 0, 144).test, []
    for _ in range(count):
        label = generator.choice(sst2.TASK.labels)
        own = [row.fields["sentence"] for row in pool if row.answer == label]
        chosen = generator.choices(own, k=sentences or generator.randint(2, 9))
        rows.append(Row({"sentence": " ".join(chosen)}, label))
    return rows


def shaped_model(size: str, scratch: Path) -> Path:
    """An untrained T5. It does the arithmetic of the pretrained one, and needs no download."""
    logging.disable_progress_bar()
    width, inner, heads, layers = SHAPES[size]
    config = T5Config(
        vocab_size=_VOCABULARY,
        d_model=width,
        d_ff=inner,
        num_heads=heads,
        num_layers=layers,
        feed_forward_proj="gated-gelu",
        decoder_start_token_id=0,
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model = T5ForConditionalGeneration(config)
        # As in flan-t5, the output layer has weights of its own.
        model.config.tie_word_embeddings = False
        model.lm_head.weight = torch.nn.Parameter(torch.randn(_VOCABULARY, width))
    model.save_pretrained(scratch / size)
    tiny_tokenizer(causal=False, size=_VOCABULARY).save_pretrained(scratch / size)
    return scratch / size
