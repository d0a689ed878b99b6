"""The last stage of tuning with selected hints: scoring the result against the baselines."""

import random
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any

from leap_app.progress import progress, say
from leap_app.tuning import baselines, report
from leap_app.tuning.plan import Plan
from leap_core.cloud.meter import Meter
from leap_core.sandwich import Trace
from leap_core.selected.fit import Policy
from leap_core.selected.folds import folds
from leap_core.selected.sizes import FOLDS
from leap_core.task import Row

if TYPE_CHECKING:
    from leap_app.tuning.fit_selected import Trained


@dataclass(frozen=True)
class _HeldOutRows:
    """The rows of the comparison, with all that each method needs to answer them unseen."""

    splits: baselines.TrainTestSplits  # the rows are the test parts of these, in order
    edge_traces: list[Trace]  # the edge's prediction for each row, in that order
    policies: list[tuple[Policy, list[Trace]]]  # the traces, grouped by the policy that routes them


def compare_with_baselines(plan: Plan, meter: Meter, trained: "Trained") -> dict[str, Any]:
    """Score what is served and each baseline on held-out rows. Return that part of the report.

    The rows are the test set or, without one, cross-validated examples. If the examples are too
    few for either, the report has no scores.
    """
    encoder_counts = _count_unreadable_rows(plan, trained)
    if not plan.compared:
        routing_score_percentiles = trained.manifest["sureness"]
        share_sent = fmean(score < trained.policy.threshold for score in routing_score_percentiles)
        results = report.of_run(plan, meter, rows=[], answers={}, left_out={})
        return results | {"share_sent": share_sent} | encoder_counts

    if plan.splits.test:
        held_out = _test_rows(plan, meter, trained)
    else:
        held_out = _cross_validated_rows(plan, trained)
    rows = [row for _, test_rows in held_out.splits for row in test_rows]
    say(f"Comparing on {len(rows)} held-out rows.")
    left_out = baselines.left_out(plan, meter.cloud.fits, rows)

    routed: dict[Trace, Trace] = {}  # from the edge's trace to the final one
    with progress(meter, meter.paid_calls + plan.reserved, "Comparing"):
        for policy, traces in held_out.policies:
            sandwich = policy.sandwich(trained.edge, meter)
            routed.update(zip(traces, sandwich.route(traces), strict=True))
        answers = baselines.answers(plan, meter, held_out.splits, left_out)
    served = [routed[trace] for trace in held_out.edge_traces]
    answers[report.SANDWICH] = [trace.answer for trace in served]
    answers[report.EDGE] = [trace.answer for trace in held_out.edge_traces]

    share_sent = fmean(trace.is_sent for trace in served)
    results = report.of_run(plan, meter, rows, answers, left_out, any_sent=share_sent > 0)
    return results | {"share_sent": share_sent} | encoder_counts


def _count_unreadable_rows(plan: Plan, trained: "Trained") -> dict[str, int]:
    """Count the rows that the encoder truncates, and those with characters that it lacks."""
    embed = trained.edge.embed
    texts = [row.text for row in plan.splits.training + plan.splits.test + plan.to_learn]
    return {
        "shortened_rows": sum(not embed.fits(text) for text in texts),
        "rows_with_unknown_tokens": embed.count_unspellable(texts),
    }


def _test_rows(plan: Plan, meter: Meter, trained: "Trained") -> _HeldOutRows:
    """Use the test set, with the final edge and the final policy."""
    edge_traces = trained.policy.sandwich(trained.edge, meter).look(plan.splits.test)
    splits = [(plan.splits.training, plan.splits.test)]
    return _HeldOutRows(splits, edge_traces, [(trained.policy, edge_traces)])


def _cross_validated_rows(plan: Plan, trained: "Trained") -> _HeldOutRows:
    """Use out-of-fold predictions, each routed by a policy that was chosen without its row."""
    if trained.tuning:
        groups = trained.tuning.cross_validated(plan.compared)
    else:
        # With a budget of 0 the policy sends nothing, and no row had a say in that.
        sample = random.Random(plan.options.seed).sample(trained.out_of_fold, plan.compared)
        groups = [(trained.policy, sample)]

    policies = [(policy, [trace for trace, _ in group]) for policy, group in groups]
    trace_by_row_id = {id(row): trace for _, group in groups for trace, row in group}
    splits = _edge_folds(plan, set(trace_by_row_id))
    edge_traces = [trace_by_row_id[id(row)] for _, test_rows in splits for row in test_rows]
    return _HeldOutRows(splits, edge_traces, policies)


def _edge_folds(plan: Plan, compared_ids: set[int]) -> list[tuple[list[Row], list[Row]]]:
    """Repeat the edge's cross-validation folds, so that the baselines train on the same rows.

    Returns, for each fold, the examples outside it and those in it whose `id` is among
    `compared_ids`. A fold with no such example is left out.
    """
    examples = plan.splits.training
    splits = []
    for fold in folds(plan.task, examples, FOLDS, plan.options.seed):
        in_fold = set(fold)
        test_rows = [examples[i] for i in sorted(in_fold) if id(examples[i]) in compared_ids]
        if test_rows:
            training_rows = [row for i, row in enumerate(examples) if i not in in_fold]
            splits.append((training_rows, test_rows))
    return splits
