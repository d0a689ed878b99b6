"""Features of a question and a sentence, for choosing the sentence that holds the answer.

None of them sees an answer or a reply. They measure word overlap, similarity by a sentence
encoder, and whether the sentence has the kind of thing that the question asks for.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from torch import Tensor
from torch.nn.functional import normalize

from leap_core.metrics import words
from leap_core.models.embeddings import Embedder

_STEM_LETTERS = 5  # a crude stemmer: "invented" meets "invention"
_MONTHS = "January|February|March|April|May|June|July|August|September|October|November|December"
_NUMBERS = "one|two|three|four|five|six|seven|eight|nine|ten|half|hundred|thousand|million|billion"
_NAME = r"(?<=\s)[A-Z][a-z]+"
# For each kind of answer: how a question asks for it, and how it looks in a sentence.
_ANSWER_TYPES = {
    "date": (
        r"\bwhen\b|\b(year|century|date|decade|month)\b",
        rf"\b\d{{3,4}}s?\b|{_MONTHS}|centur",
    ),
    "number": (r"\bhow (many|much|long|old|far)\b|percent", rf"\b\d[\d,.]*|\b(?:{_NUMBERS})\b"),
    "person": (r"\bwho(m|se)?\b", _NAME),
    "place": (r"\bwhere\b|\b(city|country)\b", r"\b(?:in|at|near|from|to) (?:the )?[A-Z][a-z]+"),
    "name": (r"\b(name|named|called|term)\b", r"\b(?:called|known as|named|termed)\b|[\"“(]"),
}
_PRONOUN = re.compile(r"(He|She|It|They|This|These|His|Her|Its|Their)\b")


@dataclass(frozen=True)
class Encoded:
    """A text as the sentence encoder sees it. All vectors have unit length."""

    embedding: Tensor  # (width,)
    token_vectors: Tensor  # (tokens, width)
    token_ids: list[int]


def encode(embedder: Embedder, texts: Sequence[str]) -> list[Encoded]:
    """Return each text's mean-pooled embedding and its contextual token vectors."""
    outputs = embedder.model.encode(
        list(texts), output_value="token_embeddings", show_progress_bar=False
    )
    ids = embedder.tokenizer(list(texts), truncation=True, max_length=embedder.longest).input_ids
    return [
        Encoded(normalize(tokens.mean(dim=0), dim=0).cpu(), normalize(tokens).cpu(), token_ids)
        for tokens, token_ids in zip(outputs, ids, strict=True)
    ]


def idf_of(documents: Sequence[Sequence[object]]) -> Callable[[object], float]:
    """Return the smoothed inverse document frequency, as a function of a term."""
    counts = Counter(term for document in documents for term in set(document))
    return lambda term: math.log((1 + len(documents)) / (1 + counts[term]))


def stems(text: str) -> list[str]:
    return [word[:_STEM_LETTERS] for word in words(text) if word not in ENGLISH_STOP_WORDS]


def lexical_features(
    question: str, sentences: Sequence[str], idf: Callable[[object], float]
) -> dict[str, np.ndarray]:
    """Return named features, each with one value for each sentence."""
    asked = sorted(set(stems(question)))
    sentence_stems = [set(stems(sentence)) for sentence in sentences]
    matches = np.array([[stem in present for stem in asked] for present in sentence_stems], float)
    weights = np.array([idf(stem) for stem in asked])
    overlap = matches @ weights / max(weights.sum(), 1)
    # A word that every sentence of the passage has does not tell them apart.
    distinctive = (matches / matches.sum(axis=0).clip(min=1)).sum(axis=1) / max(len(asked), 1)
    after_overlap = np.concatenate([[0], overlap[:-1]])
    has_pronoun = np.array([bool(_PRONOUN.match(sentence)) for sentence in sentences])

    features = {
        "word overlap": overlap,
        "most word overlap": overlap == overlap.max(),
        "distinctive overlap": distinctive,
        "bigram overlap": _shared(question, sentences, lambda text: set(pairwise(words(text)))),
        "character overlap": _shared(question, sentences, _character_grams),
        "overlap of the sentence before": after_overlap,
        "overlap of the sentence after": np.concatenate([overlap[1:], [0]]),
        "pronoun after overlap": has_pronoun * after_overlap,
        "log length": np.log1p([len(words(sentence)) for sentence in sentences]),
        "first sentence": np.arange(len(sentences)) == 0,
        "position": np.arange(len(sentences)) / len(sentences),
    }
    for kind, (asks, looks) in _ANSWER_TYPES.items():
        is_asked = re.search(asks, question, re.IGNORECASE) is not None
        has_new_mention = [
            any(mention not in question for mention in re.findall(looks, sentence))
            for sentence in sentences
        ]
        features[f"asks for a {kind}, and has one"] = np.logical_and(is_asked, has_new_mention)
    return features


def encoder_features(
    question: Encoded, sentences: Sequence[Encoded], idf: Callable[[object], float]
) -> dict[str, np.ndarray]:
    """Return named features, each with one value for each sentence.

    The token match is BERTScore's IDF-weighted recall (Zhang et al. 2020).
    """
    cosine = np.array([float(question.embedding @ sentence.embedding) for sentence in sentences])
    best_matches = torch.stack(
        [(question.token_vectors @ sentence.token_vectors.T).amax(dim=1) for sentence in sentences]
    ).numpy()
    weights = np.array([idf(token) for token in question.token_ids])
    weights = weights / max(weights.sum(), 1)
    token_match = best_matches @ weights
    return {
        "cosine": cosine,
        "largest cosine": cosine == cosine.max(),
        "token match": token_match,
        "best token match": token_match == token_match.max(),
        "unweighted token match": best_matches.mean(axis=1),
        "tokens matched best": (best_matches == best_matches.max(axis=0)) @ weights,
    }


def _character_grams(text: str) -> set[str]:
    joined = " ".join(words(text))
    return {joined[start : start + 4] for start in range(len(joined) - 3)}


def _shared(question: str, sentences: Sequence[str], parts: Callable[[str], set]) -> np.ndarray:
    """Return the share of the question's parts that each sentence has."""
    asked = parts(question)
    return np.array([len(asked & parts(sentence)) for sentence in sentences]) / max(len(asked), 1)
