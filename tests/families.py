"""Tiny untrained models of the causal families, each with a chat template of its family's kind."""

from dataclasses import dataclass, field

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import CONFIG_MAPPING, AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

END_OF_TEXT, END_OF_TURN = "<|endoftext|>", "<|end|>"
TURNS = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
THINKING = (
    TURNS + "{% if add_generation_prompt and enable_thinking is false %}<think></think>{% endif %}"
)
DATED = "Today Date: {{ strftime_now('%d %b %Y') }}\n" + TURNS
SIZES = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "pad_token_id": 0,
}
SLIDING = {"head_dim": 8, "sliding_window": 8}
MIXED = SLIDING | {"layer_types": ["sliding_attention", "full_attention"] * 2}


@dataclass(frozen=True)
class Family:
    model_type: str
    template: str | None = TURNS
    eos: str = END_OF_TURN
    sizes: dict = field(default_factory=dict)


FAMILIES = {
    "gpt2": Family("gpt2", None, END_OF_TEXT),
    "qwen2": Family("qwen2", eos=END_OF_TEXT),
    "qwen2.5": Family("qwen2", sizes={"tie_word_embeddings": True}),
    "qwen3": Family("qwen3", THINKING, sizes={"head_dim": 16}),
    "llama3": Family("llama", DATED),
    "gemma2": Family("gemma2", eos=END_OF_TEXT, sizes=SLIDING),
    "gemma3": Family("gemma3_text", eos=END_OF_TEXT, sizes=MIXED),
    "gemma3 with vision": Family("gemma3", eos=END_OF_TEXT, sizes=MIXED),
    "gemma4": Family(
        "gemma4_text",
        eos=END_OF_TEXT,
        sizes=MIXED
        | {
            "global_head_dim": 16,
            "vocab_size_per_layer_input": 300,
            "hidden_size_per_layer_input": 4,
        },
    ),
    "phi2": Family("phi", None, END_OF_TEXT),
    "phi3": Family("phi3", eos=END_OF_TEXT),
}
if "gemma4_text" not in CONFIG_MAPPING:  # it is newer than the oldest transformers that we allow
    del FAMILIES["gemma4"]


def write_family(name, folder, **saving):
    family = FAMILIES[name]
    tokenizer = byte_tokenizer(family)
    text = SIZES | family.sizes | {"vocab_size": len(tokenizer), "eos_token_id": [0, 1]}
    if family.model_type == "gemma3":
        vision = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
        vision |= {"num_hidden_layers": 6, "image_size": 8, "patch_size": 4}
        text = {"text_config": text, "vision_config": vision, "mm_tokens_per_image": 4}
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family.model_type, **text))
    generator = torch.Generator().manual_seed(0)
    for weight in model.parameters():
        if weight.dim() == 2:
            weight.data.normal_(0, 0.3, generator=generator)
    model.save_pretrained(folder, **saving)
    tokenizer.save_pretrained(folder)
    return folder


def byte_tokenizer(family):
    special = [END_OF_TEXT, END_OF_TURN, "<|start|>"]
    pieces = [*special, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    core = Tokenizer(models.BPE({piece: number for number, piece in enumerate(pieces)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(special)
    return PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token=family.eos, chat_template=family.template
    )
