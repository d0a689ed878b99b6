"""APE-210K: primary-school word problems in Chinese, each with its equation."""

import re
from dataclasses import replace
from fractions import Fraction

from leap_core.task import Row
from leap_paper.datasets import float_arithmetic
from leap_paper.datasets.dataset import CALLING, long_text_set
from leap_paper.datasets.public import Record, plain
from leap_paper.datasets.sources import Source, converted

TASK = replace(float_arithmetic.TASK, hint_tokens=8, reply_tokens=16, answer_tokens=24)
_MIXED = re.compile(r"(\d*)\((\d+/[1-9]\d*)\)")


def _row(record: Record) -> Row | None:
    """Leaves out the few rows whose answer is an expression."""
    text = plain(record["ans"]).replace("_", "")
    if mixed := _MIXED.fullmatch(text):
        value = int(mixed[1] or 0) + Fraction(mixed[2])
    elif re.fullmatch(r"-?\d+(\.\d+|/[1-9]\d*)?%?", text):
        value = Fraction(text.rstrip("%")) / (100 if text.endswith("%") else 1)
    else:
        return None
    equation = _MIXED.sub(
        lambda part: f"({part[1]}+{part[2]})" if part[1] else part[0], plain(record["equation"])
    )
    answer = f"{float(value):.6f}".rstrip("0").rstrip(".")
    call = f"Calculate({equation.removeprefix('x=')})"
    return Row({"question": plain(record["original_text"])}, answer, call)


DATASET = long_text_set(
    "APE-210K",
    Source(
        "ape210k",
        "MU-NLPC/Calc-ape210k",
        converted("original-splits", test="test"),
        ("original_text", "ans", "equation"),
        hub_columns=("question_chinese", "result", "equation"),
    ),
    TASK,
    _row,
    (300, 40, 200),
    paper=(1000, 100, 200),
    experiment="tools",
    same_rows=False,
    longest=36,
    recipe=replace(CALLING, rounds=5, pairs=4, cut_rows=1, lower_steps=4, batch=6, y_batch=2),
    caller=float_arithmetic.CALLER,
    # T5's tokeniser has no Chinese. These two work on bytes.
    cloud="HuggingFaceTB/SmolLM2-135M-Instruct",
    edge="distilbert/distilgpt2",
    examples=[Row({"question": "一支笔3元，买4支要多少元？"}, "12", "Calculate(3*4)")],
)
