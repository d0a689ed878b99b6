"""Saving and loading the weights of each part of a tuned folder.

The hint writer's LoRA is saved in PEFT's format and an adapter in that of transformers, so that
those libraries can open them without LEAP.
"""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from leap_app.storage.layout import ROWS, TENSORS
from leap_core.selected.edge import LearningEdge, Stored
from leap_core.selected.reply_model import ReplyModel
from leap_core.written.adapter import LanguageAdapter
from leap_core.written.hints import HintWriter

_LORA_WEIGHTS = "adapter_model.safetensors"


def load_tensors(path: Path) -> dict[str, Tensor]:
    """Read a safetensors file into memory of its own.

    safetensors maps the file, and Windows cannot replace a file that is mapped. Rounding also
    depends on how a tensor is aligned, which in a mapped file varies with its header.
    """
    return {name: tensor.clone() for name, tensor in load_file(path).items()}


def save_edge(folder: Path, edge: LearningEdge) -> None:
    """Save the edge of selected hints, as one JSON file and one of tensors."""
    metadata, tensors = edge.stored()
    (folder / ROWS).write_text(json.dumps(metadata))
    # Copied, because safetensors refuses views of one tensor.
    copies = {name: tensor.detach().cpu().clone().contiguous() for name, tensor in tensors.items()}
    save_file(copies, folder / TENSORS)


def load_edge(folder: Path) -> Stored:
    """Read what `save_edge` wrote, for `LearningEdge.restore`."""
    return json.loads((folder / ROWS).read_bytes()), load_tensors(folder / TENSORS)


def load_reply_model(folder: Path) -> ReplyModel | None:
    """Read only the edge's model of the cloud's replies. Folders before format 4 have none."""
    stored = json.loads((folder / ROWS).read_bytes()).get("reply_model")
    return ReplyModel(**stored) if stored else None


def save_lora(folder: Path, writer: HintWriter, x: Tensor, base: str) -> None:
    """Save the writer's LoRA for the model named `base`. x holds the B matrices of all layers."""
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
    tensors = {}
    for index, layer in enumerate(lora.layers):
        tensors[_peft_name(layer, "A")] = lora.a_of(index).clone()
        tensors[_peft_name(layer, "B")] = x.view(lora.b_shape)[index].clone()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "adapter_config.json").write_text(json.dumps(config, indent=1))
    save_file(tensors, folder / _LORA_WEIGHTS, {"format": "pt"})


def load_lora(folder: Path, writer: HintWriter) -> Tensor:
    """Load the LoRA's A matrices into `writer`, and return its B matrices flattened into x."""
    lora = writer.lora
    tensors = load_tensors(folder / _LORA_WEIGHTS)
    for index, layer in enumerate(lora.layers):
        lora.a_of(index).copy_(tensors[_peft_name(layer, "A")])
    b_matrices = torch.stack([tensors[_peft_name(layer, "B")] for layer in lora.layers])
    return b_matrices.flatten().to(lora.a)


def save_adapter(folder: Path, adapter: LanguageAdapter, y: Tensor) -> None:
    """Save the adapter's model with the flat weights y, and its tokeniser."""
    adapter.bind(y)
    # The weights are now views of y, which transformers would take for tied weights.
    for weight in adapter.model.module.parameters():
        weight.data = weight.data.clone()
    adapter.model.module.save_pretrained(folder)
    adapter.model.tokens.tokenizer.save_pretrained(folder)


def _peft_name(layer: str, matrix: str) -> str:
    """The name that PEFT gives to a layer's matrix "A" or "B"."""
    return f"base_model.model.{layer}.lora_{matrix}.weight"
