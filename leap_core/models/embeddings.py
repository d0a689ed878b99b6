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
_USUAL_TOKENS = 512  # BERT's limit, which is assumed where a model states none
# A batch is padded to its longest text. On short texts, 4,096 tokens a batch were 42% padding.
_BATCH_TOKENS = 1024
_MOST_SPECIAL_TOKENS = 8  # that a tokeniser adds around a text; two or three are usual
_TOKENISED_AT_ONCE = 1024  # texts; enough to hide the cost of a call to the tokeniser
_WEIGHT_OPTIONS = {"dtype": torch.float32, "use_safetensors": True}


class Embedder:
    """A sentence encoder that turns texts into unit vectors.

    Args:
        folder: the model's files.
        device: where it runs.
        mean_of: if given, ignore the model's own pooling and take the mean of at most this many
            tokens. Like `strips_markup`, it lets a stored folder keep the vectors it was tuned on.
        strips_markup: encode only the visible text of long HTML or XML.

    Attributes:
        longest: the most tokens that the encoder reads of a text.
        prefix: what the encoder puts before each text, such as "query: "; usually empty.
    """

    def __init__(
        self,
        folder: Path,
        device: torch.device,
        mean_of: int | None = None,
        strips_markup: bool = True,
    ) -> None:
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        with loading_from(folder):
            model = _load_encoder(folder, mean_of)
            if model.transformers_model is None:
                self.tokenizer, self.longest = _static_tokenizer(model.tokenizer)
            else:
                _require_all_weights(model, folder)
                model.max_seq_length = _max_tokens(model)
                self.tokenizer = model.tokenizer
                self.longest = model.max_seq_length
            self.model = model.to(device, torch.float32)
        self.device = device
        self.batcher = Batcher(_BATCH_TOKENS, device)
        self.strips_markup = strips_markup
        # Some encoders put a prefix such as "query: " before each text, which takes up tokens.
        self.prefix = model.prompts.get(model.default_prompt_name) or ""
        self._known: dict[str, Tensor] = {}  # the cache of `__call__`

    def __call__(self, texts: Sequence[str]) -> Tensor:
        """Return the vectors on the CPU, shape (texts, dimensions), and cache each by its text."""
        new_texts = [text for text in dict.fromkeys(texts) if text not in self._known]
        if new_texts:
            self._known.update(zip(new_texts, self.encode(new_texts).cpu(), strict=True))
        return torch.stack([self._known[text] for text in texts])

    def encode(self, texts: Sequence[str]) -> Tensor:
        """Return the vectors on the encoder's device, shape (texts, dimensions), with no cache."""
        readable_texts = [self.readable(text) for text in texts]

        def encode_batch(positions: list[int]) -> list[Tensor]:
            return self.model.encode(
                [readable_texts[i] for i in positions],
                batch_size=len(positions),
                show_progress_bar=False,
                convert_to_numpy=False,
                normalize_embeddings=True,
            )

        # The ids serve only to batch texts of similar length.
        ids = self.tokenizer(readable_texts, truncation=True, max_length=self.longest).input_ids
        return torch.stack(self.batcher.map(ids, encode_batch))

    def readable(self, text: str) -> str:
        """Return the part of `text` that the encoder is given."""
        return visible_text(text) if self.strips_markup else text

    def fits(self, text: str) -> bool:
        """Whether the encoder reads all of `text`, without truncating it."""
        encoded_text = self.prefix + self.readable(text)
        # No ASCII character takes more than one token, so most rows need not be tokenised.
        if encoded_text.isascii() and len(encoded_text) + _MOST_SPECIAL_TOKENS <= self.longest:
            return True
        return len(self.tokenizer(encoded_text, verbose=False).input_ids) <= self.longest

    def count_unspellable(self, texts: Sequence[str]) -> int:
        """Count the texts of which some part becomes the tokeniser's unknown token."""
        unknown_token = self.tokenizer.unk_token_id
        count = 0
        for start in range(0, len(texts), _TOKENISED_AT_ONCE):
            batch = [self.readable(text) for text in texts[start : start + _TOKENISED_AT_ONCE]]
            ids_by_text = self.tokenizer(batch, verbose=False).input_ids
            count += sum(unknown_token in ids for ids in ids_by_text)
        return count

    def similarities(self, texts: Sequence[str], others: Sequence[str]) -> list[float]:
        """Return the cosine similarity of each text with the one at the same place in `others`."""
        if not texts:
            return []
        return (self(texts) * self(others)).sum(dim=1).tolist()


def _load_encoder(folder: Path, mean_of: int | None) -> SentenceTransformer:
    """Load the model on the CPU, with its own modules or else with mean pooling."""
    options = dict(_WEIGHT_OPTIONS)  # a copy, which sentence-transformers is free to change
    if not mean_of:
        return SentenceTransformer(
            str(folder), device="cpu", local_files_only=True, model_kwargs=options
        )
    transformer = Transformer(str(folder), model_kwargs=options, max_seq_length=mean_of)
    pooling = Pooling(transformer.get_embedding_dimension(), "mean")
    return SentenceTransformer(modules=[transformer, pooling], device="cpu", local_files_only=True)


def _require_all_weights(model: SentenceTransformer, folder: Path) -> None:
    """Load the transformer once more, because only transformers reports missing weights."""
    model_class = type(model.transformers_model)
    _, loading_info = model_class.from_pretrained(
        folder, output_loading_info=True, **_WEIGHT_OPTIONS
    )
    require_weights(loading_info)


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
