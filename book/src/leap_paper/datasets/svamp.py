"""SVAMP: word problems of one or two steps, each with its formula (Patel et al., 2021)."""

from leap_paper.datasets.labelled import LabelledSet, reader
from leap_paper.datasets.sources import Source

# The Hub's split puts variations of one story on both sides.
_SOURCE = Source("svamp", "", {}, ("Body", "Question", "Equation"))

DATASET = LabelledSet("svamp", "SVAMP", reader(_SOURCE), tool="calculator")
