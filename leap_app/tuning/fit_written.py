"""`leap tune --hints written`: the paper's form, with a LoRA hinter and a language-model adapter.

A checkpoint is written after each whole round, so a stopped run resumes from there.
"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from leap_app.progress import progress, say
from leap_app.serving.shares import percentiles
from leap_app.storage import layout
from leap_app.storage.checkpoint import restore_checkpoint, save_checkpoint
from leap_app.storage.folder import read_checkpoint_header, scratch_folder
from leap_app.storage.weights import save_adapter, save_lora
from leap_app.tuning import baselines, report
from leap_app.tuning.manifest import describe_run
from leap_app.tuning.plan import Plan
from leap_app.tuning.resume import has_resumable_checkpoint, has_reusable_part
from leap_core.cloud.meter import Meter
from leap_core.errors import InputError
from leap_core.intervals import is_clear
from leap_core.metrics import overall, score
from leap_core.models.loading import model_folder
from leap_core.problem import Recipe
from leap_core.sandwich import Fits, Sandwich, Trace
from leap_core.selected.edge import label_weights
from leap_core.task import Row, Task, fill
from leap_core.training import Trainer
from leap_core.written.adapter import LanguageAdapter
from leap_core.written.fit import METHOD_VERSION, assemble, without_its_cloud
from leap_core.written.hints import HintWriter
from leap_core.written.router import ModelEdge, fit_router


def tune(plan: Plan, meter: Meter, device: torch.device, out: Path) -> dict[str, Any]:
    """Train the sandwich and the edge-only model, compare them, and return the manifest.

    The weights are left in the scratch folder of `out`, for the caller to move into place.
    """
    header = describe_run(plan, meter, METHOD_VERSION, {"edge": plan.edge})
    trainer = _train_sandwich(plan, untuned(plan, meter, device), out, header)
    best = trainer.best
    assert isinstance(best.hinter, HintWriter) and isinstance(best.adapter, LanguageAdapter)

    # All calls come before the edge-only model is trained, so that a failure of the cloud cannot
    # make it train twice.
    test_rows = plan.splits.test
    say(f"Comparing on {len(test_rows)} held-out rows.")
    skipped_baselines = baselines.left_out(plan, meter.cloud.fits, test_rows)
    with progress(meter, meter.paid_calls + plan.comparison.calls, "Comparing"):
        answers = {report.SANDWICH: [trace.answer for trace in best.run(test_rows)]}
        answers |= baselines.answers(plan, meter, test_rows, skipped_baselines)

    edge_only = _train_edge_only(plan, trainer.sandwich, device, out)
    assert isinstance(edge_only.adapter, LanguageAdapter)
    answers[report.EDGE] = [trace.answer for trace in edge_only.run(test_rows)]
    routing, routing_report = _choose_routing(plan, trainer, edge_only)

    x, y = best.weights
    save_lora(scratch_folder(out, layout.HINT_WRITER), best.hinter, x, plan.edge)
    save_adapter(scratch_folder(out, layout.ADAPTER), best.adapter, y)
    run_report = {
        **report.of_run(plan, meter, test_rows, answers, skipped_baselines),
        **routing_report,
        **_count_poorly_read_rows(plan, meter, best.adapter),
        "out_of_budget": trainer.out_of_budget,
        "best_round": trainer.best_round,
        "curve": [asdict(point) for point in trainer.curve],
    }
    return {
        **header,
        **routing,
        "blend": best.adapter.blend,
        "edge_blend": edge_only.adapter.blend,
        "served_model": meter.served_model,
        "report": run_report,
    }


def untuned(plan: Plan, meter: Meter, device: torch.device) -> Sandwich:
    """Assemble the sandwich that training starts from. The edge model is hinter and adapter."""
    edge_folder = model_folder(plan.edge)
    sandwich = assemble(plan.task, meter, device, Recipe(**plan.recipe), edge_folder, edge_folder)
    assert isinstance(sandwich.hinter, HintWriter)
    sandwich.hinter.withholds_copies = plan.is_rewrite
    return sandwich


def _train_sandwich(plan: Plan, sandwich: Sandwich, out: Path, header: dict[str, Any]) -> Trainer:
    """Run ZoCP within the budget, resuming from the checkpoint in `out` if there is one."""
    trainer = Trainer(sandwich, plan.splits, Recipe(**plan.recipe), plan.options.seed)
    writer = sandwich.hinter
    meter = sandwich.meter
    assert isinstance(writer, HintWriter) and meter
    reserved = plan.comparison.calls
    most_calls = plan.options.budget - reserved
    say(f"Tuning with at most {most_calls} calls; {reserved} are reserved for the comparison.")

    if has_resumable_checkpoint(out):
        _check_same_model_and_method(out, header)
        restore_checkpoint(out, trainer)
        writer.model.forget()
        say(f"  resuming after {trainer.curve[-1]}")

    def after_round(trainer: Trainer) -> None:
        # A round that the budget cut short is not saved: it is redone whole when the budget grows.
        if not trainer.out_of_budget:
            save_checkpoint(out, trainer, header)
        # Clear the model's cache, so that a resumed run and an unbroken one start a round alike.
        writer.model.forget()
        say(f"  {trainer.curve[-1]}")

    with meter.reserving(reserved), progress(meter, most_calls, "Tuning"):
        trainer.train(after_round)
    return trainer


def _check_same_model_and_method(out: Path, header: dict[str, Any]) -> None:
    checkpoint = read_checkpoint_header(out)
    if any(checkpoint.get(key) != header[key] for key in ("revisions", "method_version")):
        raise InputError(
            f"The edge model or the method has changed since {out} was begun. "
            "Choose another folder; the ledger still saves every call that recurs."
        )


def _train_edge_only(plan: Plan, start: Sandwich, device: torch.device, out: Path) -> Sandwich:
    """Fine-tune the edge model with no cloud, and return it as `leap predict` will load it.

    One that an earlier run left in `out` is reused, since no call can change it.
    """
    recipe = Recipe(**plan.recipe)
    weights_folder = out / layout.EDGE_ONLY
    if not has_reusable_part(out, layout.EDGE_ONLY):
        say("Tuning the edge model alone, with no calls.")
        trainer = Trainer(without_its_cloud(start), plan.splits, recipe, plan.options.seed)
        best = trainer.train(lambda trainer: say(f"  {trainer.curve[-1]}"))
        assert isinstance(best.adapter, LanguageAdapter)
        _, y = best.weights
        weights_folder = scratch_folder(out, layout.EDGE_ONLY)
        save_adapter(weights_folder, best.adapter, y)

    edge_only = assemble(plan.task, None, device, recipe, None, weights_folder)
    if plan.task.metric == "macro_f1":
        # The sandwich fits an offset for each label on the validation set, so its baseline does.
        return edge_only.adapter.validate(edge_only, plan.splits.selection)[0]
    return edge_only


def _choose_routing(
    plan: Plan, trainer: Trainer, edge_only: Sandwich
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Decide on the validation set whether rows are sent, and fit the router that ranks them.

    By default every row is sent if the sandwich is significantly better than the edge-only model,
    and none otherwise. Returns the entries for the manifest, and those for its report.
    """
    task = plan.task
    rows = plan.splits.selection
    edge_traces = edge_only.run(rows)
    sandwich_scores = trainer.best_scores
    edge_scores = _row_scores(task, rows, edge_traces)
    gains = [sent - kept for sent, kept in zip(sandwich_scores, edge_scores, strict=True)]

    class_weights = label_weights(task, rows)
    weighted_gains = [
        class_weights.get(row.answer, 1.0) * gain for row, gain in zip(rows, gains, strict=True)
    ]
    sandwich_score = trainer.curve[trainer.best_round].selection
    edge_score = overall(task, rows, [trace.answer for trace in edge_traces])
    reason = (
        f"On the validation set the sandwich scored {sandwich_score:.1%}, "
        f"the edge {edge_score:.1%}."
    )
    winner = "edge"
    if sandwich_score > edge_score:
        if is_clear(weighted_gains):
            winner = "sandwich"
        else:
            reason += " That difference is within the noise."

    routed_edge = ModelEdge(edge_only, fit_router(edge_traces, gains))
    routed_traces = map(Trace.of, rows, routed_edge.opinions(edge_traces))
    manifest_entries = {
        "router": routed_edge.router,
        "selection": {report.SANDWICH: sandwich_score, report.EDGE: edge_score},
        "winner": winner,
        "sureness": percentiles(routed_traces),
    }
    share_sent = 1.0 if winner == "sandwich" else 0.0
    return manifest_entries, {"form": winner, "share_sent": share_sent, "reason": reason}


def _row_scores(task: Task, rows: list[Row], traces: list[Trace]) -> list[float]:
    return [score(task, row, trace.answer) for row, trace in zip(rows, traces, strict=True)]


def _count_poorly_read_rows(plan: Plan, meter: Meter, adapter: LanguageAdapter) -> dict[str, int]:
    """Count the rows that are too long for some model, and those with unknown tokens."""
    task = plan.task
    tokens = adapter.model.tokens
    length_checks: dict[str, Fits] = {
        task.cloud_template: meter.cloud.fits,
        task.hint_template: adapter.fill.fits,
        task.adapter_template: adapter.fill.fits,
    }

    def is_too_long(row: Row) -> bool:
        values = row.fields | {"hint": "", "reply": ""}
        return not all(fits(fill(template, values)) for template, fits in length_checks.items())

    def has_unknown_tokens(row: Row) -> bool:
        return tokens.unknown(tokens.prompt(row.text)) > 0

    rows = [row for split in plan.splits.parts.values() for row in split]
    return {
        "shortened_rows": sum(map(is_too_long, rows)),
        "rows_with_unknown_tokens": sum(map(has_unknown_tokens, rows)),
    }
