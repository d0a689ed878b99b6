"""CLINC150: which of 150 things a voice assistant is asked for (Larson et al., 2019)."""

from leap_paper.datasets.labelled import LabelledSet, reader
from leap_paper.datasets.public import plain
from leap_paper.datasets.sources import Source

# The Hub's copy numbers its intents, and the cloud needs their names.
_SOURCE = Source("clinc150", "", {}, ("text", "label_text"))


def _out_of_scope() -> list[str]:
    rows = Source("clinc150", "", {}, ("text",)).read("out_of_scope_test")
    return [plain(row["text"]) for row in rows]


DATASET = LabelledSet("clinc150", "CLINC150", reader(_SOURCE), rows_a_label=3, strays=_out_of_scope)
