"""The benchmark of `make gpu`: the paper's smallest edge model, built from its configuration."""

import sys
from pathlib import Path
from typing import Any

import torch
from transformers import Qwen2Config, Qwen2ForCausalLM

from leap_core.errors import LeapError
from leap_paper.chapters.speed import suite
from leap_paper.chapters.speed.subjects import Subjects, reviews, shaped_model
from leap_paper.harness.smoke import tiny_model, tiny_tokenizer
from leap_paper.records.record import Record
from leap_paper.records.store import obtain

# Qwen2.5-0.5B's vocabulary, width, feed-forward width, layers, heads, and key-value heads.
_SHAPES = {"laptop": (151_936, 896, 4864, 24, 14, 2), "smoke": (256, 32, 64, 2, 4, 2)}


def edge_configuration(scale: str) -> Qwen2Config:
    """Return the configuration of Qwen2.5-0.5B, or of a tiny model for a smoke run."""
    vocabulary, width, feed_forward_width, layers, heads, key_value_heads = _SHAPES[scale]
    return Qwen2Config(
        vocab_size=vocabulary,
        hidden_size=width,
        intermediate_size=feed_forward_width,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=key_value_heads,
        initializer_range=width**-0.5,
        tie_word_embeddings=True,
        pad_token_id=0,
        eos_token_id=1,
    )


def measure(scale: str = "laptop", device: str = "cuda") -> Record:
    """Run the benchmark, even if it has a record, and save the new one in `runs/gpu/`."""
    return obtain(suite.timing_job("gpu", "edge-0.5b", scale, device, _ratios), recompute=True)


def _ratios(scale: str, device: torch.device, scratch: Path, repeats: int) -> dict[str, Any]:
    configuration = edge_configuration(scale)
    edge = scratch / "edge"
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model = Qwen2ForCausalLM(configuration)
    weight_count = model.num_parameters()
    model.save_pretrained(edge)
    del model
    tiny_tokenizer(causal=True, size=configuration.vocab_size).save_pretrained(edge)
    smoke = scale == "smoke"
    cloud = tiny_model("cloud") if smoke else str(shaped_model("base", scratch))
    rows = reviews(32 if smoke else 500)
    subjects = Subjects(str(edge), cloud, rows, pretrained=False, source="invented")
    return {"edge_weights": weight_count} | suite.ratios(subjects, device, scratch, repeats)


if __name__ == "__main__":
    try:
        record = measure()
    except LeapError as error:
        sys.exit(str(error))
    for key, ratio in suite.headline(record, counted=[]).items():
        if ratio is not None:
            print(f"{key:23}{ratio:>8}")
    print(record.path)
