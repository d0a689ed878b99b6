"""The appendix's worked examples, Tables 8 and 11, run through the tools that we ship."""

import re
from dataclasses import dataclass

import sympy as sp

from leap_core.tools import run_call
from proofs.comparison import exact
from proofs.finding import Finding


@dataclass(frozen=True)
class Example:
    question: str  # in short
    call: str
    answer: str


# The answers are the paper's, and the calls are our reading of its questions.
TABLE_8 = (
    Example("3 days at 45.50 and 150 miles at 0.25", "Calculate(3*45.50 + 150*0.25)", "174.0"),
    Example("3 days at 35 and 120 miles at 0.15", "Calculate(3*35 + 120*0.15)", "123.0"),
    Example(
        "Fuel for 1,345.6 miles at 25.7 a gallon, at three prices",
        "Calculate((400*3.89 + 600*4.15 + (1345.6 - 400 - 600)*3.95) / 25.7)",
        "210.55",
    ),
    Example("The larger of 58.4 and 58.10", "Compare(58.4, 58.10)", "58.4"),
    Example("The larger of 49.7 and 49.30", "Compare(49.7, 49.30)", "49.7"),
    Example("How many i in kiwifruit", "Count(kiwifruit, i)", "3"),
)

# Question and call as printed, for the Compare examples that our scan shows whole.
TABLE_11 = (
    ("Which is larger, 56.1 or 56.13?", "[Compare (56.1, 56.13)]"),
    ("Between 993.32 and 993.9", "[Compare(999.32, 993.9)]"),
    ("Determine the larger number between 78.9 and 78.91", "[Compare(78.9, 78.91)]"),
)


def call_for(question: str) -> str:
    return "Compare({}, {})".format(*re.findall(r"\d+\.\d+", question))


def table_8() -> Finding:
    cents = [round(100 * sp.Rational(run_call(example.call))) for example in TABLE_8]
    agreeing = sum(
        ours == 100 * sp.Rational(example.answer)
        for ours, example in zip(cents, TABLE_8, strict=True)
    )
    statement = "Table 8: our tools give every printed answer, to two decimals"
    return Finding(None, statement, exact(agreeing, "=", len(TABLE_8)), "the number that agree")


def table_11() -> Finding:
    differing = [
        sp.Rational(run_call(call)) - sp.Rational(run_call(call_for(question)))
        for question, call in TABLE_11
    ]
    return Finding(
        None,
        "Table 11 has a slip: one call reads 999.32 for the question's 993.32, and answers wrongly",
        exact(sum(difference != 0 for difference in differing), "=", 1),
        "the number of legible Compare examples whose call does not answer its question",
    )


CHECKS = (table_8, table_11)
