"""FELM: whether a model's response is correct (Chen et al., 2023)."""

from leap_core.tasks.task import Row
from leap_paper.datasets.dataset import long_text_set
from leap_paper.datasets.public import PublicSet, Record, plain
from leap_paper.datasets.sources import Source
from leap_paper.datasets.templates import yes_no

_FILES = [
    f"{domain}/test/0000.parquet"
    for domain in ("wk", "math", "reasoning", "science", "writing_rec")
]


def _row(record: Record) -> Row | None:
    """A response is correct if all its segments are. A few records have no response."""
    if not isinstance(record["response"], str) or not record["labels"]:
        return None
    fields = {"question": plain(record["prompt"]), "response": plain(record["response"])}
    return Row(fields, yes_no.LABELS[all(record["labels"])])


_PUBLIC = PublicSet(
    Source(
        "felm",
        "hkust-nlp/felm",
        {"train": _FILES, "test": _FILES},
        ("prompt", "response", "labels"),
    ),
    yes_no.note_task(
        "For {question}, whether {response} is a correct answer?",
        topic="{question}",
        adapter="Question: {question}\nResponse: {response}\nIs the response correct?",
    ),
    _row,
)

DATASET = long_text_set(
    "FELM",
    _PUBLIC,
    (200, 100, 200),
    same_rows=False,
    longest=700,
    first_note=yes_no.FIRST_NOTE,
    examples=[Row({"question": "How many legs has a spider?", "response": "It has six."}, "no")],
)
