"""`leap tune` on generated support tickets: one case with each form of hint, and two trials."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from leap_app.defaults import DEFAULT_BUDGET, DEFAULT_CLOUD, RECIPE
from leap_app.endpoint.connect import connect
from leap_app.files import labelled_from_records
from leap_app.options import Options
from leap_app.serving.evaluation import Evaluation
from leap_app.serving.server import Server
from leap_app.tuning.dry_run import estimate
from leap_app.tuning.fit_written import untuned
from leap_app.tuning.plan import Plan, make_plan
from leap_app.tuning.run import carry_out
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.errors import check_choice
from leap_core.models.devices import resolve_device
from leap_core.models.loading import model_revision
from leap_core.problem import Recipe
from leap_core.sandwich import Adapter
from leap_core.storage import digest
from leap_core.training import Trainer
from leap_paper.baselines.trial import print_round
from leap_paper.datasets.tickets import tickets
from leap_paper.harness.parameters import SCALES
from leap_paper.harness.smoke import tiny_model
from leap_paper.recipes import recipe_settings
from leap_paper.records import versions
from leap_paper.records.record import Record
from leap_paper.records.store import Job

_COMMAND = "leap reproduce quickstart understanding"
EVALUATED_SHARE = 0.2  # of the new tickets, which the evaluation sends to the cloud
_TRIAL_CALLS = 700
_TRIAL_RATES = {"two_point": 0.05, "sampled": 0.03}  # the hint writer's, by gradient estimator


def jobs(scale: str) -> list[Job]:
    """Return the trials, the case with written hints, and the one with selected hints."""
    return [*written_jobs(scale), selected_job(scale)]


def written_jobs(scale: str) -> list[Job]:
    """Return a trial of each gradient estimator, and the case with written hints."""
    check_choice("scale", scale, SCALES)
    trials = [trial_job(estimator, scale) for estimator in _TRIAL_RATES]
    return [*trials, case_job(scale)]


def selected_job(scale: str) -> Job:
    """Return the job that makes a dry run, tunes, and evaluates on new tickets, as a user would."""
    smoke = scale == "smoke"
    scale = "smoke" if smoke else "laptop"
    rows = tickets(45 if smoke else 600)
    options = Options(cloud=DEFAULT_CLOUD)
    if smoke:
        options = Options(cloud=tiny_model("cloud"), encoder=tiny_model(), budget=180)
    plan = make_plan(rows, "text", "topic", options)
    seen_texts = {row["text"] for row in rows}
    new_rows = [row for row in tickets(len(rows) // 2, seed=1) if row["text"] not in seen_texts]

    def compute() -> dict[str, Any]:
        with TemporaryDirectory() as out:
            report = carry_out(plan, Path(out), None, "auto").report
            server = Server.opened(Path(out))
            labelled = labelled_from_records(new_rows, ["text"], "topic")
            evaluation = Evaluation(server, labelled, EVALUATED_SHARE).run(None)
        return {"dry_run": estimate(plan), "report": _repeatable(report), "evaluation": evaluation}

    def inputs() -> dict[str, Any]:
        revisions = {"cloud": model_revision(plan.cloud), "encoder": model_revision(plan.encoder)}
        return revisions | {"device": resolve_device().type}

    settings = {
        "scale": scale,
        "rows": plan.splits.fingerprint,
        "task": digest(plan.task.stored()),
        "budget": plan.options.budget,
        "share": EVALUATED_SHARE,
    }
    version = versions.SELECTED
    return Job("tickets", f"selected-{scale}", version, settings, compute, _COMMAND, inputs)


def case_job(scale: str) -> Job:
    """Return the job that runs `leap tune` with written hints and records its report."""

    def compute() -> dict[str, Any]:
        with TemporaryDirectory() as out:
            return _repeatable(carry_out(_plan(scale), Path(out), None, "auto").report)

    return _job("case", scale, Recipe(**RECIPE), DEFAULT_BUDGET, compute)


def trial_job(estimator: str, scale: str) -> Job:
    """Return the job that tunes only the hint writer, with the given gradient estimator.

    Both estimators get the same budget of calls. No test row is read.
    """
    rate = _TRIAL_RATES[estimator]
    changes: dict[str, Any] = {"estimator": estimator, "hint_rate": rate, "steps": 8}
    if scale == "smoke":
        changes["rounds"] = 1
    recipe = Recipe(**RECIPE | changes)

    def compute() -> dict[str, Any]:
        plan = _plan(scale)
        device = resolve_device()
        budget = min(plan.options.budget, _TRIAL_CALLS)
        meter = Meter(connect(plan.cloud, None, device), Ledger(), budget)
        sandwich = replace(untuned(plan, meter, device), adapter=Adapter(plan.task))
        trainer = Trainer(sandwich, plan.splits, recipe, plan.options.seed)
        trainer.train(print_round)
        curve = [asdict(point) for point in trainer.curve]
        return {"rows": len(plan.splits.selection), "curve": curve}

    return _job(f"trial-{estimator}", scale, recipe, _TRIAL_CALLS, compute)


def scores_table(case: Record) -> pd.DataFrame:
    """Tabulate the test scores in the report of `case_job`."""
    lines = []
    for method, result in case.results["methods"].items():
        low, high = result["interval"]
        lines.append(
            {
                "method": "what tuning chose" if method == "sandwich" else method,
                "accuracy, %": f"{100 * result['score']:.1f} ({100 * low:.1f} to {100 * high:.1f})",
            }
        )
    return pd.DataFrame(lines)


def _repeatable(report: dict[str, Any]) -> dict[str, Any]:
    """Return the report as it would be with an empty ledger, when every call is sent."""
    return report | {"sent": report["calls"]}


def _plan(scale: str) -> Plan:
    if scale == "smoke":
        cloud = tiny_model("cloud")
        edge = tiny_model("edge")
        rows = tickets(45)
        options = Options(cloud=cloud, edge=edge, budget=120, hints="written")
    else:
        rows = tickets(600)
        options = Options(cloud=None, edge=None, budget=DEFAULT_BUDGET, hints="written")
    return make_plan(rows, "text", "topic", options)


def _job(
    name: str, scale: str, recipe: Recipe, budget: int, compute: Callable[[], dict[str, Any]]
) -> Job:
    scale = "smoke" if scale == "smoke" else "laptop"  # the paper has no such experiment
    plan = _plan(scale)
    settings = {
        "scale": scale,
        "rows": plan.splits.fingerprint,
        "task": digest(plan.task.stored()),
        "recipe": recipe_settings(recipe),
        "budget": budget,
    }

    def inputs() -> dict[str, Any]:
        revisions = {"cloud": model_revision(plan.cloud), "edge": model_revision(plan.edge)}
        return revisions | {"device": resolve_device().type}

    return Job("tickets", f"{name}-{scale}", versions.WRITTEN, settings, compute, _COMMAND, inputs)
