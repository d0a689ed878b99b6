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
    """The edge model, the cloud model and the rows of one benchmark."""

    edge: str
    cloud: str
    rows: list[Row]
    pretrained: bool
    source: str  # of the rows


def subjects(scale: str, device: torch.device, scratch: Path) -> Subjects:
    """Choose the models and rows for this scale and device.

    A GPU gets untrained models of the real shapes, because such machines are often offline.
    """
    if scale == "smoke":
        return Subjects(tiny_model("edge"), tiny_model("cloud"), reviews(32), False, "invented")
    if device.type == "cuda":
        edge = str(shaped_model("small", scratch))
        cloud = str(shaped_model("base", scratch))
        return Subjects(edge, cloud, reviews(500), False, "invented")
    try:
        rows = sst2.SST2.splits(0, 0, 500, 500).selection
        source = "sst2"
    except Unavailable:
        rows = reviews(500)
        source = "invented"
    random.Random(0).shuffle(rows)
    return Subjects(DEFAULT_EDGE, DEFAULT_CLOUD, rows, True, source)


def reviews(count: int, sentences: int | None = None) -> list[Row]:
    """Generate `count` reviews of `sentences` short sentences each, or of 2 to 9 if it is None."""
    generator = random.Random(0)
    one_sentence_reviews = invented.reviews(0, 0, 0, 144).test  # all that there are
    rows = []
    for _ in range(count):
        label = generator.choice(sst2.TASK.labels)
        candidates = [row.fields["sentence"] for row in one_sentence_reviews if row.answer == label]
        length = sentences or generator.randint(2, 9)
        text = " ".join(generator.choices(candidates, k=length))
        rows.append(Row({"sentence": text}, label))
    return rows


def shaped_model(size: str, scratch: Path) -> Path:
    """Save an untrained T5 of flan-t5's shape under `scratch`, and return its folder.

    It does the same arithmetic as the pretrained model, and needs no download.
    """
    logging.disable_progress_bar()
    width, feed_forward_width, heads, layers = SHAPES[size]
    config = T5Config(
        vocab_size=_VOCABULARY,
        d_model=width,
        d_ff=feed_forward_width,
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
