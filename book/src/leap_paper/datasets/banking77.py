"""Banking77: which of 77 things a bank's customer wants (Casanueva et al., 2020)."""

from leap_paper.datasets.labelled import LabelledSet, reader
from leap_paper.datasets.sources import Source, converted

_SOURCE = Source(
    "banking77", "mteb/banking77", converted("default", test="test"), ("text", "label_text")
)

DATASET = LabelledSet("banking77", "Banking77", reader(_SOURCE), rows_a_label=3)
