"""Tuning with written hints, the paper's form, into a folder."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from leap_core.agent.adapter import Adapter
from leap_core.agent.blend import fit_blend
from leap_core.agent.recipe import METHOD_VERSION, Recipe
from leap_core.agent.router import fit_router
from leap_core.agent.sandwich import Sandwich, State, Trace
from leap_core.agent.sandwich import assemble as assemble_parts
from leap_core.agent.selected.edge import label_weights
from leap_core.agent.training import Trainer, describe
from leap_core.cloud.connect import connect, precision_of
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.errors import InputError
from leap_core.models.loading import model_revision
from leap_core.storage import flush_to_disk
from leap_core.tasks.intervals import FEWEST_ROWS_AHEAD, is_clear
from leap_core.tasks.metrics import overall, score
from leap_core.tasks.task import Row
from leap_core.tuning import folder as layout
from leap_core.tuning import report, rivals
from leap_core.tuning.checkpoint import restore_checkpoint, save_checkpoint
from leap_core.tuning.plan import Plan
from leap_core.tuning.progress import progress, say
from leap_core.tuning.tfidf import tfidf_answers
from leap_core.tuning.weights import save_adapter, save_lora


def assemble(plan: Plan, ledger: Ledger, device: torch.device) -> Sandwich:
    meter = Meter(
        connect(plan.cloud, plan.base_url, device, plan.options.cloud_options), ledger, plan.budget
    )
    sandwich = assemble_parts(plan.task, plan.edge, meter, device, _recipe(plan))
    sandwich.keeps_rows = plan.is_rewrite
    return sandwich


def tune_and_save(plan: Plan, out: Path, ledger: Ledger, device: torch.device) -> Meter:
    shutil.rmtree(out / layout.SCRATCH, ignore_errors=True)
    sandwich = assemble(plan, ledger, device)
    header = {
        "format_version": layout.FORMAT_VERSION,
        "method_version": METHOD_VERSION,
        "settings": plan.settings,
        "budget": plan.budget,
        "revisions": {"edge": model_revision(plan.edge)},
    }
    earlier = layout.earlier_run(out)
    header["chat_version"] = layout.chat_version(earlier) if earlier else layout.CHAT_VERSION
    if header["chat_version"] == 1:
        sandwich.chat_as_released()
    trainer = _train_sandwich(plan, out, sandwich, header)
    # Before the edge model's turn, so that no failure of the cloud can make it train twice.
    left_out = rivals.left_out(plan, sandwich.fill.fits, plan.splits.test)
    answers = _held_out_answers(plan, trainer, left_out)
    if not layout.is_whole(out, layout.EDGE_ONLY):
        _train_edge_only(plan, out, sandwich)
    alone = Sandwich(plan.task, None, None, Adapter(out / layout.EDGE_ONLY, plan.task, device))
    if header["chat_version"] == 1:
        alone.chat_as_released()
    edge = _with_offsets(alone, plan.splits.selection)
    answers[report.EDGE] = _answers(alone, plan.splits.test, edge)
    answers[report.TFIDF] = [*tfidf_answers(plan.task, plan.splits)]
    selected = alone.run(plan.splits.selection, edge)
    opinions = [trace.opinion for trace in selected if trace.opinion]
    ours = trainer.curve[trainer.best_round].selection
    theirs = overall(plan.task, plan.splits.selection, [trace.answer for trace in selected])
    gains, weights = (
        _gains(plan, trainer, selected),
        label_weights(plan.task, plan.splits.selection),
    )
    weighed = [
        weights.get(t.row.answer, 1.0) * gain for t, gain in zip(selected, gains, strict=True)
    ]
    winner = "sandwich" if ours > theirs and is_clear(weighed, FEWEST_ROWS_AHEAD) else "edge"
    choice = {
        "form": winner,
        "share_sent": float(winner == "sandwich"),
        "reason": f"On the selection rows the sandwich scored {ours:.1%}, the edge {theirs:.1%}."
        + " That is no clear lead." * (ours > theirs and winner == "edge"),
    }
    assert sandwich.writer and sandwich.adapter and sandwich.meter
    manifest = header | {
        "served_model": sandwich.meter.served_model,
        "cloud_precision": precision_of(sandwich.meter.cloud),
        "inputs": plan.inputs,
        "label": plan.label,
        "task": plan.task.stored(),
        "blend": trainer.best.blend.stored(),
        "edge_blend": edge.blend.stored(),
        "report": _report(plan, trainer, answers, left_out) | choice,
        "router": fit_router(plan.splits.selection, opinions, gains).stored(),
        "selection": {report.SANDWICH: ours, report.EDGE: theirs},
        "winner": winner,
    }
    save_lora(out / layout.SCRATCH / layout.HINT_WRITER, sandwich.writer, trainer.best.x, plan.edge)
    save_adapter(out / layout.SCRATCH / layout.ADAPTER, sandwich.adapter, trainer.best.y)
    # Until the manifest is back the folder counts as unfinished, and the checkpoint completes it.
    (out / layout.MANIFEST).unlink(missing_ok=True)
    _move_into_place(out, layout.HINT_WRITER)
    _move_into_place(out, layout.ADAPTER)
    layout.write_manifest(out, manifest, layout.WRITTEN_PARTS)
    if not trainer.out_of_budget:
        (out / layout.CHECKPOINT).unlink()
    return sandwich.meter


def _train_sandwich(plan: Plan, out: Path, sandwich: Sandwich, header: dict[str, Any]) -> Trainer:
    trainer = Trainer(sandwich, plan.splits, _recipe(plan), plan.seed)
    most_calls = plan.budget - plan.reserved
    say(f"Tuning with at most {most_calls} calls; {plan.reserved} are kept back.")
    if (out / layout.CHECKPOINT).exists():
        saved = layout.read_checkpoint_header(out)
        if any(saved.get(key) != header[key] for key in ("revisions", "method_version")):
            raise InputError(
                f"The edge model or the method has changed since {out} was begun. "
                "Choose another folder; the ledger still saves every call that recurs."
            )
        restore_checkpoint(out, trainer)
        sandwich.forget()
        say(f"  resuming after {describe(trainer.curve[-1])}")

    def after_round(trainer: Trainer) -> None:
        # A round that the budget cut short is redone whole when the budget grows.
        if not trainer.out_of_budget:
            save_checkpoint(out, trainer, header)
        sandwich.forget()  # so that a resumed run and an unbroken one start the round alike
        say(f"  {describe(trainer.curve[-1])}")

    assert sandwich.meter
    with sandwich.meter.reserving(plan.reserved), progress(sandwich.meter, most_calls, "Tuning"):
        trainer.train(after_round)
    return trainer


def _train_edge_only(plan: Plan, out: Path, sandwich: Sandwich) -> None:
    say("Tuning the edge model alone, with no calls.")
    assert sandwich.adapter
    alone = Sandwich(plan.task, None, None, sandwich.adapter)
    trainer = Trainer(alone, plan.splits, _recipe(plan), plan.seed)
    best = trainer.train(lambda trainer: say(f"  {describe(trainer.curve[-1])}"))
    save_adapter(out / layout.SCRATCH / layout.EDGE_ONLY, sandwich.adapter, best.y)
    _move_into_place(out, layout.EDGE_ONLY)


def _with_offsets(alone: Sandwich, rows: list[Row]) -> State:
    """Under macro-F1 the sandwich has an offset for each label, so the edge alone must too."""
    state = alone.untuned()
    if alone.task.metric != "macro_f1":
        return state
    opinions = [trace.opinion for trace in alone.run(rows, state) if trace.opinion]
    return replace(state, blend=fit_blend(alone.task, rows, [None] * len(rows), opinions))


def _gains(plan: Plan, trainer: Trainer, edge: list[Trace]) -> list[float]:
    """Of the sandwich over the edge, on each selection row. Their replies are bought already."""
    scores = trainer.best_scores or [
        score(plan.task, trace.row, trace.answer)
        for trace in trainer.sandwich.run(plan.splits.selection, trainer.best)
    ]
    return [ours - score(plan.task, t.row, t.answer) for ours, t in zip(scores, edge, strict=True)]


def _held_out_answers(
    plan: Plan, trainer: Trainer, left_out: dict[str, str]
) -> dict[str, list[str | None]]:
    """Of the methods that make calls."""
    say(f"Comparing on {len(plan.splits.test)} held-out rows.")
    rows, meter = plan.splits.test, trainer.sandwich.meter
    assert meter
    with progress(meter, meter.paid_calls + plan.reserved, "Comparing"):
        return {report.SANDWICH: _answers(trainer.sandwich, rows, trainer.best)} | {
            name: rivals.answers(plan, meter, rows, solved)
            for name, solved in ((report.PLAIN, []), (report.FEW_SHOT, plan.training))
            if name not in left_out
        }


def _answers(model: Sandwich, rows: list[Row], state: State) -> list[str | None]:
    return [trace.answer for trace in model.run(rows, state)]


def _report(
    plan: Plan, trainer: Trainer, answers: dict[str, list[str | None]], left_out: dict[str, str]
) -> dict[str, Any]:
    splits, sandwich = plan.splits, trainer.sandwich
    meter = sandwich.meter
    assert meter and sandwich.adapter
    rows, tokens = (
        [row for part in splits.parts.values() for row in part],
        sandwich.adapter.model.tokens,
    )
    return report.of_run(plan, meter, splits.test, answers, left_out) | {
        "shortened_rows": sum(map(sandwich.is_too_long, rows)),
        "rows_with_unknown_tokens": sum(
            tokens.unknown(tokens.prompt(" ".join(row.fields.values()))) > 0 for row in rows
        ),
        "out_of_budget": trainer.out_of_budget,
        "best_round": trainer.best_round,
        "curve": [point.stored() for point in trainer.curve],
    }


def _move_into_place(out: Path, part: str) -> None:
    for path in (out / layout.SCRATCH / part).iterdir():
        flush_to_disk(path)
    shutil.rmtree(out / part, ignore_errors=True)
    (out / layout.SCRATCH / part).rename(out / part)


def _recipe(plan: Plan) -> Recipe:
    return Recipe(**plan.settings["recipe"])
