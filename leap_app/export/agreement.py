"""How often an export gives the same answer as the edge of its folder."""

import heapq
import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnxruntime
from tokenizers import Tokenizer

from leap_app.export.folder import MODEL, TOKENIZER
from leap_app.serving.server import Server
from leap_core.errors import InputError
from leap_core.intervals import interval
from leap_core.selected.label_edge import LabelEdge
from leap_core.task import Row

_MOST_GIVEN_ROWS = 1000  # enough for an interval of about ±1 point
_MADE_UP_ROWS = 200  # they are only a rough guide, so more are not worth the wait
_RANDOM_TOKENS = 8  # after a label's name; enough to make the edge unsure of some rows


class ExportedModel:
    """Runs an export's files exactly as the manual's example does."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._tokenizer = Tokenizer.from_buffer(files[TOKENIZER])
        self._session = onnxruntime.InferenceSession(files[MODEL])

    def __call__(self, text: str) -> tuple[int, float]:
        """Return the index of the text's label, and the confidence."""
        inputs = {"input_ids": self._tokenizer.encode(text).ids, "lowercase_text": [text.lower()]}
        answer, confidence, _ = self._session.run(None, inputs)
        return int(answer), float(confidence)


def sample_rows(server: Server, rows: Iterable[Row]) -> list[Row]:
    """Take a random sample in constant memory, and prefer rows that tuning never saw."""
    with_text = (row for row in rows if not row.is_blank)
    sample = heapq.nsmallest(
        _MOST_GIVEN_ROWS, with_text, key=lambda row: (server.has_learnt(row), row.hash)
    )
    if not sample:
        raise InputError("None of the rows to compare on (--rows) has any text.")
    return sample


def make_up_rows(edge: LabelEdge) -> list[Row]:
    """Make rows from what the folder holds, for a user who gives none.

    The labelled examples themselves would flatter the export, since the edge is sure of what it was
    trained on. So each row joins halves of two examples. If the folder holds no text, a row is a
    label's name and some random tokens.
    """
    generator = random.Random(0)
    examples = [row.text for row in edge.library.rows]
    tokenizer = edge.embed.tokenizer
    texts = []
    for _ in range(_MADE_UP_ROWS):
        if examples:
            first, second = generator.choices(examples, k=2)
            texts.append(first[: len(first) // 2] + second[len(second) // 2 :])
        else:
            token_ids = generator.choices(range(len(tokenizer)), k=_RANDOM_TOKENS)
            noise = tokenizer.decode(token_ids, skip_special_tokens=True)
            texts.append(f"{generator.choice(edge.names)} {noise}")
    return [Row({"input1": text}) for text in texts if text.strip()]


def compare(server: Server, model: ExportedModel, rows: Sequence[Row]) -> dict[str, Any]:
    """Answer the rows with the folder's edge and with the export, and count how they differ."""
    is_same = []
    confidence_gaps = []
    for trace in server.edge_traces(rows):
        answer, confidence = model(trace.row.text)
        is_same.append(server.task.labels[answer] == trace.answer)
        confidence_gaps.append(abs(confidence - trace.confidence))
    return {
        "rows": len(rows),
        "seen_in_tuning": sum(map(server.has_learnt, rows)),
        "same_answer": sum(is_same) / len(rows),
        "interval": list(interval(is_same)),
        "mean_confidence_gap": sum(confidence_gaps) / len(rows),
    }
