"""DROP: a question that needs counting or comparing in a passage (Dua et al., 2019)."""

from leap_core.tasks.task import Row
from leap_paper.datasets.dataset import long_text_set
from leap_paper.datasets.public import PublicSet
from leap_paper.datasets.sources import Source, converted
from leap_paper.datasets.templates import reading

_PUBLIC = PublicSet(
    Source("drop", "ucinlp/drop", converted("default"), ("passage", "question", "answers_spans")),
    reading.TASK,
    lambda record: reading.row(
        record["passage"], record["question"], record["answers_spans"]["spans"]
    ),
)

DATASET = long_text_set(
    "DROP",
    _PUBLIC,
    (300, 100, 200),
    same_rows=False,
    longest=800,
    examples=[
        Row({"passage": "Ash won 7 games, Elm 4.", "question": "Who won more games?"}, "Ash")
    ],
)
