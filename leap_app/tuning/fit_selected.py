"""`leap tune` with selected hints: fit the edge, tune the hints and the routing, use any pool.

There is no checkpoint: a stopped run starts again, and takes its replies from the ledger.
"""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from leap_app.progress import progress, say
from leap_app.review import findings
from leap_app.serving.shares import percentiles
from leap_app.storage import layout
from leap_app.storage.folder import scratch_folder
from leap_app.storage.weights import save_edge
from leap_app.tuning import fit_pool
from leap_app.tuning.choose_edge import choose_edge
from leap_app.tuning.compare_selected import compare_with_baselines
from leap_app.tuning.manifest import describe_run
from leap_app.tuning.plan import Plan
from leap_core.cloud.meter import Meter
from leap_core.models.embeddings import Embedder
from leap_core.sandwich import LabelledTrace
from leap_core.selected import sizes
from leap_core.selected.edge import LearningEdge
from leap_core.selected.fit import METHOD_VERSION, Policy, Tuning
from leap_core.selected.teach import Teacher
from leap_core.selected.trials import Bench


@dataclass(frozen=True)
class Trained:
    """The result of `train`, before it is compared with any baseline or saved."""

    edge: LearningEdge
    policy: Policy  # the hint's settings, the head's weights and the routing threshold
    out_of_fold: list[LabelledTrace]  # empty if the examples are too few to validate on
    tuning: Tuning | None  # None if no labelled example was sent to the cloud
    manifest: dict[str, Any]  # its report lacks the comparison
    teacher: Teacher | None = None  # the pool's active learner; None without a pool


def tune(
    plan: Plan, meter: Meter, device: torch.device, out: Path, embed: Embedder | None = None
) -> dict[str, Any]:
    """Train, compare with the baselines, and return the manifest for the folder `out`.

    The edge's weights and the pool's answers are written to the folder's scratch directory, from
    which the caller commits them.
    """
    with meter.reserving(plan.reserved):  # the comparison's calls
        trained = train(plan, meter, device, embed)
    comparison = compare_with_baselines(plan, meter, trained)
    pool_traces = trained.teacher.answers() if trained.teacher else []
    label_values = [1 - trace.confidence for trace in pool_traces]
    comparison |= findings.for_report(
        plan, trained.edge, trained.out_of_fold, plan.splits.test, pool_traces, label_values
    )
    save_edge(scratch_folder(out, layout.EDGE), trained.edge)
    if trained.teacher:
        fit_pool.write_answers(scratch_folder(out) / layout.ANSWERS, plan, trained.teacher)
    return trained.manifest | {"report": comparison | trained.manifest["report"]}


def train(plan: Plan, meter: Meter, device: torch.device, embed: Embedder | None = None) -> Trained:
    """Tune a policy on the edge's out-of-fold predictions, fit the edge, and learn from any pool.

    A pool improves the edge, so its predictions and the policy are then made again.
    No test row is read and no file is written. `embed` is the encoder, if it is already loaded.
    """
    examples = plan.splits.training
    say(f"Fitting the edge on {len(examples)} rows, with no calls.")
    choice = choose_edge(plan, device, embed)
    edge = choice.edge
    out_of_fold = choice.out_of_fold

    tuning = None
    if out_of_fold and plan.makes_calls:
        tuning = _tune_policy(plan, meter, edge, out_of_fold)
    edge.fit(examples, plan.options.seed)

    teacher = None
    if plan.pool:
        pool_fit = fit_pool.learn_from_pool(plan, meter, edge, out_of_fold, tuning)
        teacher = pool_fit.teacher
        out_of_fold = pool_fit.out_of_fold
        policy = pool_fit.policy
        reason = pool_fit.reason
    else:
        assert tuning  # without a pool, the plan has made sure of examples and a budget
        policy = tuning.policy
        reason = tuning.reason

    curve = tuning.curve if tuning else []
    rounds_with_chosen_hint = [point["round"] for point in curve if point["x"] == policy.x]
    report = {
        "hints": "selected",
        "form": policy.served,  # who answers: "edge", "cloud" or "sandwich"
        "reason": reason,  # why, in a sentence for the user
        "encoder": choice.reason,  # why this encoder, if there was a choice
        "out_of_budget": any(stage.out_of_budget for stage in (tuning, teacher) if stage),
        "best_round": max(rounds_with_chosen_hint, default=0),
        "curve": curve,
    }
    if teacher:
        report["pile"] = fit_pool.report(plan, teacher)  # the pool's stored key

    models = {"encoder": choice.encoder}
    if plan.task.kind != "choice":  # free text and calculations also need a language model
        models["edge"] = plan.edge
    manifest = describe_run(plan, meter, METHOD_VERSION, models)
    manifest["policy"] = asdict(policy)
    manifest["sureness"] = _routing_score_percentiles(out_of_fold, teacher)
    manifest["report"] = report
    return Trained(edge, policy, out_of_fold, tuning, manifest, teacher)


def _tune_policy(
    plan: Plan, meter: Meter, edge: LearningEdge, out_of_fold: list[LabelledTrace]
) -> Tuning:
    """Send labelled examples to the cloud, to choose the hint, the head and the threshold."""
    budget = meter.budget or sizes.MOST_CALLS
    if plan.pool:
        most_calls = min(budget // 2, sizes.MOST_CALLS)  # the other half is the pool's
        most_examples = sizes.MOST_TRIAL_ROWS_WITH_POOL
        enforced_limit = most_calls
    else:
        most_calls = min(budget, sizes.MOST_CALLS)
        most_examples = sizes.MOST_TRIAL_ROWS
        enforced_limit = None  # the meter has the budget, and no search exceeds `MOST_CALLS`
    say(f"Tuning with at most {most_calls} calls.")
    with progress(meter, most_calls, "Tuning"), meter.within(enforced_limit):
        # The constructor makes the calls.
        return Tuning(Bench(edge, meter), out_of_fold, plan.options.seed, most_examples)


def _routing_score_percentiles(
    out_of_fold: list[LabelledTrace], teacher: Teacher | None
) -> list[float]:
    """Return the percentiles by which `--cloud-share` turns a share of rows into a threshold.

    They are of the out-of-fold predictions or, where there are none, of a sample of the pool.
    """
    if teacher and not out_of_fold:
        return percentiles(teacher.looked_at())
    return percentiles([trace for trace, _ in out_of_fold])
