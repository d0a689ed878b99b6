"""`leap evaluate`: a tuned folder on labelled rows, with no more calls than predicting makes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from leap_core.agent.router import quota
from leap_core.errors import InputError
from leap_core.files import LabelledRow, label_key
from leap_core.tasks.metrics import overall, score
from leap_core.tasks.task import Row, Task
from leap_core.tuning import report
from leap_core.tuning.costs import Price
from leap_core.tuning.defaults import MOST_LABELS
from leap_core.tuning.serving import Line, Server
from leap_core.tuning.task_from_rows import as_rows

MOST_ROWS = 20_000  # the bootstrap holds 4,000 numbers for each
_CURVE_POINTS = 20
_CONFUSIONS = 10
_CONFIDENCES = (0.5, 0.7, 0.8, 0.9, 0.95)


class Evaluation:
    """Making one runs the edge, and sends nothing."""

    def __init__(self, server: Server, found: Sequence[LabelledRow], share: float | None) -> None:
        if not 0 < len(found) <= MOST_ROWS:
            raise InputError(f"There are {len(found):,} rows; evaluating takes 1 to {MOST_ROWS:,}.")
        self.unknown = _unknown_labels(server.task, found)
        self.task = replace(server.task, labels=server.task.labels + self.unknown)
        self.rows = as_rows(self.task, found, server.source.manifest["inputs"])
        self._usual = server.source.manifest["report"]
        self._triage = server.triage([replace(row, answer="", call="") for row in self.rows])
        count = self._triage.sent if share is None else quota(share, len(self.rows))
        self._going = np.argsort(-self._triage.needs, kind="stable")[:count].tolist()

    def forecast(self, price: Price | None) -> dict[str, Any]:
        """A call is taken to be as long as the mean one while tuning."""
        calls, usage = len(self._going), self._usual["usage"]
        tokens = [
            calls * usage.get(name, 0) / max(1, self._usual["calls"])
            for name in ("prompt_tokens", "reply_tokens")
        ]
        cost = {"estimated_cost": price.of(*tokens)} if price else {}
        found = {
            "rows": len(self.rows),
            "most_calls": calls,
            "estimated_tokens": round(sum(tokens)),
        }
        return found | cost

    def run(self, budget: int | None) -> dict[str, Any]:
        """The rows go in one batch, so a budget that is too small refuses it before any call."""
        task, rows, edge = self.task, self.rows, self._triage.lines
        answered = self._triage.ask(self._going, budget) if self._going else []

        def sending(count: int) -> list[Line]:
            sent = dict(zip(self._going[:count], answered, strict=False))
            return [sent.get(position, line) for position, line in enumerate(edge)]

        lines = sending(len(answered))
        compared = {report.SANDWICH: _answers(lines), report.EDGE: _answers(edge)}
        counts = {len(answered) * step // _CURVE_POINTS for step in range(_CURVE_POINTS + 1)}
        return {
            "metric": task.metric,
            "rows": len(rows),
            "rows_sent": len(answered),
            "training_rows": self._triage.known,
            "unknown_labels": self.unknown,
            "methods": report.compare(task, rows, compared),
            "labels": _by_label(task, rows, _answers(lines)),
            "confusions": _confusions(task, rows, _answers(lines)),
            "confidence": [_from_confidence(task, rows, lines, least) for least in _CONFIDENCES],
            "curve": [
                {"share_sent": n / len(rows), "score": overall(task, rows, _answers(sending(n)))}
                for n in sorted(counts)
            ],
        }


def _unknown_labels(task: Task, rows: Sequence[LabelledRow]) -> list[str]:
    """Those that tuning never saw, and that no answer can be."""
    if task.option_fields or not task.labels:
        return []
    known, labels = set(map(label_key, task.labels)), {row.label for row in rows}
    unknown = sorted(label for label in labels if label_key(label) not in known)
    if len(unknown) == len(labels) > 1 or len(unknown) > MOST_LABELS:
        raise InputError(
            f"These labels are not those of the tuning, such as {task.labels[0]!r}. "
            "Is --label the right column?"
        )
    return unknown


def _answers(lines: Sequence[Line]) -> list[str | None]:
    return [line["answer"] for line in lines]


def _by_label(task: Task, rows: Sequence[Row], answers: Sequence[str | None]) -> dict[str, Any]:
    """A precision is None if the label was never given, and a recall if it was never right."""
    true, given = Counter(row.answer for row in rows), Counter(answers)
    hits = Counter(a for row, a in zip(rows, answers, strict=True) if a == row.answer)
    return {
        label: {
            "rows": true[label],
            "precision": hits[label] / given[label] if given[label] else None,
            "recall": hits[label] / true[label] if true[label] else None,
        }
        for label in task.labels
        if true[label] or given[label]
    }


def _confusions(task: Task, rows: Sequence[Row], answers: Sequence[str | None]) -> list[Any]:
    pairs = zip(rows, answers, strict=True)
    wrong = Counter((row.answer, a) for row, a in pairs if score(task, row, a) < 1)
    commonest = wrong.most_common(_CONFUSIONS)
    return [{"label": label, "answer": answer, "rows": n} for (label, answer), n in commonest]


def _from_confidence(
    task: Task, rows: Sequence[Row], lines: Sequence[Line], least: float
) -> dict[str, Any]:
    """What `--min-confidence` would leave."""
    scores = [
        score(task, row, line["answer"])
        for row, line in zip(rows, lines, strict=True)
        if round(line["confidence"], 4) >= least
    ]
    return {
        "min_confidence": least,
        "share_answered": len(scores) / len(rows),
        "right": fmean(scores) if scores else None,
    }
