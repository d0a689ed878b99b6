"""A cache of sentence embeddings, so that the benchmark's many runs encode each text once."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from leap_core.models.embeddings import Embedder
from leap_core.models.loading import model_folder, model_revision
from leap_core.storage import cache_dir, digest, write_atomically


@contextmanager
def cached_encoder(name: str, texts: Sequence[str], device: torch.device) -> Iterator[Embedder]:
    """Within the block, every `Embedder` is the encoder `name`, and looks `texts` up in a cache.

    `tune` and `load` build their own encoder, and loading and running it would take most of a
    run's time. Patching the class lets the benchmark call both exactly as users do. Any other text,
    such as a label's name, is encoded as usual.
    """
    encoder = _loaded(name, device)
    distinct_texts = sorted(set(texts))
    vectors = _stored_vectors(encoder, cache_path(name, distinct_texts), distinct_texts)
    # LEAP strips the texts that it reads, which does not change their vectors.
    stripped_texts = [text.strip() for text in distinct_texts]
    vector_by_text = dict(zip(stripped_texts, vectors.to(device), strict=True))
    run_encoder = Embedder.encode

    def share_loaded_model(self: Embedder, *arguments: object, **options: object) -> None:
        vars(self).update(vars(encoder))

    def look_up(self: Embedder, texts: Sequence[str]) -> Tensor:
        texts = [text.strip() for text in texts]
        missing = [text for text in dict.fromkeys(texts) if text not in vector_by_text]
        if missing:
            vector_by_text.update(zip(missing, run_encoder(self, missing), strict=True))
        return torch.stack([vector_by_text[text] for text in texts])

    with patch.multiple(Embedder, __init__=share_loaded_model, encode=look_up):
        yield encoder


def cache_path(name: str, texts: Sequence[str]) -> Path:
    """The file with an encoder's vectors of these texts, in their order. It holds no text."""
    return cache_dir() / "embeddings" / f"{digest([model_revision(name), texts])}.npy"


def _stored_vectors(encoder: Embedder, path: Path, texts: Sequence[str]) -> Tensor:
    if not path.exists():
        content = io.BytesIO()
        np.save(content, encoder.encode(texts).cpu().numpy())
        write_atomically(path, content.getvalue())
    return torch.from_numpy(np.load(path))


@cache
def _loaded(name: str, device: torch.device) -> Embedder:
    return Embedder(model_folder(name), device)
