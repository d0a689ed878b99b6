"""MRPC: whether two sentences mean the same (Dolan and Brockett, 2005)."""

from leap_core.tasks.task import Row
from leap_paper.datasets.dataset import public_set
from leap_paper.datasets.public import PublicSet
from leap_paper.datasets.sources import Source, converted
from leap_paper.datasets.templates import yes_no

_PUBLIC = PublicSet(
    Source("mrpc", "nyu-mll/glue", converted("mrpc"), ("sentence1", "sentence2", "label")),
    yes_no.note_task(
        "Whether {sentence1} and {sentence2} in the pair are semantically equivalent?",
        topic="{sentence1} {sentence2}",
        adapter="{sentence1}\n{sentence2}\nDo these two sentences mean the same thing?",
    ),
    yes_no.from_columns(sentence1="sentence1", sentence2="sentence2"),
)

DATASET = public_set(
    "MRPC",
    _PUBLIC,
    (400, 100, 200),
    same_rows=False,
    shots=2,
    first_note=yes_no.FIRST_NOTE,
    examples=[
        Row({"sentence1": "The mill shut in May.", "sentence2": "In May the mill closed."}, "yes"),
        Row({"sentence1": "Sales rose by a tenth.", "sentence2": "Sales staff went home."}, "no"),
    ],
)
