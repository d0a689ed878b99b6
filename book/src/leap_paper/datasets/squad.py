"""SQuAD: a question whose answer stands in a passage (Rajpurkar et al., 2016)."""

from leap_core.tasks.task import Row
from leap_paper.datasets.dataset import long_text_set
from leap_paper.datasets.public import PublicSet
from leap_paper.datasets.sources import Source, converted
from leap_paper.datasets.templates import reading

_PUBLIC = PublicSet(
    Source("squad", "rajpurkar/squad", converted("plain_text"), ("context", "question", "answers")),
    reading.TASK,
    lambda record: reading.row(record["context"], record["question"], record["answers"]["text"]),
)

DATASET = long_text_set(
    "SQuAD",
    _PUBLIC,
    (300, 100, 200),
    longest=650,
    examples=[
        Row({"passage": "The dam was built in 1931.", "question": "When was it built?"}, "1931")
    ],
)
