"""How many calls our estimators need to reach the best score of a MeZO-style loop.

Every loop tunes the SST-2 hint writer, at three rates. No test row is read.
"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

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
_STEPS_BETWEEN_VALIDATIONS = 4

Curve = list[dict[str, Any]]


class _Sizes(NamedTuple):
    mezo_calls: int  # the MeZO-style loop's budget
    budget: int  # that of each of our estimators
    validations: int  # how often each loop is scored on the validation set


_SIZES = {"laptop": _Sizes(5000, 1500, 12), "smoke": _Sizes(128, 120, 2)}


def jobs(scale: str, edge_prompt: str = "default", device: str = "auto") -> list[Job]:
    """Return a job for each loop. The paper has no such experiment, so it runs at laptop scale."""
    scale = "smoke" if check_choice("scale", scale, SCALES) == "smoke" else "laptop"
    run = Run.named("sst2", "hint-only", 0, Setup(scale, device=device), edge_prompt=edge_prompt)
    return [_job(run, loop) for loop in RATES]


def savings(records: Sequence[Record]) -> dict[str, dict[str, Any]]:
    """Return each loop's best rate, its curve, and its first point at the MeZO-style best score."""
    curves = {record.settings["loop"]: record.results["curves"] for record in records}
    target = max(point["selection"] for curve in curves[MEZO].values() for point in curve)
    best_by_loop: dict[str, dict[str, Any]] = {}
    for loop, by_rate in curves.items():
        rate = min(by_rate, key=lambda rate: _rank(by_rate[rate], target))
        curve = by_rate[rate]
        reached = next((point for point in curve if point["selection"] >= target), None)
        best_by_loop[loop] = {"rate": float(rate), "curve": curve, "reached": reached}
    return best_by_loop


def compared(records: Sequence[Record]) -> dict[str, int] | None:
    """Count the distinct prompts that the two-point and MeZO-style loops need for the same score.

    That score is the MeZO-style loop's best. Return None if there are no records, if the two-point
    loop never reaches it, or if the MeZO-style loop never improves on its start.
    """
    if not records:
        return None
    best_by_loop = savings(records)
    two_point_reached = best_by_loop["two_point"]["reached"]
    mezo_reached = best_by_loop[MEZO]["reached"]
    if not two_point_reached or not mezo_reached["paid_calls"]:
        return None
    return {"ours": two_point_reached["paid_calls"], "yardstick": mezo_reached["distinct_calls"]}


def explained(calls: dict[str, int]) -> str:
    """Put the result of `compared` into words."""
    return (
        f"A MeZO-style tuner sends {calls['yardstick']:,} distinct prompts to reach its best "
        f"validation score. The two-point estimator reaches that score with {calls['ours']:,}."
    )


def _rank(curve: Curve, target: float) -> tuple[float, float]:
    """Return a sort key: the fewest calls to the target first, and then the best score."""
    calls = [point["paid_calls"] for point in curve if point["selection"] >= target]
    return min(calls, default=float("inf")), -max(point["selection"] for point in curve)


def _job(run: Run, loop: str) -> Job:
    sizes = _SIZES[run.setup.scale]
    base = run.job()
    settings = {
        "scale": run.setup.scale,
        "loop": loop,
        "edge_prompt": run.edge_prompt,
        "rates": RATES[loop],
        "mezo_calls": sizes.mezo_calls,
        "budget": sizes.budget,
        "looks": sizes.validations,
        "run": base.settings,
    }

    def compute() -> dict[str, Any]:
        tune = _mezo_curve if loop == MEZO else partial(_estimator_curve, loop)
        return {"curves": {str(rate): tune(run, rate) for rate in RATES[loop]}}

    name = f"{run.edge_prompt}-{loop}-{run.setup.scale}"
    command = "leap reproduce speed"
    return Job("call_savings", name, versions.WRITTEN, settings, compute, command, base.inputs)


def _estimator_curve(estimator: Any, run: Run, rate: float) -> Curve:
    """Tune with one of our gradient estimators, and return the validation curve."""
    sizes = _SIZES[run.setup.scale]
    steps = min(run.recipe.steps, _STEPS_BETWEEN_VALIDATIONS)
    recipe = replace(
        run.recipe, estimator=estimator, hint_rate=rate, rounds=sizes.validations, steps=steps
    )
    sandwich = run.assemble()
    assert sandwich.meter
    trainer = Trainer(sandwich, run.splits, recipe, run.seed)
    with sandwich.meter.within(sizes.budget):
        trainer.train()
    kept = ("steps", "paid_calls", "selection")
    curve = [{name: asdict(point)[name] for name in kept} for point in trainer.curve]
    return [point | {"hints": 2 * recipe.pairs * point["steps"]} for point in curve]


def _mezo_curve(run: Run, rate: float) -> Curve:
    """Tune with the MeZO-style loop, and return the validation curve.

    Its calls for validation are free, whereas ours are charged.
    """
    sizes = _SIZES[run.setup.scale]
    sandwich = run.assemble()
    splits = run.splits
    meter = sandwich.meter
    assert meter
    # Only for the calibration, so that both loops start from the same LoRA.
    start = Trainer(sandwich, splits, run.recipe, run.seed).best.weights[0]
    calls_per_step = 2 * _MEZO_BATCH
    last_step = sizes.mezo_calls // calls_per_step
    steps_between_validations = last_step // sizes.validations
    path = mezo_steps(sandwich, splits.training, rate, run.recipe.radius, _MEZO_BATCH, run.seed)
    curve = []
    for step in range(last_step + 1):
        x = next(path) if step else start
        if step % steps_between_validations == 0:
            score = fmean(cloud_scores(sandwich, splits.selection, x))
            calls = calls_per_step * step
            point = {"steps": step, "paid_calls": calls, "selection": score, "hints": calls}
            curve.append(point | {"distinct_calls": meter.paid_calls})
    return curve
