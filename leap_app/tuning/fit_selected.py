"""`leap tune` with selected hints: fit the model, with or without a pool, score it, and save it.

There is no checkpoint. A stopped run starts again and makes the same requests, which the ledger
answers.
"""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from leap_app.progress import counted, progress, say
from leap_app.review import findings
from leap_app.serving.shares import percentiles_of
from leap_app.storage import layout
from leap_app.storage.fingerprints import text_fingerprint
from leap_app.storage.folder import scratch_folder
from leap_app.storage.replies import PaidReplies, ReplyHistory, write_history
from leap_app.storage.weights import save_edge
from leap_app.tuning import pool_answers
from leap_app.tuning.choose_edge import choose_edge
from leap_app.tuning.compare_selected import compare_with_baselines
from leap_app.tuning.manifest import describe_run
from leap_app.tuning.plan import Plan
from leap_app.tuning.reuse import replies_for_same_data, reusable_replies
from leap_core.cloud.meter import Meter
from leap_core.models.embeddings import Embedder
from leap_core.selected import sizes
from leap_core.selected.edge import LearningEdge
from leap_core.selected.fit import METHOD_VERSION, Fit, fit
from leap_core.selected.observations import Observation, row_key
from leap_core.storage import digest

_ENCODING_BATCH = 1024  # rows between two updates of the progress bar


@dataclass(frozen=True)
class Trained:
    """The result of `train`, before it is compared with any baseline or saved."""

    edge: LearningEdge
    fit: Fit
    manifest: dict[str, Any]  # its report lacks the comparison
    reused: PaidReplies  # what it took over from the folder's last tuning
    given: dict[str, Observation]  # the replies of `--replies` that it used, by `row_key`


def tune(
    plan: Plan, meter: Meter, device: torch.device, out: Path, embed: Embedder | None = None
) -> dict[str, Any]:
    """Train, compare with the baselines, and return the manifest for the folder `out`.

    The edge's weights, the replies and the pool's answers are written to the folder's scratch
    directory, from which the caller commits them.
    """
    earlier = replies_for_same_data(out, plan) or PaidReplies()
    if earlier.requests:
        plan = replace(plan, spent_on_training=len(earlier.requests) - earlier.comparison_calls)
    # The earlier comparison is a part of this one, and the meter counts its calls as paid.
    with meter.reserving(max(0, plan.comparison.calls - earlier.comparison_calls)):
        trained = train(plan, meter, device, embed, out)
    edge = trained.edge
    result = trained.fit
    calls_before = meter.paid_calls
    report, observations = compare_with_baselines(plan, meter, trained)
    comparison_calls = earlier.comparison_calls + meter.paid_calls - calls_before
    report |= findings.for_report(
        plan, edge, result.out_of_fold, plan.splits.test, result.pool, result.label_values
    )

    save_edge(scratch_folder(out, layout.EDGE), edge)
    if plan.task.classifies:
        history = _reply_history(plan, meter, trained, observations, comparison_calls)
        write_history(scratch_folder(out), history)
    if plan.pool:
        pool_answers.write(scratch_folder(out) / layout.ANSWERS, plan, edge, result)
    return trained.manifest | {"report": report | trained.manifest["report"]}


def train(
    plan: Plan,
    meter: Meter,
    device: torch.device,
    embed: Embedder | None = None,
    folder: Path | None = None,
) -> Trained:
    """Choose the encoder, and fit the model on the labelled examples, the pool and the replies.

    No test row's label is learnt, and no file is written.

    Args:
        plan: the rows and the options.
        meter: the cloud, with the budget that training may use.
        device: where the local models run.
        embed: the encoder, if it is already loaded.
        folder: where an earlier tuning may have left replies to reuse.
    """
    examples = plan.splits.training
    say(f"Fitting the edge on {len(examples):,} labelled examples, with no calls.")
    choice = choose_edge(plan, device, embed)
    edge = choice.edge
    pool_vectors = _encode_pool(plan, edge) if plan.to_learn else None

    reused = reusable_replies(folder, plan, edge) if folder else PaidReplies()
    meter.asked.update(reused.requests)
    meter.usage.update(reused.usage)
    # Where a row has both, the reply of the folder's own cloud says more about that cloud.
    given = {row_key(row): Observation(row.answer) for row in plan.replies}
    given = {key: reply for key, reply in given.items() if key not in reused.observations}
    # With a budget of 0, new rows are routed only to a cloud that has answered for this folder.
    has_cloud = plan.makes_calls or bool(reused.observations)

    most_calls = _most_calls(plan, meter)
    if plan.makes_calls:
        say(f"Asking the cloud where a reply is worth a call, at most {most_calls:,} times.")
    with progress(meter, most_calls, "Asking"):
        result = fit(
            edge,
            examples,
            choice.out_of_fold,
            meter if has_cloud else None,
            plan.options.seed,
            pool=plan.to_learn,
            pool_vectors=pool_vectors,
            observations=given | reused.observations,
            x=reused.x,
            hand_picked=_reviewed_pool_rows(plan),
        )

    models = {"encoder": choice.encoder}
    if plan.task.kind != "choice":  # free text and calculations also need a language model
        models["edge"] = plan.edge
    manifest = describe_run(plan, meter, METHOD_VERSION, models)
    manifest["policy"] = asdict(result.policy)
    manifest["sureness"] = percentiles_of(result.routing_scores)  # for `--cloud-share`
    manifest["report"] = _training_report(plan, result, choice.reason)
    return Trained(edge, result, manifest, reused, given)


def _encode_pool(plan: Plan, edge: LearningEdge) -> torch.Tensor:
    """Embed the pool's distinct rows. The result has shape (rows, dimensions)."""
    say(f"Encoding the pool's {len(plan.pool):,} unlabelled rows.")
    batches = counted([row.text for row in plan.to_learn], _ENCODING_BATCH, "Encoding")
    return torch.cat([edge.embed.encode(batch) for batch in batches])


def _reviewed_pool_rows(plan: Plan) -> set[str]:
    """Return the `row_key`s of the examples that a review sheet took from the pool.

    There are none if it took the whole pool, which is then no biased sample.
    """
    if not plan.review.decisions or not plan.to_learn:
        return set()
    from_pool = set(plan.review.decisions).intersection(plan.pool_fingerprints)
    return {row_key(row) for row in plan.splits.training if text_fingerprint(row) in from_pool}


def _most_calls(plan: Plan, meter: Meter) -> int:
    """The highest count that the meter can reach in training. A row may take a follow-up call."""
    most_calls = meter.paid_calls + sizes.MOST_CALLS + 2 * len(plan.to_learn)
    return most_calls if meter.budget is None else min(most_calls, meter.budget)


def _training_report(plan: Plan, result: Fit, encoder_reason: str) -> dict[str, Any]:
    """Return the part of the stored report that needs no comparison."""
    policy = result.policy
    rounds_with_chosen_hint = [point["round"] for point in result.curve if point["x"] == policy.x]
    rows_sent = sum(score < policy.threshold for score in result.routing_scores)
    report = {
        "hints": "selected",
        "form": policy.served,  # "edge" if no row is sent, and otherwise "sandwich"
        "share_sent": rows_sent / len(result.routing_scores),
        "reason": result.reason,
        "cloud_accuracy": result.cloud_accuracy,
        "encoder": encoder_reason,  # why this encoder, if there was a choice
        "out_of_budget": result.out_of_budget or not plan.makes_calls,
        "best_round": max(rounds_with_chosen_hint, default=0),
        "curve": result.curve,
    }
    if plan.pool:
        report["pile"] = pool_answers.report(plan, result)  # the pool's stored key
    return report


def _reply_history(
    plan: Plan,
    meter: Meter,
    trained: Trained,
    observations: dict[str, Observation],
    comparison_calls: int,
) -> ReplyHistory:
    """Record the replies that were paid for. Those of `--replies` stay in the user's file."""
    paid = {key: reply for key, reply in observations.items() if key not in trained.given}
    x = trained.fit.chosen_x if paid else None
    after = PaidReplies(paid, x, sorted(meter.asked), dict(meter.usage), comparison_calls)
    return ReplyHistory(digest(plan.settings), plan.options.budget, trained.reused, after)
