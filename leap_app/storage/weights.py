"""The files of each tuned part. The LoRA has PEFT's format, and an adapter transformers'."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from leap_app.storage.folder import ROWS, TENSORS
from leap_core.selected.edge import LearningEdge, Stored
from leap_core.written.adapter import LanguageAdapter
from leap_core.written.hints import HintWriter

_LORA_WEIGHTS = "adapter_model.safetensors"


def save_edge(folder: Path, edge: LearningEdge) -> None:
    plain, tensors = edge.stored()
    (folder / ROWS).write_text(json.dumps(plain))
    # Copied, because safetensors refuses views of one tensor.
    own = {name: each.detach().cpu().clone().contiguous() for name, each in tensors.items()}
    save_file(own, folder / TENSORS)


def load_edge(folder: Path) -> Stored:
    return json.loads((folder / ROWS).read_bytes()), load_file(folder / TENSORS)


def save_lora(folder: Path, writer: HintWriter, x: Tensor, base: str) -> None:
    lora = writer.lora
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM" if writer.model.tokens.causal else "SEQ_2_SEQ_LM",
        "base_model_name_or_path": base,
        "r": lora.b_shape[-1],
        "lora_alpha": lora.b_shape[-1],  # a scale of 1: ours is folded into A
        "lora_dropout": 0.0,
        "target_modules": list(lora.layers),
        "fan_in_fan_out": lora.transposed,
        "inference_mode": True,
    }
    tensors = {
        _key(layer, side): matrix.clone()
        for index, layer in enumerate(lora.layers)
        for side, matrix in (("A", lora.a_of(index)), ("B", x.view(lora.b_shape)[index]))
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "adapter_config.json").write_text(json.dumps(config, indent=1))
    save_file(tensors, folder / _LORA_WEIGHTS, {"format": "pt"})


def load_lora(folder: Path, writer: HintWriter) -> Tensor:
    """Sets the writer's A and returns x."""
    lora, tensors = writer.lora, load_file(folder / _LORA_WEIGHTS)
    for index, layer in enumerate(lora.layers):
        lora.a_of(index).copy_(tensors[_key(layer, "A")])
    return torch.stack([tensors[_key(layer, "B")] for layer in lora.layers]).flatten().to(lora.a)


def save_adapter(folder: Path, adapter: LanguageAdapter, y: Tensor) -> None:
    # transformers takes views of one tensor for tied weights, so each weight gets its own memory.
    adapter.bind(y)
    for weight in adapter.model.module.parameters():
        weight.data = weight.data.clone()
    adapter.model.module.save_pretrained(folder)
    adapter.model.tokens.tokenizer.save_pretrained(folder)


def _key(layer: str, side: str) -> str:
    return f"base_model.model.{layer}.lora_{side}.weight"
