"""Texts as unit vectors, by sentence-transformers."""

from collections.abc import Sequence
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer
from tokenizers import Tokenizer
from torch import Tensor
from transformers import PreTrainedTokenizerFast
from transformers.utils import logging

from leap_core.models.devices import Batcher
from leap_core.models.loading import loading_from, require_weights
from leap_core.models.markup import visible_text

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_UNSTATED = 1_000_000  # a limit above this is a tokeniser's way to say that it knows none
_USUAL_TOKENS = 512


class Embedder:
    def __init__(
        self,
        folder: Path,
        device: torch.device,
        mean_of: int | None = None,
        strips_markup: bool = True,
    ) -> None:
        """The last two arguments let a stored folder keep the vectors that it was tuned with.

        With `mean_of`, a vector is the mean over so many tokens, whatever the model asks for.
        Without `strips_markup`, long HTML or XML is read as it is.
        """
        self._strips_markup = strips_markup
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        weights = {"dtype": torch.float32, "use_safetensors": True}
        with loading_from(folder):
            if mean_of:
                body = Transformer(str(folder), model_kwargs=weights, max_seq_length=mean_of)
                modules = [body, Pooling(body.get_embedding_dimension(), "mean")]
                model = SentenceTransformer(modules=modules, device="cpu", local_files_only=True)
            else:
                model = SentenceTransformer(
                    str(folder), device="cpu", local_files_only=True, model_kwargs=weights
                )
            if model.transformers_model is None:
                self.tokenizer, self.longest = _static_tokenizer(model.tokenizer)
            else:
                # Only transformers says which weights it found missing.
                model_class = type(model.transformers_model)
                _, loaded = model_class.from_pretrained(folder, output_loading_info=True, **weights)
                require_weights(loaded)
                model.max_seq_length = _max_tokens(model)
                self.tokenizer, self.longest = model.tokenizer, model.max_seq_length
            self.model = model.to(device, torch.float32)
        self.device, self.batcher = device, Batcher(4096, device)
        self._prompt = model.prompts.get(model.default_prompt_name) or ""
        self._known: dict[str, Tensor] = {}

    def __call__(self, texts: Sequence[str]) -> Tensor:
        """On the CPU. Each text is encoded once."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            self._known.update(zip(new, self.encode(new).cpu(), strict=True))
        return torch.stack([self._known[text] for text in texts])

    def encode(self, texts: Sequence[str]) -> Tensor:
        """On the encoder's device, and with nothing remembered."""
        texts = [self.readable(text) for text in texts]

        def embed(batch: list[int]) -> list[Tensor]:
            own = [texts[i] for i in batch]
            options = {"convert_to_numpy": False, "normalize_embeddings": True}
            return self.model.encode(own, batch_size=len(own), show_progress_bar=False, **options)

        ids = self.tokenizer(list(texts), truncation=True, max_length=self.longest).input_ids
        return torch.stack(self.batcher.map(ids, embed))

    def readable(self, text: str) -> str:
        """The part of `text` that the encoder is given."""
        return visible_text(text) if self._strips_markup else text

    def fits(self, text: str) -> bool:
        text = self.readable(text)
        return len(self.tokenizer(self._prompt + text, verbose=False).input_ids) <= self.longest

    def cannot_spell(self, text: str) -> bool:
        return (
            self.tokenizer.unk_token_id
            in self.tokenizer(self.readable(text), verbose=False).input_ids
        )

    def similarities(self, ours: Sequence[str], theirs: Sequence[str]) -> list[float]:
        """The cosine of each pair."""
        return (self(ours) * self(theirs)).sum(dim=1).tolist() if ours else []


def _max_tokens(model: SentenceTransformer) -> int:
    """The number of tokens that a transformer reads: the lowest limit that its files state."""
    positions = getattr(model.transformers_model.config, "max_position_embeddings", 0)
    limits = [model.max_seq_length, positions]
    stated = [limit for limit in limits if limit and 0 < limit < _UNSTATED]
    return min(stated, default=_USUAL_TOKENS)


def _static_tokenizer(tokenizer: Tokenizer) -> tuple[PreTrainedTokenizerFast, int]:
    """Give a static encoder's tokeniser the interface of transformers, and find its limit.

    Such an encoder (Model2Vec, for one) averages word vectors. It reads a text of any length,
    unless its tokeniser truncates.
    """
    max_tokens = tokenizer.truncation["max_length"] if tokenizer.truncation else _UNSTATED
    unknown_token = getattr(tokenizer.model, "unk_token", None)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token=unknown_token), max_tokens
