"""BoolQ: a yes-or-no question about a passage (Clark et al., 2019)."""

from leap_core.tasks.task import Row
from leap_paper.datasets.dataset import long_text_set
from leap_paper.datasets.public import PublicSet
from leap_paper.datasets.sources import Source, converted
from leap_paper.datasets.templates import yes_no

_PUBLIC = PublicSet(
    Source("boolq", "aps/super_glue", converted("boolq"), ("question", "passage", "label")),
    yes_no.note_task(
        "Please answer the {question} based on the {passage}.",
        topic="{question}",
        adapter="{passage}\nQuestion: {question}?\nOPTIONS:\n- no\n- yes",
    ),
    yes_no.from_columns(question="question", passage="passage"),
)

DATASET = long_text_set(
    "BoolQ",
    _PUBLIC,
    (400, 100, 200),
    longest=500,
    first_note=yes_no.FIRST_NOTE,
    examples=[
        Row({"question": "is the ferry free", "passage": "The ferry charges no fare."}, "yes")
    ],
)
