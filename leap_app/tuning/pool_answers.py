"""The answers to the unlabelled pool, and the pool's part of the report."""

import heapq
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from leap_app.serving.output import line, numbered_hint, top_labels
from leap_app.tuning.plan import Plan
from leap_core.sandwich import Trace
from leap_core.selected.edge import LearningEdge
from leap_core.selected.fit import Fit

_ROWS_TO_SUGGEST = 20  # for labelling next; a few minutes' work


def traces(plan: Plan, result: Fit) -> Iterator[Trace]:
    """Yield an answered trace for each row of the pool as it was given, duplicates included.

    A row that repeats a labelled example gets that example's label, and a blank row no answer.
    """
    trace_by_text = {trace.row.identity: trace for trace in result.pool}
    for example in plan.splits.training + plan.splits.test:
        trace_by_text[example.identity] = Trace(example, answer=example.answer, confidence=1.0)
    for _, row in plan.pool:
        yield Trace(row) if row.is_blank else trace_by_text[row.identity]


def write(path: Path, plan: Plan, edge: LearningEdge, result: Fit) -> None:
    """Write the pool's answers as JSON Lines, with the keys of `leap predict` and no row's text.

    A hint names its examples by number. Of a reply, which may quote its row, only the parsed label
    is kept.
    """
    example_numbers = {row.hash: number for number, row in enumerate(plan.splits.training, start=1)}
    with path.open("w", encoding="utf-8") as file:
        for (number, row), trace in zip(plan.pool, traces(plan, result), strict=True):
            hint = numbered_hint(trace.hint, example_numbers)
            record = line(number, trace, hint, trace.read or "")
            record |= top_labels(trace, edge.label_weights)
            if _has_reused_reply(trace):
                record |= {"route": "cloud", "outcome": "reused"}
            if not edge.embed.fits(row.text):
                record["shortened"] = True
            print(json.dumps(record), file=file)


def report(plan: Plan, result: Fit) -> dict[str, Any]:
    """Return the pool's part of the stored report. A repeated text counts once, but in "rows"."""
    positions = range(len(result.pool))
    most_valuable = heapq.nlargest(_ROWS_TO_SUGGEST, positions, key=result.label_values.__getitem__)
    # Reversed, so that a repeated text keeps the number of its first row.
    row_numbers = {row.identity: number for number, row in reversed(plan.pool)}
    return {
        "rows": len(plan.pool),
        "asked": sum(trace.is_sent for trace in result.pool),
        "reused": sum(map(_has_reused_reply, result.pool)),
        "worth_a_label": [row_numbers[result.pool[index].row.identity] for index in most_valuable],
    }


def _has_reused_reply(trace: Trace) -> bool:
    """Whether the row's reply came from an earlier tuning or from `--replies`."""
    return trace.read is not None and not trace.is_sent
