"""Carrying a run out: tune by its method, then score the test rows."""

from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from leap_core.agent.sandwich import Sandwich, State
from leap_core.agent.training import Point, Trainer, describe
from leap_core.tasks.metrics import overall
from leap_paper.baselines import prompting
from leap_paper.baselines.gepa_peer import gepa
from leap_paper.baselines.opro import opro
from leap_paper.baselines.search import Search
from leap_paper.harness import scoring
from leap_paper.harness.stopwatch import time_method, watch

if TYPE_CHECKING:
    from leap_paper.harness.run import Run


@dataclass(frozen=True)
class Outcome:
    sandwich: Sandwich
    state: State
    curve: list[Point]
    best_round: int = 0
    out_of_budget: bool = False
    notes: dict[str, Any] = field(default_factory=dict)


def carry_out(run: "Run") -> dict[str, Any]:
    print(f"{run.dataset}, {run.method} ({run.variant}), seed {run.seed}", flush=True)
    assembled = run.assemble()
    seconds = watch(assembled)
    outcome = tuned(run, assembled, seconds)
    sandwich, state, meter = outcome.sandwich, outcome.state, outcome.sandwich.meter
    paid, sent = (meter.paid_calls, meter.sent) if meter else (0, 0)
    traces = sandwich.run(run.splits.test, state)
    results = {
        "metrics": scoring.metrics(sandwich, traces),
        "paid_calls": paid,
        "sent_before_testing": sent,
        "test_calls": meter.paid_calls - paid if meter else 0,
        "usage": dict(meter.usage) if meter else {},
        "shortened": sandwich.shortened(),
        "best_round": outcome.best_round,
        "out_of_budget": outcome.out_of_budget,
        "blend": asdict(state.blend),
        "curve": [asdict(point) for point in outcome.curve],
        **outcome.notes,
        "test_hashes": [row.hash for row in run.splits.test],
        **scoring.by_row(sandwich.task, traces),
    }
    if run.has_controls:
        metrics, results["controls"] = scoring.controls(sandwich, state, traces, run.seed)
        results["metrics"] |= metrics
    if run.parts.train_hints:
        for when, shown in (("before", sandwich.untuned()), ("after", state)):
            results[when] = [scoring.shown_trace(t) for t in sandwich.run(run.data.examples, shown)]
    return results | {"sent": meter.sent if meter else 0, "seconds_by_part": seconds}


def tuned(run: "Run", assembled: Sandwich, seconds: dict[str, float]) -> Outcome:
    """No test row is read."""
    with assembled.meter.within(run.most_calls) if assembled.meter else nullcontext():
        return _tuned(run, assembled, seconds)


def _tuned(run: "Run", assembled: Sandwich, seconds: dict[str, float]) -> Outcome:
    if run.parts.writer or run.parts.trains:
        trainer = Trainer(assembled, run.splits, run.recipe, run.seed)
        state = trainer.train(lambda t: print(f"  {describe(t.curve[-1])}", flush=True))
        return Outcome(assembled, state, trainer.curve, trainer.best_round, trainer.out_of_budget)
    sandwich, notes = _rival(run, assembled, seconds)
    task, rows, meter = sandwich.task, run.splits.selection, sandwich.meter
    state = prompting.fitted(sandwich, rows)
    traces = sandwich.run(rows, state)
    point = Point(
        round=0,
        steps=0,
        paid_calls=meter.paid_calls if meter else 0,
        selection=overall(task, rows, [trace.answer for trace in traces]),
        cloud_selection=overall(task, rows, [trace.read for trace in traces]) if meter else None,
        radius=run.recipe.radius,
    )
    print(f"  {describe(point)}", flush=True)
    return Outcome(sandwich, state, [point], notes=notes)


def _rival(
    run: "Run", assembled: Sandwich, seconds: dict[str, float]
) -> tuple[Sandwich, dict[str, Any]]:
    task, meter, splits, data = assembled.task, assembled.meter, run.splits, run.data
    if meter is None:
        return prompting.Majority(task, splits.upper + splits.lower), {}
    match run.method:
        case "cot":
            return prompting.step_by_step(task, meter), {}
        case "icl":
            return prompting.FewShot(task, meter, splits, data.shots, run.seed), {}
        case "manual-calibrated":
            return prompting.Calibrated(task, meter), {}
        case "opro" | "gepa":
            as_note = data.template_of(task) == "note"
            if (proposer := run.proposer(meter)) is not meter:
                time_method(proposer, "ask", seconds, "cloud")  # it is behind the ledger too
            search = Search(task, splits, meter, proposer, as_note, data.first_note, run.seed)
            instruction = opro(search) if run.method == "opro" else gepa(search)
            kind = {"": "none", data.first_note: "first"}.get(instruction, "proposed")
            notes = {"proposals": search.proposals, "kept": kind}
            # A proposer that was shown rows may quote them, and a record holds no such text.
            if run.method == "opro" and search.proposer is not meter:
                notes["instruction"] = instruction
            return search.instructed(instruction), notes
    return assembled, {}
