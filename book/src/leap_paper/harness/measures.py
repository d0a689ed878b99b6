"""The test results that go into a record. They hold none of the test rows' text."""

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
    """Evaluate a tuned method on the test rows, and return the results for its record.

    If `controlled`, the controls are run too. The `invented` rows are traced before and after
    tuning.
    """
    sandwich = outcome.sandwich
    meter = outcome.meter
    task = sandwich.task
    tuning_calls = meter.paid_calls if meter else 0
    traces = sandwich.run(test)
    measured: dict[str, Any] = {
        "metrics": metrics(task, test, traces),
        "paid_calls": tuning_calls,
        "test_calls": meter.paid_calls - tuning_calls if meter else 0,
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
        control_metrics, control_scores = controls(sandwich, test, traces, seed)
        measured["controls"] = control_scores
        measured["metrics"] |= control_metrics
    if invented:
        measured["before"] = list(map(shown_trace, untuned(sandwich).run(invented), invented))
        measured["after"] = list(map(shown_trace, sandwich.run(invented), invented))

    seconds_by_part: dict[str, float] = {}
    for part in (sandwich.hinter, meter, sandwich.adapter):
        stopwatch = getattr(part, "stopwatch", None)
        if stopwatch:
            for name, seconds in stopwatch.seconds.items():
                seconds_by_part[name] = round(seconds, 3)
    return measured | {"seconds_by_part": seconds_by_part}


def untuned(sandwich: Sandwich) -> Sandwich:
    """Return the sandwich as it was before tuning, with its initial weights and blend."""
    blend = Blend() if sandwich.meter else ALONE
    return blended(replace(sandwich, x=None, y=None), blend)


def metrics(task: Task, rows: Sequence[Row], traces: Sequence[Trace]) -> dict[str, float]:
    """Compute the task's metrics and, if every row was sent, those of the cloud's own replies."""
    answers = [trace.answer for trace in traces]
    values: dict[str, float] = {task.metric: overall(task, rows, answers)}
    if task.metric == "macro_f1":
        values["accuracy"] = overall(replace(task, metric="accuracy"), rows, answers)
    if task.metric == "token_f1":
        values["exact_match"] = fmean(map(exact_match, rows, answers))
    if all(trace.is_sent for trace in traces):
        values[f"cloud_{task.metric}"] = overall(task, rows, [trace.read for trace in traces])
        values["unreadable"] = fmean(trace.read is None for trace in traces)
    return values


def by_row(task: Task, rows: Sequence[Row], traces: Sequence[Trace]) -> dict[str, list[Any]]:
    """Return the `row_scores` of the traces' answers."""
    return row_scores(task, rows, [trace.answer for trace in traces])


def row_scores(
    task: Task, rows: Sequence[Row], answers: Sequence[str | None]
) -> dict[str, list[Any]]:
    """Return the per-row values from which the main metric can be bootstrapped.

    Macro-F1 is not a mean of row scores, so it also needs the true and the predicted labels.
    """
    scores = [score(task, row, answer) for row, answer in zip(rows, answers, strict=True)]
    columns: dict[str, list[Any]] = {"test_scores": scores}
    if task.metric == "macro_f1":
        columns["test_truths"], columns["test_given"] = label_numbers(task, rows, answers)
    return columns


def controls(
    sandwich: Sandwich, rows: Sequence[Row], traces: Sequence[Trace], seed: int
) -> tuple[dict[str, float], dict[str, Any]]:
    """Rerun the sandwich with shuffled hints, shuffled replies and, on a tool task, no cloud.

    Return the summary metrics, and each control's per-row scores.
    """
    task = sandwich.task
    shuffled_replies = deranged([trace.reply for trace in traces], seed)
    traces_by_control = {
        "shuffled_hints": with_shuffled_hints(sandwich, traces, seed),
        "shuffled_replies": sandwich.conclude(sandwich.hear(traces, shuffled_replies)),
    }
    if task.kind == "tool":
        traces_by_control[WITHOUT_CLOUD] = without_its_cloud(sandwich).run(rows)
    summary = {
        f"{name}_{task.metric}": overall(task, rows, [trace.answer for trace in control_traces])
        for name, control_traces in traces_by_control.items()
    }
    summary["label_hints"] = fmean(map(partial(_is_only_a_label, task), traces, rows))
    summary["distinct_hints"] = len({trace.hint.text for trace in traces}) / len(traces)
    scores_by_control = {
        name: by_row(task, rows, control_traces)
        for name, control_traces in traces_by_control.items()
    }
    return summary, scores_by_control


def with_shuffled_hints(sandwich: Sandwich, traces: Sequence[Trace], seed: int) -> list[Trace]:
    """Ask the cloud again, giving each row the hint that was written for another."""
    hint_texts = deranged([trace.hint.text for trace in traces], seed)
    swapped = [
        replace(trace, hint=sandwich.hinter.noted(trace.row, text))
        for trace, text in zip(traces, hint_texts, strict=True)
    ]
    return sandwich.conclude(sandwich.ask(swapped))


def shown_trace(trace: Trace, row: Row) -> dict[str, Any]:
    """Return a trace's texts for a record. Use it only on invented rows, since it quotes them."""
    adapter_answer = None
    if trace.adapter_opinion:
        adapter_answer = next(iter(trace.adapter_opinion.candidates), None)
    return {
        "question": row.text,
        "hint": trace.hint.text,
        "reply": trace.reply.text,
        "adapter": adapter_answer,
        "answer": trace.answer,
        "truth": row.answer,
    }


def _shortened(sandwich: Sandwich) -> dict[str, int]:
    """Count the distinct prompts that each model was given in a shortened form."""
    hinter = sandwich.hinter
    adapter = sandwich.adapter
    counts: dict[str, int] = {}
    if isinstance(hinter, HintWriter):
        counts["hint_writer"] = hinter.own_fill.shortened
    counts["cloud"] = hinter.fill.shortened
    if isinstance(adapter, LanguageAdapter):
        counts["adapter"] = adapter.fill.shortened
    return counts


def deranged(items: Sequence[T], seed: int) -> list[T]:
    """Permute the items by one random cycle, so that none of two or more stays in its place."""
    order = random.Random(derive_seed(seed, "controls")).sample(range(len(items)), len(items))
    source = dict(zip(order, order[1:] + order[:1], strict=True))
    return [items[source[position]] for position in range(len(items))]


def _is_only_a_label(task: Task, trace: Trace, row: Row) -> bool:
    """Whether the hint is just a label. For free text, that is a true or the predicted answer."""
    if task.kind == "choice":
        labels = [*task.options(row), *task.cloud_labels]
    else:
        labels = [row.answer, *row.also, trace.answer or ""]
    hint_words = words(trace.hint.text)
    return bool(hint_words) and hint_words in map(words, labels)
