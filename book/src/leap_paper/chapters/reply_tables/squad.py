"""The SQuAD reply table: the cloud answers each question from each sentence of its passage.

The stored table holds no text. Questions and sentences are hashes, and within a row each distinct
word of the answers and replies is a number, which leaves every token F1 as it was.
"""

import gzip
import io
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from leap_core.cloud.meter import Meter
from leap_core.metrics import words
from leap_core.models.embeddings import Embedder
from leap_core.sandwich import Sandwich, Trace
from leap_core.storage import digest, file_checksum, write_atomically
from leap_core.task import Row
from leap_paper.chapters.reply_tables import squad_features
from leap_paper.chapters.reply_tables.table import ReplyTable
from leap_paper.datasets.reading import SQUAD
from leap_paper.datasets.row_lists import listed
from leap_paper.records.store import project_root

CLOUD = "google/flan-t5-base"
# The hint replaces the passage, as in the paper's Table 7. Its instructions on the reply's format
# are left out: this cloud ignores them, and they would make each prompt over half as long again.
TASK = replace(SQUAD.task, cloud_template="{hint}\n{question}")
_REPLIES_FILE = "replies.json.gz"
_ARRAYS = ("features", "question_axes", "sentence_axes")
_ROWS = {"train": 1500, "test": 500}
_VALIDATION_SHARE = 0.2  # of the training passages
# Principal components kept of each embedding. Their products are the rank study's 10,000 features.
_QUESTION_AXES = 160
_SENTENCE_AXES = 64
_ROWS_AT_ONCE = 200  # the ledger stores each batch, so a stopped build resumes
_HASH_LENGTH = 8

_BOUNDARY = re.compile(r"[.!?][\"'”’)\]]*\s+(?=[\"'“‘(]?[A-Z0-9])")
_ABBREVIATION = re.compile(r"\b(?:[A-Za-z]|Mr|Mrs|Ms|Dr|St|Mt|Jr|No|Gen|Rev|vs|ca|al)\.\s+$")


@dataclass(frozen=True, eq=False)
class SquadTable:
    """The table as loaded. Features are centred within each row, and have unit variance."""

    table: ReplyTable
    splits: dict[str, list[int]]  # the row numbers of "train", "validation" and "test"
    feature_names: list[str]
    features: Tensor  # (rows, most sentences, features)
    question_axes: Tensor  # (rows, axes): principal components of the question's embedding
    sentence_axes: Tensor  # (rows, most sentences, axes)
    checksum: str


def committed_folder() -> Path:
    return project_root() / "data" / "tables" / "squad"


def sentences(passage: str) -> list[str]:
    """Split a passage into its distinct sentences, but not after an initial or a title."""
    parts = []
    start = 0
    for boundary in _BOUNDARY.finditer(passage):
        text = passage[start : boundary.end()]
        if not _ABBREVIATION.search(text):
            parts.append(text.strip())
            start = boundary.end()
    return list(dict.fromkeys([*parts, passage[start:]]))


def public_rows() -> dict[str, list[Row]]:
    """Return the SQuAD rows that the committed table was built from, by split."""
    assert SQUAD.public
    pools = SQUAD.public.pools(listed(SQUAD.name))
    return {split: pools[split][:count] for split, count in _ROWS.items()}


def build(pools: dict[str, list[Row]], meter: Meter, embedder: Embedder, folder: Path) -> None:
    """Ask the cloud for every cell of the "train" and "test" rows, and write the table."""
    rows = pools["train"] + pools["test"]
    splits = [_split_of(row) for row in pools["train"]] + ["test"] * len(pools["test"])
    candidates = [sentences(row.fields["passage"]) for row in rows]
    names, arrays = _featurise(rows, candidates, embedder)

    entries: dict[str, dict[str, Any]] = {}
    for start in tqdm(range(0, len(rows), _ROWS_AT_ONCE), "Asking the cloud", disable=None):
        batch = slice(start, start + _ROWS_AT_ONCE)
        entries |= _ask(meter, rows[batch], candidates[batch], splits[batch])

    content = {"cloud": meter.cloud.identity, "features": names, "rows": entries}
    write_atomically(folder / _REPLIES_FILE, gzip.compress(json.dumps(content).encode(), mtime=0))
    for name, array in arrays.items():
        write_atomically(folder / f"{name}.npy.gz", _quantised(array))
    load.cache_clear()


@cache
def load(folder: Path) -> SquadTable:
    content = json.loads(gzip.decompress((folder / _REPLIES_FILE).read_bytes()))
    entries: dict[str, dict[str, Any]] = content["rows"]
    rows = [
        Row({"question": key}, entry["answers"][0], also=tuple(entry["answers"][1:]))
        for key, entry in entries.items()
    ]
    candidates = [list(entry["replies"]) for entry in entries.values()]
    replies = [list(entry["replies"].values()) for entry in entries.values()]

    splits = defaultdict(list)
    for number, entry in enumerate(entries.values()):
        splits[entry["split"]].append(number)

    arrays = {name: _read_array(folder / f"{name}.npy.gz") for name in _ARRAYS}
    counts = [len(hints) for hints in candidates]
    return SquadTable(
        ReplyTable(TASK, rows, candidates, replies),
        dict(splits),
        content["features"],
        _by_row(arrays["features"], counts),
        _unit_variance(arrays["question_axes"]),
        _by_row(arrays["sentence_axes"], counts),
        digest([file_checksum(path) for path in sorted(folder.glob("*.gz"))]),
    )


def _split_of(row: Row) -> str:
    """By the passage's hash, so that training and validation rows share no passage."""
    position = int(digest(row.fields["passage"], 4), 16) / 16**4
    return "validation" if position < _VALIDATION_SHARE else "train"


def _ask(
    meter: Meter, rows: Sequence[Row], candidates: Sequence[list[str]], splits: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """Return each row's stored entry."""
    sandwich = Sandwich.plain(TASK, meter)
    traces = [
        Trace(row, hint=sandwich.hinter.noted(row, hint))
        for row, hints in zip(rows, candidates, strict=True)
        for hint in hints
    ]
    answers = iter(trace.read for trace in sandwich.ask(traces))

    entries = {}
    for row, hints, split in zip(rows, candidates, splits, strict=True):
        vocabulary: dict[str, int] = {}
        entry: dict[str, Any] = {"split": split}
        entry["answers"] = [numbered(text, vocabulary) for text in (row.answer, *row.also)]
        entry["replies"] = {
            digest(hint, _HASH_LENGTH): numbered(next(answers), vocabulary) for hint in hints
        }
        entries[row.hash] = entry
    return entries


def numbered(answer: str | None, vocabulary: dict[str, int]) -> str:
    """Replace each word that token F1 counts by its number in `vocabulary`, adding new ones."""
    if answer is None:
        return ""
    # Token F1 compares an answer that has no word, such as "the", as a whole.
    tokens = words(answer) or [answer.strip().casefold()]
    return " ".join(str(vocabulary.setdefault(token, len(vocabulary))) for token in tokens)


def _featurise(
    rows: Sequence[Row], candidates: Sequence[list[str]], embedder: Embedder
) -> tuple[list[str], dict[str, np.ndarray]]:
    """Return the features' names, and the arrays to store, with one line a cell or a question."""
    distinct = list(dict.fromkeys(text for hints in candidates for text in hints))
    questions = [row.fields["question"] for row in rows]
    texts = distinct + questions
    encoded = dict(zip(texts, squad_features.encode(embedder, texts), strict=True))
    stem_idf = squad_features.idf_of([squad_features.stems(text) for text in distinct])
    token_idf = squad_features.idf_of([encoded[text].token_ids for text in distinct])

    features, sentence_embeddings = [], []
    for question, hints in zip(questions, candidates, strict=True):
        encoded_hints = [encoded[text] for text in hints]
        named = squad_features.encoder_features(encoded[question], encoded_hints, token_idf)
        named |= squad_features.lexical_features(question, hints, stem_idf)
        features.append(np.column_stack(list(named.values())))
        embeddings = np.stack([hint.embedding for hint in encoded_hints])
        sentence_embeddings.append(embeddings - embeddings.mean(axis=0))

    question_embeddings = np.stack([encoded[question].embedding for question in questions])
    return list(named), {
        "features": np.concatenate(features),
        "question_axes": _principal_components(question_embeddings, _QUESTION_AXES),
        "sentence_axes": _principal_components(np.concatenate(sentence_embeddings), _SENTENCE_AXES),
    }


def _principal_components(vectors: np.ndarray, count: int) -> np.ndarray:
    centred = vectors - vectors.mean(axis=0)
    _, axes = np.linalg.eigh(centred.T @ centred)
    return centred @ axes[:, ::-1][:, :count]


def _quantised(array: np.ndarray) -> bytes:
    """Return a gzipped int8 array. Each column's scale is dropped, since `load` standardises."""
    peaks = np.abs(array).max(axis=0).clip(min=1e-12)
    buffer = io.BytesIO()
    np.save(buffer, np.round(127 * array / peaks).astype(np.int8))
    return gzip.compress(buffer.getvalue(), mtime=0)


def _read_array(path: Path) -> Tensor:
    with gzip.open(path) as file:
        return torch.from_numpy(np.load(file)).float()


def _by_row(cells: Tensor, counts: list[int]) -> Tensor:
    """Centre each row's cells, which changes no choice, then standardise and pad them."""
    centred = torch.cat([row - row.mean(dim=0) for row in cells.split(counts)])
    return pad_sequence(list(_unit_variance(centred).split(counts)), batch_first=True)


def _unit_variance(columns: Tensor) -> Tensor:
    return columns / columns.std(dim=0).clamp(min=1e-12)
