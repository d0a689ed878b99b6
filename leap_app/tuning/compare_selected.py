"""The last stage of tuning with selected hints: scoring the result against the baselines.

Without a test set the scores are cross-validated, from the replies that training has bought, and
the comparison makes no call.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from leap_app.progress import progress, say
from leap_app.tuning import baselines, report
from leap_app.tuning.plan import Plan
from leap_app.tuning.tfidf import Folds, cross_validated_tfidf_answers
from leap_core.cloud.meter import Meter
from leap_core.sandwich import LabelledTrace
from leap_core.selected.fit import answer
from leap_core.selected.folds import folds
from leap_core.selected.observations import Observation, row_key
from leap_core.selected.sizes import FOLDS
from leap_core.task import Row

if TYPE_CHECKING:
    from leap_app.tuning.fit_selected import Trained

Observations = dict[str, Observation]
# Cross-validated rows. They give an interval of ±4 points, and more would slow the bootstrap.
_MOST_VALIDATED = 500


def compare_with_baselines(
    plan: Plan, meter: Meter, trained: "Trained"
) -> tuple[dict[str, Any], Observations]:
    """Score what is served and each baseline on held-out rows.

    Returns:
        That part of the report, which has no scores if the examples are too few. And all replies
        that are now known, by `row_key`: those of training, and those of the test rows.
    """
    # An edge that sends nothing can be scored on the whole test set, whatever the budget.
    sends_rows = trained.fit.policy.threshold > 0
    test_rows = plan.splits.test[: plan.comparison.rows] if sends_rows else plan.splits.test
    if test_rows:
        results, observations = _on_test_rows(plan, meter, trained, test_rows)
    else:
        results = _cross_validated(plan, meter, trained)
        observations = trained.fit.observations
    return results | _count_unreadable_rows(plan, trained), observations


def _on_test_rows(
    plan: Plan, meter: Meter, trained: "Trained", rows: list[Row]
) -> tuple[dict[str, Any], Observations]:
    """Answer the test rows as `leap predict` would, but reuse any reply that a row already has."""
    say(f"Comparing on {len(rows):,} test rows.")
    left_out = baselines.left_out(plan, meter.cloud.fits, rows)
    is_revision = trained.reused.observations and not trained.reused.requests
    if is_revision:
        left_out = dict.fromkeys(report.PROMPT_BASELINES, "no row is asked about twice")

    sandwich = trained.fit.policy.sandwich(trained.edge, meter)
    edge_traces = sandwich.look(rows)
    with progress(meter, meter.paid_calls + plan.comparison.calls, "Comparing"):
        served, observations = answer(sandwich, edge_traces, trained.fit.observations)
        answers = baselines.answers(plan, meter, rows, left_out)
    answers[report.SANDWICH] = [trace.answer for trace in served]
    answers[report.EDGE] = [trace.answer for trace in edge_traces]
    any_sent = any(map(sandwich.sends, edge_traces))
    return report.of_run(plan, meter, rows, answers, left_out, any_sent), observations


def _cross_validated(plan: Plan, meter: Meter, trained: "Trained") -> dict[str, Any]:
    """Score the examples that training answered out of fold."""
    validated = trained.fit.validated[:_MOST_VALIDATED]
    if not validated:
        return report.of_run(plan, meter, rows=[], answers={}, left_out={})
    splits = _edge_folds(plan, validated)
    rows = [row for _, held_out in splits for row in held_out]
    trace_by_row_id = {id(truth): trace for trace, truth in validated}
    traces = [trace_by_row_id[id(row)] for row in rows]

    reason = "the budget is too small" if plan.splits.test else "there is no test set (--test)"
    left_out = dict.fromkeys(report.PROMPT_BASELINES, reason)
    answers: dict[str, Sequence[str | None]] = {}
    answers[report.TFIDF] = cross_validated_tfidf_answers(plan.task, plan.splits.training, splits)
    answers[report.SANDWICH] = [trace.answer for trace in traces]
    answers[report.EDGE] = [trace.opinion.answer for trace in traces]
    observations = trained.fit.observations
    threshold = trained.fit.policy.threshold
    # Where rows are sent, only examples that have a reply are validated.
    if threshold > 0 or all(trace.read or row_key(trace.row) in observations for trace in traces):
        answers[report.REPLIES] = [trace.read for trace in traces]
    any_sent = any(trace.opinion.routing_score < threshold for trace in traces)
    results = report.of_run(plan, meter, rows, answers, left_out, any_sent)
    return results | {"cross_validated": True}


def _edge_folds(plan: Plan, validated: list[LabelledTrace]) -> Folds:
    """Repeat the edge's cross-validation folds, so that the baseline trains on the same rows.

    Returns, for each fold, the examples outside it and those in it that are among `validated`. A
    fold with no such example is left out.
    """
    examples = plan.splits.training
    validated_ids = {id(truth) for _, truth in validated}
    splits = []
    for fold in folds(plan.task, examples, FOLDS, plan.options.seed):
        in_fold = set(fold)
        held_out = [examples[i] for i in sorted(in_fold) if id(examples[i]) in validated_ids]
        if held_out:
            training_rows = [row for i, row in enumerate(examples) if i not in in_fold]
            splits.append((training_rows, held_out))
    return splits


def _count_unreadable_rows(plan: Plan, trained: "Trained") -> dict[str, int]:
    """Count the rows that the encoder truncates, and those with characters that it lacks."""
    embed = trained.edge.embed
    texts = [row.text for row in plan.splits.training + plan.splits.test + plan.to_learn]
    return {
        "shortened_rows": sum(not embed.fits(text) for text in texts),
        "rows_with_unknown_tokens": embed.count_unspellable(texts),
    }
