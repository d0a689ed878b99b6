"""Texts as unit vectors, by the mean of an encoder's states."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging

from leap_core.models.batching import Batcher
from leap_core.models.loading import loading_from

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_LONGEST = 256  # tokens; the default model was trained on no more


class Embedder:
    def __init__(self, folder: Path, device: torch.device) -> None:
        logging.disable_progress_bar()
        with loading_from(folder):
            self.tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            model = AutoModel.from_pretrained(folder, use_safetensors=True, trust_remote_code=False)
        encoder = model.get_encoder() if model.config.is_encoder_decoder else model
        self.encoder = encoder.to(device)
        self.device, self.batcher = device, Batcher(4096, device)
        self._known: dict[str, Tensor] = {}

    def __call__(self, texts: Sequence[str]) -> Tensor:
        """On the CPU. Each text is encoded once."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            self._known.update(zip(new, self.encode(new).cpu(), strict=True))
        return torch.stack([self._known[text] for text in texts])

    def encode(self, texts: Sequence[str]) -> Tensor:
        """On the encoder's device, and with nothing remembered."""
        ids = self.tokenizer(list(texts), truncation=True, max_length=_LONGEST).input_ids
        return torch.stack(self.batcher.map(ids, lambda b: self._embed([ids[i] for i in b])))

    def fits(self, text: str) -> bool:
        return len(self.tokenizer(text, verbose=False).input_ids) <= _LONGEST

    def cannot_spell(self, text: str) -> bool:
        return self.tokenizer.unk_token_id in self.tokenizer(text, verbose=False).input_ids

    def similarities(self, ours: Sequence[str], theirs: Sequence[str]) -> list[float]:
        """The cosine of each pair."""
        return (self(ours) * self(theirs)).sum(dim=1).tolist() if ours else []

    @torch.no_grad()
    def _embed(self, ids: list[list[int]]) -> list[Tensor]:
        inputs = self.tokenizer.pad({"input_ids": ids}, return_tensors="pt").to(self.device)
        sums = (self.encoder(**inputs)[0] * inputs["attention_mask"][..., None]).sum(dim=1)
        return list(torch.nn.functional.normalize(sums.float(), dim=1))
