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
EVALUATED_SHARE = 0.2
_TRIAL_CALLS = 700


def jobs(scale: str) -> list[Job]:
    """The trials, the case with written hints, and the one with selected hints."""
    return [*written_jobs(scale), selected_job(scale)]


def written_jobs(scale: str) -> list[Job]:
    check_choice("scale", scale, SCALES)
    return [*(trial_job(each, scale) for each in ("two_point", "sampled")), case_job(scale)]


def selected_job(scale: str) -> Job:
    """A dry run, the tuning, and an evaluation on new tickets, as a user would make them."""
    smoke = scale == "smoke"
    rows, scale = tickets(45 if smoke else 600), "smoke" if smoke else "laptop"
    options = Options(cloud=DEFAULT_CLOUD)
    if smoke:
        options = Options(cloud=tiny_model("cloud"), encoder=tiny_model(), budget=180)
    plan = make_plan(rows, "text", "topic", options)
    seen = {row["text"] for row in rows}
    new = [row for row in tickets(len(rows) // 2, seed=1) if row["text"] not in seen]

    def compute() -> dict[str, Any]:
        with TemporaryDirectory() as out:
            report = carry_out(plan, Path(out), None, "auto").report
            server = Server.opened(Path(out))
            labelled = labelled_from_records(new, ["text"], "topic")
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
    def compute() -> dict[str, Any]:
        with TemporaryDirectory() as out:
            return _repeatable(carry_out(_plan(scale), Path(out), None, "auto").report)

    return _job("case", scale, Recipe(**RECIPE), DEFAULT_BUDGET, compute)


def trial_job(estimator: str, scale: str) -> Job:
    """The hint writer alone, for as many calls with either estimator. No test row is read."""
    rate = {"two_point": 0.05, "sampled": 0.03}[estimator]
    changes: dict[str, Any] = {"estimator": estimator, "hint_rate": rate, "steps": 8}
    changes |= {"rounds": 1} if scale == "smoke" else {}
    recipe = Recipe(**RECIPE | changes)

    def compute() -> dict[str, Any]:
        plan, device = _plan(scale), resolve_device()
        meter = Meter(
            connect(plan.cloud, None, device), Ledger(), min(plan.options.budget, _TRIAL_CALLS)
        )
        sandwich = replace(untuned(plan, meter, device), adapter=Adapter(plan.task))
        (trainer := Trainer(sandwich, plan.splits, recipe, plan.options.seed)).train(print_round)
        return {"rows": len(plan.splits.selection), "curve": [asdict(p) for p in trainer.curve]}

    return _job(f"trial-{estimator}", scale, recipe, _TRIAL_CALLS, compute)


def scores_table(case: Record) -> pd.DataFrame:
    """The test scores in the report of `case_job`."""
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
    """The report as it is with an empty ledger, when every call is sent."""
    return report | {"sent": report["calls"]}


def _plan(scale: str) -> Plan:
    smoke = scale == "smoke"
    cloud, edge = (tiny_model("cloud"), tiny_model("edge")) if smoke else (None, None)
    rows, budget = (tickets(45), 120) if smoke else (tickets(600), DEFAULT_BUDGET)
    options = Options(cloud=cloud, edge=edge, budget=budget, hints="written")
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
