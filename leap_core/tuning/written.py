"""Tuning with written hints, the paper's form, into a folder."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import torch

from leap_core.agent.adapter import Adapter
from leap_core.agent.recipe import METHOD_VERSION, Recipe
from leap_core.agent.router import Router, fit_router
from leap_core.agent.sandwich import Sandwich, State
from leap_core.agent.sandwich import assemble as assemble_parts
from leap_core.agent.training import Trainer, describe
from leap_core.cloud.connect import connect
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.errors import InputError
from leap_core.models.loading import model_revision
from leap_core.storage import flush_to_disk, write_atomically
from leap_core.tasks.metrics import score
from leap_core.tasks.task import Row
from leap_core.tuning import folder as layout
from leap_core.tuning import report
from leap_core.tuning.checkpoint import restore_checkpoint, save_checkpoint
from leap_core.tuning.defaults import RECIPE
from leap_core.tuning.few_shot import few_shot
from leap_core.tuning.plan import Plan
from leap_core.tuning.tfidf import tfidf_answers
from leap_core.tuning.weights import save_adapter, save_lora


def assemble(plan: Plan, ledger: Ledger, device: torch.device) -> Sandwich:
    meter = Meter(connect(plan.cloud, plan.base_url, device), ledger, plan.budget)
    return assemble_parts(plan.task, plan.edge, meter, device, Recipe(**RECIPE))


def tune_and_save(plan: Plan, out: Path, ledger: Ledger, device: torch.device) -> None:
    shutil.rmtree(out / layout.SCRATCH, ignore_errors=True)
    sandwich = assemble(plan, ledger, device)
    header = {
        "format_version": layout.FORMAT_VERSION,
        "method_version": METHOD_VERSION,
        "settings": plan.settings,
        "budget": plan.budget,
        "revisions": {"edge": model_revision(plan.edge)},
    }
    trainer = _train_sandwich(plan, out, sandwich, header)
    if not (out / layout.EDGE_ONLY).exists():
        _train_edge_only(plan, out, sandwich)
    alone = Sandwich(plan.task, None, None, Adapter(out / layout.EDGE_ONLY, plan.task, device))
    manifest = header | {
        "inputs": plan.inputs,
        "task": plan.task.stored(),
        "blend": trainer.best.blend.stored(),
        "report": _held_out_report(plan, trainer, alone),
        "router": _router(plan, trainer, alone).stored(),
    }
    assert sandwich.writer and sandwich.adapter
    save_lora(out / layout.SCRATCH / layout.HINT_WRITER, sandwich.writer, trainer.best.x, plan.edge)
    save_adapter(out / layout.SCRATCH / layout.ADAPTER, sandwich.adapter, trainer.best.y)
    # Until the manifest is back the folder counts as unfinished, and the checkpoint completes it.
    (out / layout.MANIFEST).unlink(missing_ok=True)
    _move_into_place(out, layout.HINT_WRITER)
    _move_into_place(out, layout.ADAPTER)
    write_atomically(out / layout.MANIFEST, json.dumps(manifest, indent=1).encode())
    if not trainer.out_of_budget:
        (out / layout.CHECKPOINT).unlink()


def _train_sandwich(plan: Plan, out: Path, sandwich: Sandwich, header: dict[str, Any]) -> Trainer:
    trainer = Trainer(sandwich, plan.splits, Recipe(**RECIPE), plan.seed)
    _say(f"Tuning with at most {plan.budget - plan.reserved} calls; {plan.reserved} are kept back.")
    if (out / layout.CHECKPOINT).exists():
        saved = layout.read_checkpoint_header(out)
        if any(saved.get(key) != header[key] for key in ("revisions", "method_version")):
            raise InputError(f"The edge model or the method has changed since {out} was begun.")
        restore_checkpoint(out, trainer)
        sandwich.forget()
        _say(f"  resuming after {describe(trainer.curve[-1])}")

    def after_round(trainer: Trainer) -> None:
        # A round that the budget cut short is redone whole when the budget grows.
        if not trainer.out_of_budget:
            save_checkpoint(out, trainer, header)
        sandwich.forget()  # so that a resumed run and an unbroken one start the round alike
        _say(f"  {describe(trainer.curve[-1])}")

    assert sandwich.meter
    with sandwich.meter.reserving(plan.reserved):
        trainer.train(after_round)
    return trainer


def _train_edge_only(plan: Plan, out: Path, sandwich: Sandwich) -> None:
    _say("Tuning the edge model alone, with no calls.")
    assert sandwich.adapter
    alone = Sandwich(plan.task, None, None, sandwich.adapter)
    trainer = Trainer(alone, plan.splits, Recipe(**RECIPE), plan.seed)
    best = trainer.train(lambda trainer: _say(f"  {describe(trainer.curve[-1])}"))
    save_adapter(out / layout.SCRATCH / layout.EDGE_ONLY, sandwich.adapter, best.y)
    _move_into_place(out, layout.EDGE_ONLY)


def _router(plan: Plan, trainer: Trainer, alone: Sandwich) -> Router:
    """Fitted on the selection rows, whose scores are known already, so it costs no call."""
    if not trainer.best_scores:
        return Router()
    rows, task = plan.splits.selection, plan.task
    edge = alone.run(rows, alone.untuned())
    gains = [
        whole - score(task, trace.row, trace.answer)
        for whole, trace in zip(trainer.best_scores, edge, strict=True)
    ]
    return fit_router(rows, [trace.opinion for trace in edge if trace.opinion], gains)


def _held_out_report(plan: Plan, trainer: Trainer, alone: Sandwich) -> dict[str, Any]:
    _say(f"Comparing on {len(plan.splits.test)} held-out rows.")
    task, splits, sandwich = plan.task, plan.splits, trainer.sandwich
    meter = sandwich.meter
    assert meter and sandwich.adapter

    def answers(model: Sandwich, rows: list[Row], state: State | None = None) -> list[str | None]:
        return [trace.answer for trace in model.run(rows, state or model.untuned())]

    shots, shot_rows = few_shot(task, splits)
    methods = report.compare(
        task,
        splits.test,
        {
            report.SANDWICH: answers(sandwich, splits.test, trainer.best),
            report.PLAIN: answers(Sandwich(task, None, meter, None), splits.test),
            report.FEW_SHOT: answers(Sandwich(shots, None, meter, None), shot_rows),
            report.EDGE: answers(alone, splits.test),
            report.TFIDF: tfidf_answers(task, splits),
        },
    )
    rows, tokens = (
        [row for part in splits.parts.values() for row in part],
        sandwich.adapter.model.tokens,
    )
    return {
        "metric": task.metric,
        "splits": {name: len(part) for name, part in splits.parts.items()},
        "methods": methods,
        "verdicts": report.verdicts(methods, len(splits.test)),
        "budget": plan.budget,
        "calls": meter.paid_calls,
        "sent": meter.sent,
        "retries": getattr(meter.cloud, "retries", 0),
        "usage": dict(meter.usage),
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


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
