"""The paper's three settings on Float-Arithmetic: timed one question at a time (Table 3)."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.sandwich import Sandwich
from leap_core.task import Row
from leap_core.written.fit import without_its_cloud
from leap_core.written.hints import HintWriter
from leap_paper.chapters.routing.experiment import DELAY_MS
from leap_paper.harness.measures import by_row, metrics
from leap_paper.harness.run import Run
from leap_paper.records.job import Calls, Job
from leap_paper.records.record import Record
from leap_paper.records.spending import counted
from leap_paper.report.scores import Result

EXPERIMENT = "standalone"
CLOUD, SANDWICH, EDGE = "Cloud-Only", "Sandwiched Tuning", "Sandwiched Tuning-Edge"
TIMED = 40


def jobs(runs: Sequence[Run]) -> list[Job]:
    """One job, if `runs` hold both the sandwich and Cloud-Only on Float-Arithmetic."""
    own = [run for run in runs if run.data.name == "float_arithmetic"]
    if not {"sandwich", "manual"} <= {run.method.name for run in own}:
        return []
    run = next(run for run in own if run.method.name == "sandwich")
    tuned, test = run.job(), run.sizes[2]
    job = replace(
        tuned,
        experiment=EXPERIMENT,
        name=tuned.name.replace("-sandwich-", f"-{EXPERIMENT}-", 1),
        settings=tuned.settings | {"method": EXPERIMENT, "timed": TIMED},
        compute=partial(_compute, run),
        command=tuned.command.replace("-p methods sandwich", "-p methods manual,sandwich"),
        calls=Calls(run.most_calls, 2 * (test + min(test, TIMED + 1))),
    )
    return [job]


def result(record: Record, setting: str) -> Result:
    return Result([record], None if setting == SANDWICH else setting)


def milliseconds(record: Record, setting: str) -> np.ndarray:
    """Of each timed question. An endpoint's times hold its network already."""
    has_delay = setting != EDGE and not record.settings["base_url"]
    return 1000 * np.array(record.results["seconds"][setting]) + DELAY_MS * has_delay


def table(records: Sequence[Record]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "setting": setting,
            "accuracy, %": result(record, setting).with_interval(),
            "ms a question": f"{fmean(milliseconds(record, setting)):.0f}",
        }
        for record in records
        for setting in (CLOUD, SANDWICH, EDGE)
    )


def _compute(run: Run) -> dict[str, Any]:
    print(f"{run.job().name}, and then without its cloud", flush=True)
    tuned, test = run.tune().sandwich, run.splits.test
    meter = tuned.meter
    assert meter and isinstance(tuned.hinter, HintWriter)
    paid = meter.paid_calls
    traces = {name: model.run(test) for name, model in _settings(tuned, meter).items()}
    print("Timing single questions.", flush=True)
    with TemporaryDirectory() as folder:
        uncached = counted(Meter(meter.cloud, Ledger(Path(folder) / "ledger.sqlite")))
        tuned.hinter.model.forget()
        seconds = _seconds(_settings(tuned, uncached), test[: TIMED + 1])
    return by_row(run.task, test, traces[SANDWICH]) | {
        "metrics": metrics(run.task, test, traces[SANDWICH]),
        "controls": {name: by_row(run.task, test, traces[name]) for name in (CLOUD, EDGE)},
        "paid_calls": paid,
        "test_hashes": [row.hash for row in test],
        "seconds": seconds,
    }


def _settings(tuned: Sandwich, meter: Meter) -> dict[str, Sandwich]:
    cloud, whole = Sandwich.plain(tuned.task, meter), replace(tuned, meter=meter)
    return {CLOUD: cloud, SANDWICH: whole, EDGE: without_its_cloud(tuned)}


def _seconds(settings: dict[str, Sandwich], rows: Sequence[Row]) -> dict[str, list[float]]:
    """The settings take turns, so that they share any drift. The first row only warms them up."""
    found: dict[str, list[float]] = {name: [] for name in settings}
    for row in rows:
        for name, model in settings.items():
            started = time.perf_counter()
            model.run([row])
            found[name].append(round(time.perf_counter() - started, 4))
    return {name: own[1:] for name, own in found.items()}
