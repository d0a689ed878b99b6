"""What a record says about the test rows. None of it is text of theirs."""

import random
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, TypeVar

from leap_core.agent.sandwich import Sandwich, State, Trace
from leap_core.seeds import derive_seed
from leap_core.tasks.metrics import exact_match, label_numbers, overall, score, words
from leap_core.tasks.task import Row, Task
from leap_paper.baselines.trial import Outcome

T = TypeVar("T")
WITHOUT_CLOUD = "without_cloud"


def results(
    outcome: Outcome, test: Sequence[Row], invented: Sequence[Row], controlled: bool, seed: int
) -> dict[str, Any]:
    """The `invented` rows are traced before and after tuning."""
    sandwich, state, meter = outcome.sandwich, outcome.state, outcome.sandwich.meter
    paid, sent = (meter.paid_calls, meter.sent) if meter else (0, 0)
    traces = sandwich.run(test, state)
    found = {
        "metrics": metrics(sandwich, traces),
        "paid_calls": paid,
        "sent_before_testing": sent,
        "test_calls": meter.paid_calls - paid if meter else 0,
        "usage": dict(meter.usage) if meter else {},
        "shortened": sandwich.shortened(),
        "best_round": outcome.best_round,
        "out_of_budget": outcome.out_of_budget,
        "blend": state.blend.stored(),
        "curve": [point.stored() for point in outcome.curve],
        **outcome.notes,
        "test_hashes": [row.hash for row in test],
        **by_row(sandwich.task, traces),
    }
    if controlled:
        shuffled, found["controls"] = controls(sandwich, state, traces, seed)
        found["metrics"] |= shuffled
    if invented:
        for when, shown in (("before", sandwich.untuned()), ("after", state)):
            found[when] = [shown_trace(trace) for trace in sandwich.run(invented, shown)]
    return found | {"sent": meter.sent if meter else 0, "seconds_by_part": sandwich.seconds()}


def metrics(sandwich: Sandwich, traces: Sequence[Trace]) -> dict[str, float]:
    task, rows = sandwich.task, [trace.row for trace in traces]
    found: dict[str, float] = {task.metric: overall(task, rows, [trace.answer for trace in traces])}
    if task.metric == "macro_f1":
        found["accuracy"] = fmean(score(task, trace.row, trace.answer) for trace in traces)
    if task.metric == "token_f1":
        found["exact_match"] = fmean(exact_match(trace.row, trace.answer) for trace in traces)
    if sandwich.meter:
        found[f"cloud_{task.metric}"] = overall(task, rows, [trace.read for trace in traces])
        found["unreadable"] = fmean(trace.read is None for trace in traces)
    return found


def by_row(task: Task, traces: Sequence[Trace]) -> dict[str, list[Any]]:
    return row_scores(task, [t.row for t in traces], [t.answer for t in traces])


def row_scores(
    task: Task, rows: Sequence[Row], answers: Sequence[str | None]
) -> dict[str, list[Any]]:
    """Enough to resample the main metric. Macro-F1 is no mean of scores, and needs the labels."""
    pairs = zip(rows, answers, strict=True)
    found: dict[str, list[Any]] = {"test_scores": [score(task, *pair) for pair in pairs]}
    if task.metric == "macro_f1":
        found["test_truths"], found["test_given"] = label_numbers(task, rows, answers)
    return found


def controls(
    sandwich: Sandwich, state: State, traces: Sequence[Trace], seed: int
) -> tuple[dict[str, float], dict[str, Any]]:
    """The same sandwich with other rows' hints or replies, and a caller of tools with no cloud."""
    task, rows = sandwich.task, [trace.row for trace in traces]
    hints, replies = [trace.hint for trace in traces], [trace.reply for trace in traces]
    moved = deranged(hints, seed)
    outcomes = {
        "shuffled_hints": sandwich.conclude(rows, moved, sandwich.replies(rows, moved), state),
        "shuffled_replies": sandwich.conclude(rows, hints, deranged(replies, seed), state),
    }
    if task.kind == "tool":
        edge, its_state = without_its_cloud(sandwich, state)
        outcomes[WITHOUT_CLOUD] = edge.run(rows, its_state)
    found = {
        f"{name}_{task.metric}": overall(task, rows, [trace.answer for trace in own])
        for name, own in outcomes.items()
    }
    found["label_hints"] = fmean(_is_only_a_label(task, trace) for trace in traces)
    found["distinct_hints"] = len(set(hints)) / len(hints)
    return found, {name: by_row(task, own) for name, own in outcomes.items()}


def without_its_cloud(sandwich: Sandwich, state: State) -> tuple[Sandwich, State]:
    """The paper's Sandwiched Tuning-Edge: the tuned adapter, given a blank reply."""
    edge = Sandwich(sandwich.task, None, None, sandwich.adapter)
    return edge, replace(edge.untuned(), y=state.y)


def shown_trace(trace: Trace) -> dict[str, Any]:
    """For invented rows only."""
    return {
        "question": " ".join(trace.row.fields.values()),
        "hint": trace.hint,
        "reply": trace.reply.text,
        "adapter": trace.opinion.written if trace.opinion else None,
        "answer": trace.answer,
        "truth": trace.row.answer,
    }


def deranged(items: Sequence[T], seed: int) -> list[T]:
    """One random cycle, so that no row keeps its own."""
    order = random.Random(derive_seed(seed, "controls")).sample(range(len(items)), len(items))
    source = dict(zip(order, order[1:] + order[:1], strict=True))
    return [items[source[position]] for position in range(len(items))]


def _is_only_a_label(task: Task, trace: Trace) -> bool:
    """Where answers are free, a label is the right answer or the one that was given."""
    row = trace.row
    if task.kind == "choice":
        labels = [*task.options(row), *task.cloud_labels]
    else:
        labels = [row.answer, *row.also, trace.answer or ""]
    return bool(words(trace.hint)) and words(trace.hint) in map(words, labels)
