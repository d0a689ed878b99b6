"""What a record says about the test rows. None of it is text of theirs."""

import random
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from statistics import fmean
from typing import Any, TypeVar

from leap_core.metrics import exact_match, label_numbers, overall, score, words
from leap_core.sandwich import Sandwich, Trace
from leap_core.seeds import derive_seed
from leap_core.task import Row, Task
from leap_core.written.adapter import LanguageAdapter
from leap_core.written.blend import ALONE, Blend
from leap_core.written.fit import blended, without_its_cloud
from leap_core.written.hints import HintWriter
from leap_paper.baselines.trial import Outcome

T = TypeVar("T")
WITHOUT_CLOUD = "without_cloud"


def results(
    outcome: Outcome, test: Sequence[Row], invented: Sequence[Row], controlled: bool, seed: int
) -> dict[str, Any]:
    """The `invented` rows are traced before and after tuning."""
    sandwich, meter, task = outcome.sandwich, outcome.meter, outcome.sandwich.task
    paid = meter.paid_calls if meter else 0
    traces = sandwich.run(test)
    found = {
        "metrics": metrics(task, test, traces),
        "paid_calls": paid,
        "test_calls": meter.paid_calls - paid if meter else 0,
        "usage": dict(meter.usage) if meter else {},
        "shortened": _shortened(sandwich),
        "best_round": outcome.best_round,
        "out_of_budget": outcome.out_of_budget,
        "blend": asdict(getattr(sandwich.adapter, "blend", Blend())),
        "curve": list(map(asdict, outcome.curve)),
        **outcome.notes,
        "test_hashes": [row.hash for row in test],
        **by_row(task, test, traces),
    }
    if controlled:
        shuffled, found["controls"] = controls(sandwich, test, traces, seed)
        found["metrics"] |= shuffled
    for when, shown in {"before": untuned(sandwich), "after": sandwich}.items() if invented else ():
        found[when] = list(map(shown_trace, shown.run(invented), invented))
    parts = (sandwich.hinter, meter, sandwich.adapter)
    watches = filter(None, (getattr(part, "stopwatch", None) for part in parts))
    seconds = {name: round(spent, 3) for each in watches for name, spent in each.seconds.items()}
    return found | {"seconds_by_part": seconds}


def untuned(sandwich: Sandwich) -> Sandwich:
    return blended(replace(sandwich, x=None, y=None), Blend() if sandwich.meter else ALONE)


def metrics(task: Task, rows: Sequence[Row], traces: Sequence[Trace]) -> dict[str, float]:
    answers = [trace.answer for trace in traces]
    found: dict[str, float] = {task.metric: overall(task, rows, answers)}
    if task.metric == "macro_f1":
        found["accuracy"] = overall(replace(task, metric="accuracy"), rows, answers)
    if task.metric == "token_f1":
        found["exact_match"] = fmean(map(exact_match, rows, answers))
    if all(trace.is_sent for trace in traces):
        found[f"cloud_{task.metric}"] = overall(task, rows, [trace.read for trace in traces])
        found["unreadable"] = fmean(trace.read is None for trace in traces)
    return found


def by_row(task: Task, rows: Sequence[Row], traces: Sequence[Trace]) -> dict[str, list[Any]]:
    return row_scores(task, rows, [trace.answer for trace in traces])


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
    sandwich: Sandwich, rows: Sequence[Row], traces: Sequence[Trace], seed: int
) -> tuple[dict[str, float], dict[str, Any]]:
    """The same sandwich with other rows' hints or replies, and a caller of tools with no cloud."""
    task, replies = sandwich.task, deranged([trace.reply for trace in traces], seed)
    outcomes = {
        "shuffled_hints": with_shuffled_hints(sandwich, traces, seed),
        "shuffled_replies": sandwich.conclude(sandwich.hear(traces, replies)),
    }
    if task.kind == "tool":
        outcomes[WITHOUT_CLOUD] = without_its_cloud(sandwich).run(rows)
    found = {
        f"{name}_{task.metric}": overall(task, rows, [trace.answer for trace in own])
        for name, own in outcomes.items()
    }
    found["label_hints"] = fmean(map(partial(_is_only_a_label, task), traces, rows))
    found["distinct_hints"] = len({trace.hint.text for trace in traces}) / len(traces)
    return found, {name: by_row(task, rows, own) for name, own in outcomes.items()}


def with_shuffled_hints(sandwich: Sandwich, traces: Sequence[Trace], seed: int) -> list[Trace]:
    pairs = zip(traces, deranged([trace.hint.text for trace in traces], seed), strict=True)
    moved = [replace(trace, hint=sandwich.hinter.noted(trace.row, text)) for trace, text in pairs]
    return sandwich.conclude(sandwich.ask(moved))


def shown_trace(trace: Trace, row: Row) -> dict[str, Any]:
    """For invented rows only."""
    return {
        "question": row.text,
        "hint": trace.hint.text,
        "reply": trace.reply.text,
        "adapter": next(iter(trace.adapter_opinion.candidates), None)
        if trace.adapter_opinion
        else None,
        "answer": trace.answer,
        "truth": row.answer,
    }


def _shortened(sandwich: Sandwich) -> dict[str, int]:
    """How many distinct prompts each model was given in a shortened form."""
    hinter, adapter = sandwich.hinter, sandwich.adapter
    counts = {"hint_writer": hinter.own_fill.shortened} if isinstance(hinter, HintWriter) else {}
    counts["cloud"] = hinter.fill.shortened
    return counts | (
        {"adapter": adapter.fill.shortened} if isinstance(adapter, LanguageAdapter) else {}
    )


def deranged(items: Sequence[T], seed: int) -> list[T]:
    """One random cycle, so that no row keeps its own."""
    order = random.Random(derive_seed(seed, "controls")).sample(range(len(items)), len(items))
    source = dict(zip(order, order[1:] + order[:1], strict=True))
    return [items[source[position]] for position in range(len(items))]


def _is_only_a_label(task: Task, trace: Trace, row: Row) -> bool:
    """Where answers are free, a label is the right answer or the one that was given."""
    if task.kind == "choice":
        labels = [*task.options(row), *task.cloud_labels]
    else:
        labels = [row.answer, *row.also, trace.answer or ""]
    return bool(words(trace.hint.text)) and words(trace.hint.text) in map(words, labels)
