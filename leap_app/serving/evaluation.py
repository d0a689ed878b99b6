"""`leap evaluate`: score a tuned folder on labelled rows, with no more calls than predicting."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from statistics import fmean
from typing import Any

from leap_app.defaults import MOST_LABELS
from leap_app.endpoint.costs import Price
from leap_app.files import LabelledRow, label_key, match_class_indices
from leap_app.progress import progress
from leap_app.serving.forecast import check_row_count, forecast
from leap_app.serving.output import printed
from leap_app.serving.routing import Routing
from leap_app.serving.server import Server, rows_to_send
from leap_app.tuning import report
from leap_app.tuning.prompts import as_rows
from leap_core.cloud.meter import BudgetExhausted
from leap_core.errors import InputError
from leap_core.metrics import overall, score
from leap_core.sandwich import ALWAYS, Trace
from leap_core.task import Row, Task

_CURVE_STEPS = 20  # the curve has a point at every 5% of the rows that are sent
_CONFUSIONS_LISTED = 10
_CONFIDENCE_LIMITS = (0.5, 0.7, 0.8, 0.9, 0.95)  # the values of --min-confidence that are tabled

Answers = Sequence[str | None]


class Evaluation:
    """Labelled rows with the edge's answers, and the choice of rows to send to the cloud.

    Constructing one runs the edge and makes no call. `run` and `send` make the calls.

    Args:
        server: the tuned folder.
        labelled: the rows to score.
        share: about the share of rows to send, or None for the folder's own threshold.
        routing: a rule to apply in place of `share`.
    """

    def __init__(
        self,
        server: Server,
        labelled: Sequence[LabelledRow],
        share: float | None,
        routing: Routing | None = None,
    ) -> None:
        check_row_count(len(labelled))
        labelled = match_class_indices(labelled, server.task.labels)
        self.server = server
        self.unknown_labels = _unknown_labels(server.task, labelled)
        self.task = replace(server.task, labels=server.task.labels + self.unknown_labels)
        self.rows = as_rows(self.task, labelled, server.manifest["inputs"])
        self.edge_traces = server.edge_traces(self.rows)

        if routing is None:
            min_confidence = server.calibration.min_confidence if server.calibration else 0.0
            routing = server.routing(share, min_confidence, self.edge_traces)
        is_sent = rows_to_send(routing, server.sandwich(), self.edge_traces)
        to_send = compress(self.edge_traces, is_sent)
        self._to_send = sorted(to_send, key=lambda trace: trace.opinion.routing_score)

    def forecast(self, price: Price | None) -> dict[str, Any]:
        """Estimate the calls, tokens and cost, taking each row for one average call of tuning."""
        return forecast(self.server.manifest, len(self.rows), len(self._to_send), price)

    def run(self, budget: int | None) -> dict[str, Any]:
        """Send the rows, and return the object that `leap evaluate --json` prints."""
        cloud_traces = self.send(budget)
        final_traces = self.final_traces(cloud_traces)
        answers = _answers(final_traces)
        methods = {report.SANDWICH: answers, report.EDGE: _answers(self.edge_traces)}
        return {
            "metric": self.task.metric,
            "rows": len(self.rows),
            "rows_sent": len(cloud_traces),
            "training_rows": sum(map(self.server.has_learnt, self.rows)),
            "unknown_labels": self.unknown_labels,
            "methods": report.compare(self.task, self.rows, methods),
            "labels": _precision_and_recall(self.task, self.rows, answers),
            "confusions": _commonest_confusions(self.task, self.rows, answers),
            "confidence": [
                _coverage_and_accuracy(self.task, self.rows, final_traces, limit)
                for limit in self._confidence_limits()
            ],
            "curve": self._score_by_share_sent(cloud_traces),
        }

    def send(self, budget: int | None) -> list[Trace]:
        """Send the chosen rows, and return their traces from the lowest routing score up.

        They go as one batch, so a budget that is too small for them is refused before any call.
        """
        if not self._to_send:
            return []
        sandwich = self.server.sandwich(ALWAYS, budget)
        assert sandwich.meter
        most_calls = len(self._to_send) * sandwich.hinter.most_calls
        try:
            with progress(sandwich.meter, most_calls, "Sending"):
                return sandwich.send(self._to_send)
        except BudgetExhausted:
            calls_made = "none was made"
            if sandwich.meter.sent:  # the first calls fitted, but second calls did not
                calls_made = "the replies so far are in the ledger"
            raise BudgetExhausted(
                f"Sending these {len(self._to_send):,} rows needs more than the budget of "
                f"{budget:,} calls; {calls_made}. Give a larger --budget, or send fewer rows."
            ) from None

    def final_traces(self, cloud_traces: Sequence[Trace]) -> list[Trace]:
        """Return a trace for each row, in order: from `cloud_traces`, or else the edge's.

        `cloud_traces` is the result of `send`, or the start of it.
        """
        replacements = dict(zip(self._to_send, cloud_traces, strict=False))
        return [replacements.get(trace, trace) for trace in self.edge_traces]

    def _confidence_limits(self) -> list[float]:
        limits = set(_CONFIDENCE_LIMITS)
        calibration = self.server.calibration
        if calibration and calibration.min_confidence > 0:
            limits.add(calibration.min_confidence)
        return sorted(limits)

    def _score_by_share_sent(self, cloud_traces: Sequence[Trace]) -> list[dict[str, float]]:
        """Score each lower threshold too, by using only the first of the replies."""
        counts = {len(cloud_traces) * step // _CURVE_STEPS for step in range(_CURVE_STEPS + 1)}
        curve = []
        for count in sorted(counts):
            answers = _answers(self.final_traces(cloud_traces[:count]))
            share_sent = count / len(self.rows)
            curve.append(
                {"share_sent": share_sent, "score": overall(self.task, self.rows, answers)}
            )
        return curve


def _unknown_labels(task: Task, rows: Sequence[LabelledRow]) -> list[str]:
    """Return the rows' labels that are not among the task's classes. No answer can match them."""
    if task.option_fields or not task.labels:
        return []
    known_keys = {label_key(label) for label in task.labels}
    labels = {row.label for row in rows}
    unknown = sorted(label for label in labels if label_key(label) not in known_keys)
    are_all_unknown = len(labels) > 1 and len(unknown) == len(labels)
    if are_all_unknown or len(unknown) > MOST_LABELS:
        raise InputError(
            f"These labels are not those of the tuning, such as {task.labels[0]!r}. "
            "Is --label the right column?"
        )
    return unknown


def _answers(traces: Sequence[Trace]) -> list[str | None]:
    return [trace.answer for trace in traces]


def _precision_and_recall(task: Task, rows: Sequence[Row], answers: Answers) -> dict[str, Any]:
    """Return each label's support, precision and recall. A ratio of 0 to 0 is None."""
    support = Counter(row.answer for row in rows)
    predicted = Counter(answers)
    true_positives = Counter(
        answer for row, answer in zip(rows, answers, strict=True) if answer == row.answer
    )
    return {
        label: {
            "rows": support[label],
            "precision": true_positives[label] / predicted[label] if predicted[label] else None,
            "recall": true_positives[label] / support[label] if support[label] else None,
        }
        for label in task.labels
        if support[label] or predicted[label]
    }


def _commonest_confusions(task: Task, rows: Sequence[Row], answers: Answers) -> list[Any]:
    """Return the commonest pairs of a label and a wrong answer, with their counts."""
    confusions = Counter(
        (row.answer, answer)
        for row, answer in zip(rows, answers, strict=True)
        if score(task, row, answer) < 1
    )
    return [
        {"label": label, "answer": answer, "rows": count}
        for (label, answer), count in confusions.most_common(_CONFUSIONS_LISTED)
    ]


def _coverage_and_accuracy(
    task: Task, rows: Sequence[Row], traces: Sequence[Trace], min_confidence: float
) -> dict[str, Any]:
    """Return the share of rows that `--min-confidence` would answer, and their mean score."""
    scores = [
        score(task, row, trace.answer)
        for row, trace in zip(rows, traces, strict=True)
        if printed(trace.confidence) >= min_confidence
    ]
    return {
        "min_confidence": min_confidence,
        "share_answered": len(scores) / len(rows),
        "right": fmean(scores) if scores else None,
    }
