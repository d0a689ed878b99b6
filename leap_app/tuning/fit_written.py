"""Tuning with written hints, the paper's form. A checkpoint holds each whole round."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from leap_app.progress import progress, say
from leap_app.serving.shares import percentiles
from leap_app.storage import folder as layout
from leap_app.storage.checkpoint import restore_checkpoint, save_checkpoint
from leap_app.storage.weights import save_adapter, save_lora
from leap_app.tuning import baselines, report
from leap_app.tuning.plan import Plan
from leap_core.cloud.meter import Meter
from leap_core.errors import InputError
from leap_core.metrics import is_clear, overall, score
from leap_core.models.loading import model_folder
from leap_core.problem import Recipe
from leap_core.sandwich import Fits, Sandwich, Trace
from leap_core.selected.edge import label_weights
from leap_core.task import fill
from leap_core.training import Trainer
from leap_core.written.adapter import LanguageAdapter
from leap_core.written.fit import METHOD_VERSION, assemble, without_its_cloud
from leap_core.written.hints import HintWriter
from leap_core.written.router import ModelEdge, fit_router


def tune(plan: Plan, meter: Meter, device: torch.device, out: Path) -> dict[str, Any]:
    """The manifest. The parts are left in the folder's scratch."""
    header = layout.describe(plan, meter, METHOD_VERSION, {"edge": plan.edge})
    trainer, test = _trained(plan, untuned(plan, meter, device), out, header), plan.splits.test
    best, (x, y) = trainer.best, trainer.best.weights
    assert isinstance(best.hinter, HintWriter) and isinstance(best.adapter, LanguageAdapter)
    # Before the edge model's turn, so that no failure of the cloud can make it train twice.
    say(f"Comparing on {len(test)} held-out rows.")
    left_out = baselines.left_out(plan, meter.cloud.fits, test)
    with progress(meter, meter.paid_calls + plan.reserved, "Comparing"):
        answers = {report.SANDWICH: [trace.answer for trace in best.run(test)]}
        answers |= baselines.answers(plan, meter, [(plan.splits.training, test)], left_out)
    alone = _edge_alone(plan, trainer.sandwich, device, out)
    assert isinstance(alone.adapter, LanguageAdapter)
    answers[report.EDGE] = [trace.answer for trace in alone.run(test)]
    choices, said = _routing(plan, trainer, alone)
    save_lora(layout.scratch(out, layout.HINT_WRITER), best.hinter, x, plan.edge)
    save_adapter(layout.scratch(out, layout.ADAPTER), best.adapter, y)
    found = report.of_run(plan, meter, test, answers, left_out) | said
    found |= _flaws(plan, meter, best.adapter) | {
        "out_of_budget": trainer.out_of_budget,
        "best_round": trainer.best_round,
        "curve": list(map(asdict, trainer.curve)),
    }
    blends = {"blend": best.adapter.blend, "edge_blend": alone.adapter.blend}
    return header | choices | blends | {"served_model": meter.served_model, "report": found}


def untuned(plan: Plan, meter: Meter, device: torch.device) -> Sandwich:
    edge = model_folder(plan.edge)
    sandwich = assemble(plan.task, meter, device, Recipe(**plan.recipe), edge, edge)
    assert isinstance(sandwich.hinter, HintWriter)
    sandwich.hinter.withholds_copies = plan.is_rewrite
    return sandwich


def _trained(plan: Plan, sandwich: Sandwich, out: Path, header: dict[str, Any]) -> Trainer:
    trainer = Trainer(sandwich, plan.splits, Recipe(**plan.recipe), plan.options.seed)
    writer, meter, most_calls = sandwich.hinter, sandwich.meter, plan.options.budget - plan.reserved
    assert isinstance(writer, HintWriter) and meter
    say(f"Tuning with at most {most_calls} calls; {plan.reserved} are kept back.")
    if layout.has_resumable_checkpoint(out):
        saved = layout.read_checkpoint_header(out)
        if any(saved.get(key) != header[key] for key in ("revisions", "method_version")):
            raise InputError(
                f"The edge model or the method has changed since {out} was begun. "
                "Choose another folder; the ledger still saves every call that recurs."
            )
        restore_checkpoint(out, trainer)
        writer.model.forget()
        say(f"  resuming after {trainer.curve[-1]}")

    def after_round(trainer: Trainer) -> None:
        # A round that the budget cut short is redone whole when the budget grows.
        if not trainer.out_of_budget:
            save_checkpoint(out, trainer, header)
        writer.model.forget()  # so that a resumed run and an unbroken one start the round alike
        say(f"  {trainer.curve[-1]}")

    with meter.reserving(plan.reserved), progress(meter, most_calls, "Tuning"):
        trainer.train(after_round)
    return trainer


def _edge_alone(plan: Plan, start: Sandwich, device: torch.device, out: Path) -> Sandwich:
    """As `predict` will load it. An earlier command's stays, since no call can change it."""
    recipe, home = Recipe(**plan.recipe), out / layout.EDGE_ONLY
    if not layout.has_reusable_part(out, layout.EDGE_ONLY):
        say("Tuning the edge model alone, with no calls.")
        trainer = Trainer(without_its_cloud(start), plan.splits, recipe, plan.options.seed)
        best = trainer.train(lambda trainer: say(f"  {trainer.curve[-1]}"))
        assert isinstance(best.adapter, LanguageAdapter)
        save_adapter(home := layout.scratch(out, layout.EDGE_ONLY), best.adapter, best.weights[1])
    alone = assemble(plan.task, None, device, recipe, None, home)
    # Under macro-F1 the sandwich has an offset for each label, so the edge alone must too.
    has_offsets = plan.task.metric == "macro_f1"
    return alone.adapter.validate(alone, plan.splits.selection)[0] if has_offsets else alone


def _routing(
    plan: Plan, trainer: Trainer, alone: Sandwich
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Which rows are worth a call, by the selection rows: for the manifest, and for the report."""
    task, rows = plan.task, plan.splits.selection
    kept, weights = alone.run(rows), label_weights(task, rows)
    sent = trainer.best_scores or [  # their replies are bought already
        score(task, row, t.answer) for row, t in zip(rows, trainer.best.run(rows), strict=True)
    ]
    gains = [s - score(task, row, t.answer) for s, row, t in zip(sent, rows, kept, strict=True)]
    ours = trainer.curve[trainer.best_round].selection
    theirs = overall(task, rows, [trace.answer for trace in kept])
    weighed = (weights.get(row.answer, 1.0) * gain for row, gain in zip(rows, gains, strict=True))
    winner = "sandwich" if ours > theirs and is_clear(weighed) else "edge"
    reason = f"On the selection rows the sandwich scored {ours:.1%}, the edge {theirs:.1%}."
    reason += " That is no clear lead." * (ours > theirs and winner == "edge")
    selection = {report.SANDWICH: ours, report.EDGE: theirs}
    edge = ModelEdge(alone, fit_router(kept, gains))
    routing_score = percentiles(map(Trace.of, rows, edge.opinions(kept)))
    choices = {
        "router": edge.router,
        "selection": selection,
        "winner": winner,
        "sureness": routing_score,
    }
    return choices, {"form": winner, "share_sent": float(winner == "sandwich"), "reason": reason}


def _flaws(plan: Plan, meter: Meter, adapter: LanguageAdapter) -> dict[str, int]:
    task, tokens = plan.task, adapter.model.tokens
    rows = [row for part in plan.splits.parts.values() for row in part]
    readers: dict[str, Fits] = {task.cloud_template: meter.cloud.fits}
    readers |= dict.fromkeys((task.hint_template, task.adapter_template), adapter.fill.fits)
    blank = {"hint": "", "reply": ""}
    return {
        "shortened_rows": sum(
            not all(fits(fill(text, row.fields | blank)) for text, fits in readers.items())
            for row in rows
        ),
        "rows_with_unknown_tokens": sum(tokens.unknown(tokens.prompt(r.text)) > 0 for r in rows),
    }
