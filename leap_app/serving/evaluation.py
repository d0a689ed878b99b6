"""`leap evaluate`: a tuned folder on labelled rows, with no more calls than predicting makes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from leap_app.defaults import MOST_LABELS
from leap_app.endpoint.costs import Price
from leap_app.files import LabelledRow, label_key, match_class_indices
from leap_app.progress import progress
from leap_app.serving.server import Server
from leap_app.tuning import report
from leap_app.tuning.prompts import as_rows
from leap_core.cloud.meter import BudgetExhausted
from leap_core.errors import InputError
from leap_core.metrics import overall, score
from leap_core.sandwich import ALWAYS, Trace
from leap_core.task import Row, Task

MOST_ROWS = 20_000  # the bootstrap holds 4,000 numbers for each
_CURVE_POINTS = 20
_CONFUSIONS = 10
_CONFIDENCES = (0.5, 0.7, 0.8, 0.9, 0.95)


class Evaluation:
    """Making one runs the edge, and sends nothing."""

    def __init__(
        self,
        server: Server,
        found: Sequence[LabelledRow],
        share: float | None,
        for_promise: bool = False,
    ) -> None:
        """For a guarantee, every row that a call may help is sent."""
        if not 0 < len(found) <= MOST_ROWS:
            raise InputError(f"There are {len(found):,} rows; scoring takes 1 to {MOST_ROWS:,}.")
        found = match_class_indices(found, server.task.labels)
        self.server, self.unknown = server, _unknown_labels(server.task, found)
        self.task = replace(server.task, labels=server.task.labels + self.unknown)
        self.rows = as_rows(self.task, found, server.manifest["inputs"])
        self._usual, self.kept = server.manifest["report"], server.looked_at(self.rows)
        threshold = server.fullest if for_promise else server.threshold(share, self.kept)
        going = filter(replace(server.sandwich(), threshold=threshold).sends, self.kept)
        self._going = sorted(going, key=lambda trace: trace.opinion.routing_score)

    def forecast(self, price: Price | None) -> dict[str, Any]:
        """A row is taken to cost one call, as long as the mean one while tuning."""
        calls, usage = len(self._going), self._usual["usage"]
        tokens = [
            calls * usage.get(name, 0) / max(1, self._usual["calls"])
            for name in ("prompt_tokens", "reply_tokens")
        ]
        cost = {"estimated_cost": price.of(*tokens)} if price else {}
        found = {
            "rows": len(self.rows),
            "rows_sent": calls,
            "most_calls": calls * self.server.sandwich().hinter.most_calls,
            "estimated_tokens": round(sum(tokens)),
        }
        return found | cost

    def run(self, budget: int | None) -> dict[str, Any]:
        task, rows, edge = self.task, self.rows, self.kept
        answered, calibration = self.sent(budget), self.server.calibration
        confidences = sorted(
            {*_CONFIDENCES, calibration.min_confidence if calibration else 0} - {0}
        )
        traces = self.sending(answered)
        compared = {report.SANDWICH: _answers(traces), report.EDGE: _answers(edge)}
        counts = {len(answered) * step // _CURVE_POINTS for step in range(_CURVE_POINTS + 1)}
        return {
            "metric": task.metric,
            "rows": len(rows),
            "rows_sent": len(answered),
            "training_rows": sum(map(self.server.has_learnt, rows)),
            "unknown_labels": self.unknown,
            "methods": report.compare(task, rows, compared),
            "labels": _by_label(task, rows, _answers(traces)),
            "confusions": _confusions(task, rows, _answers(traces)),
            "confidence": [_from_confidence(task, rows, traces, least) for least in confidences],
            "curve": [
                {
                    "share_sent": n / len(rows),
                    "score": overall(task, rows, _answers(self.sending(answered[:n]))),
                }
                for n in sorted(counts)
            ],
        }

    def sent(self, budget: int | None) -> list[Trace]:
        """The least sure first. They go in one batch, so too small a budget refuses it whole."""
        if not (count := len(self._going)):
            return []
        sandwich = self.server.sandwich(ALWAYS, budget)
        assert sandwich.meter
        try:
            with progress(sandwich.meter, count * sandwich.hinter.most_calls, "Sending"):
                return sandwich.send(self._going)
        except BudgetExhausted:
            made = (
                "the replies so far are in the ledger" if sandwich.meter.sent else "none was made"
            )
            raise BudgetExhausted(
                f"Sending these {count:,} rows needs more than the budget of {budget:,} calls; "
                f"{made}. Give a larger --budget, or send fewer rows."
            ) from None

    def sending(self, answered: Sequence[Trace]) -> list[Trace]:
        """Every row's trace, if only these first ones of `sent` go."""
        sent = dict(zip(self._going, answered, strict=False))
        return [sent.get(trace, trace) for trace in self.kept]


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


def _answers(traces: Sequence[Trace]) -> list[str | None]:
    return [trace.answer for trace in traces]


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
    task: Task, rows: Sequence[Row], traces: Sequence[Trace], least: float
) -> dict[str, Any]:
    """What `--min-confidence` would leave."""
    scores = [
        score(task, row, trace.answer)
        for row, trace in zip(rows, traces, strict=True)
        if round(trace.confidence, 4) >= least
    ]
    return {
        "min_confidence": least,
        "share_answered": len(scores) / len(rows),
        "right": fmean(scores) if scores else None,
    }
