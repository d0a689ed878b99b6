"""How many calls our estimators need to reach the best score of a MeZO-style loop.

Every loop tunes the SST-2 hint writer, at three rates. No test row is read.
"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from statistics import fmean
from typing import Any

from leap_core.errors import check_choice
from leap_core.training import Trainer
from leap_paper.baselines.mezo import cloud_scores, mezo_steps
from leap_paper.harness.parameters import SCALES
from leap_paper.harness.run import Run
from leap_paper.harness.setup import Setup
from leap_paper.records import versions
from leap_paper.records.job import Job
from leap_paper.records.record import Record

MEZO = "mezo"
LOOP_NAMES = {MEZO: "MeZO-style", "two_point": "two-point", "sampled": "sampled hints"}
RATES = {MEZO: (0.06, 0.2, 0.6), "two_point": (0.02, 0.05, 0.12), "sampled": (0.01, 0.03, 0.1)}
_MEZO_BATCH = 16
# The MeZO-style loop's calls, our budget, and the validations that each gets.
_SIZES = {"laptop": (5000, 1500, 12), "smoke": (128, 120, 2)}
_STEPS_BETWEEN_LOOKS = 4

Curve = list[dict[str, Any]]


def jobs(scale: str, edge_prompt: str = "default", device: str = "auto") -> list[Job]:
    """One for each loop. The paper has no such experiment, so its scale is the laptop's."""
    scale = "smoke" if check_choice("scale", scale, SCALES) == "smoke" else "laptop"
    run = Run.named("sst2", "hint-only", 0, Setup(scale, device=device), edge_prompt=edge_prompt)
    return [_job(run, loop) for loop in RATES]


def savings(records: Sequence[Record]) -> dict[str, dict[str, Any]]:
    """For each loop, its best rate's curve, and where that first reaches the MeZO-style best."""
    curves = {record.settings["loop"]: record.results["curves"] for record in records}
    target = max(point["selection"] for curve in curves[MEZO].values() for point in curve)
    found: dict[str, dict[str, Any]] = {}
    for loop, by_rate in curves.items():
        rate = min(by_rate, key=lambda rate: _rank(by_rate[rate], target))
        curve = by_rate[rate]
        point = next((point for point in curve if point["selection"] >= target), None)
        found[loop] = {"rate": float(rate), "curve": curve, "reached": point}
    return found


def compared(records: Sequence[Record]) -> dict[str, int] | None:
    """The distinct prompts that each side needs for the baseline's best, if that is a gain."""
    found = savings(records) if records else {}
    if not (found and found["two_point"]["reached"] and found[MEZO]["reached"]["paid_calls"]):
        return None
    return {
        "ours": found["two_point"]["reached"]["paid_calls"],
        "yardstick": found[MEZO]["reached"]["distinct_calls"],
    }


def explained(calls: dict[str, int]) -> str:
    return (
        f"A MeZO-style tuner sends {calls['yardstick']:,} distinct prompts to reach its best "
        f"validation score. The two-point estimator reaches that score with {calls['ours']:,}."
    )


def _rank(curve: Curve, target: float) -> tuple[float, float]:
    """The fewest calls to the target; failing that, the best score."""
    calls = [point["paid_calls"] for point in curve if point["selection"] >= target]
    return min(calls, default=float("inf")), -max(point["selection"] for point in curve)


def _job(run: Run, loop: str) -> Job:
    mezo_calls, budget, looks = _SIZES[run.setup.scale]
    base = run.job()
    settings = {
        "scale": run.setup.scale,
        "loop": loop,
        "edge_prompt": run.edge_prompt,
        "rates": RATES[loop],
        "mezo_calls": mezo_calls,
        "budget": budget,
        "looks": looks,
        "run": base.settings,
    }

    def compute() -> dict[str, Any]:
        tune = _mezo if loop == MEZO else partial(_ours, loop)
        return {"curves": {str(rate): tune(run, rate) for rate in RATES[loop]}}

    name = f"{run.edge_prompt}-{loop}-{run.setup.scale}"
    command = "leap reproduce speed"
    return Job("call_savings", name, versions.WRITTEN, settings, compute, command, base.inputs)


def _ours(estimator: Any, run: Run, rate: float) -> Curve:
    _, budget, looks = _SIZES[run.setup.scale]
    steps = min(run.recipe.steps, _STEPS_BETWEEN_LOOKS)
    recipe = replace(run.recipe, estimator=estimator, hint_rate=rate, rounds=looks, steps=steps)
    sandwich = run.assemble()
    assert sandwich.meter
    trainer = Trainer(sandwich, run.splits, recipe, run.seed)
    with sandwich.meter.within(budget):
        trainer.train()
    kept = ("steps", "paid_calls", "selection")
    curve = [{name: asdict(point)[name] for name in kept} for point in trainer.curve]
    return [point | {"hints": 2 * recipe.pairs * point["steps"]} for point in curve]


def _mezo(run: Run, rate: float) -> Curve:
    """Its calls for validation are free, whereas ours are charged."""
    calls, _, looks = _SIZES[run.setup.scale]
    sandwich, splits = run.assemble(), run.splits
    meter = sandwich.meter
    assert meter
    # Only for the calibration, so that both loops start from the same LoRA.
    start = Trainer(sandwich, splits, run.recipe, run.seed).best.weights[0]
    rows, last = splits.training, calls // (2 * _MEZO_BATCH)
    path = mezo_steps(sandwich, rows, rate, run.recipe.radius, _MEZO_BATCH, run.seed)
    curve = []
    for step in range(last + 1):
        x = next(path) if step else start
        if step % (last // looks) == 0:
            selection, sent = (
                fmean(cloud_scores(sandwich, splits.selection, x)),
                2 * _MEZO_BATCH * step,
            )
            point = {"steps": step, "paid_calls": sent, "selection": selection, "hints": sent}
            curve.append(point | {"distinct_calls": meter.paid_calls})
    return curve
