"""The quick start over ten seeds."""

from dataclasses import replace
from functools import partial
from typing import Any

from leap_app.defaults import DEFAULT_ENCODER
from leap_app.endpoint.connect import connect
from leap_app.tuning.fit_selected import train
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.models.loading import model_revision
from leap_core.selected.fit import METHOD_VERSION
from leap_paper.chapters.selected.case import BUDGET, Case
from leap_paper.datasets.feedback import DATASET
from leap_paper.harness.setup import Setup
from leap_paper.records.job import Job
from leap_paper.records.spending import counted

SEEDS = range(10, 20)  # the search was developed on seeds 0 to 9
PRECISIONS = ("int8",)


def jobs(setup: Setup) -> list[Job]:
    setup = Setup("smoke" if setup.scale == "smoke" else "laptop", device="cpu")
    setup = replace(setup, usual_cloud=DATASET.cloud)
    seeds = SEEDS[:1] if setup.scale == "smoke" else SEEDS

    def inputs() -> dict[str, Any]:
        models = {
            "cloud": setup.model(DATASET.cloud, "cloud"),
            "encoder": setup.model(DEFAULT_ENCODER),
        }
        rows = Case(setup, DATASET, None, seeds[0]).plan.splits.fingerprint
        return {"rows": rows} | {role: model_revision(name) for role, name in models.items()}

    return [
        Job(
            "strong",
            f"steady-{precision}",
            METHOD_VERSION,
            {
                "scale": setup.scale,
                "measure": "steady",
                "precision": precision,
                "draws": len(seeds),
            },
            partial(_measured, setup, precision, seeds),
            "leap reproduce strong",
            inputs,
        )
        for precision in PRECISIONS[: len(seeds)]
    ]


def _measured(setup: Setup, precision: str, seeds: range) -> dict[str, Any]:
    draws = []
    cloud = connect(setup.model(DATASET.cloud, "cloud"), None, setup.place, precision=precision)
    for case in (Case(setup, DATASET, None, seed) for seed in seeds):
        meter = counted(Meter(cloud, Ledger()))
        with meter.within(BUDGET):
            trained = train(case.plan, meter, setup.place)
        calls, traces = (
            meter.paid_calls,
            trained.policy.sandwich(trained.edge, meter).run(case.plan.splits.test),
        )
        answers = {"score": [t.answer for t in traces], "edge": [t.opinion.answer for t in traces]}
        scores = {name: case.scored(own)["metrics"]["accuracy"] for name, own in answers.items()}
        draws.append(scores | {"seed": case.seed, "tuning_calls": calls, "x": trained.policy.x})
    return {"draws": draws}
