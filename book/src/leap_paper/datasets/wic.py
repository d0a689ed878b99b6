"""WiC: whether a word has one sense in two sentences (Pilehvar and Camacho-Collados, 2019)."""

from leap_core.tasks.task import Row
from leap_paper.datasets.dataset import public_set
from leap_paper.datasets.public import PublicSet
from leap_paper.datasets.sources import Source, converted
from leap_paper.datasets.templates import yes_no

_PUBLIC = PublicSet(
    Source("wic", "aps/super_glue", converted("wic"), ("word", "sentence1", "sentence2", "label")),
    yes_no.note_task(
        "Determine whether the intended sense of the {word} is the same in {sentence1} and "
        "{sentence2}.",
        topic="{sentence1} {sentence2}",
        adapter='{sentence1}\n{sentence2}\nDoes "{word}" mean the same thing in both sentences?',
    ),
    yes_no.from_columns(word="word", sentence1="sentence1", sentence2="sentence2"),
)

DATASET = public_set(
    "WiC",
    _PUBLIC,
    (400, 100, 200),
    first_note=yes_no.FIRST_NOTE,
    examples=[
        Row(
            {"word": "bank", "sentence1": "The bank lent money.", "sentence2": "A river bank."},
            "no",
        )
    ],
)
