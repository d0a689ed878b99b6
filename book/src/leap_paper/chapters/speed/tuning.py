"""What a whole run of `leap tune` costs on this side of the cloud, with either kind of hint."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from leap_app.defaults import DEFAULT_CLOUD
from leap_app.options import Options
from leap_app.serving.tuned import load
from leap_app.tuning.plan import Plan, make_plan
from leap_app.tuning.run import tune_and_save
from leap_core.cloud.ledger import Ledger
from leap_core.models.embeddings import Embedder
from leap_core.models.loading import model_folder
from leap_paper.chapters.speed.gauges import median_ratio, peak_resident_bytes, side_by_side
from leap_paper.datasets.tickets import tickets
from leap_paper.harness.smoke import tiny_model

ROWS = 240
TEST_ROWS = 100
BUDGET = 900  # calls
_COSTS = {
    "seconds": "seconds, without the cloud's",
    "peak_megabytes": "peak memory, MB",
    "folder_megabytes": "folder, MB",
    "calls": "calls",
}


def measure(scale: str, device: torch.device, scratch: Path, repeats: int) -> dict[str, Any]:
    """Tune with each form of hint, in a new process so that its peak memory is measured alone."""
    results: dict[str, Any] = {}
    for hints in ("selected", "written"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results[hints] = pool.submit(_measure_tuning, hints, scale, device, scratch).result()
    return results | {"edge_row": _edge_overhead(scale, device, scratch, repeats)}


def table(results: dict[str, Any]) -> pd.DataFrame:
    """Tabulate the two forms of hint side by side, one measure a row."""
    selected = results["selected"]
    written = results["written"]
    rows = []
    for key, name in _COSTS.items():
        ratio = selected[key] / written[key]
        rows.append([name, f"{selected[key]:,.0f}", f"{written[key]:,.0f}", f"{ratio:.2f}"])
    accuracies = [f"{100 * run['accuracy']:.0f}" for run in (selected, written)]
    rows.append(["test accuracy, %", *accuracies, "–"])
    rows.append(["time of a prediction / of the encoder", str(results["edge_row"]), "–", "–"])
    return pd.DataFrame(rows, columns=["measure", "selected", "written", "ratio"])


def _plan(hints: str, scale: str) -> Plan:
    models: dict[str, Any]
    if scale == "smoke":
        training_size = 45
        test_size = 6
        budget = 60
        role = "encoder" if hints == "selected" else "edge"
        models = {"cloud": tiny_model("cloud"), role: tiny_model("edge")}
    else:
        training_size = ROWS
        test_size = TEST_ROWS
        budget = BUDGET
        models = {"cloud": DEFAULT_CLOUD}
    rows = tickets(training_size + test_size)
    options = Options(hints=hints, budget=budget, **models)
    return make_plan(rows[:training_size], "text", "topic", options, rows[training_size:])


def _measure_tuning(hints: str, scale: str, device: torch.device, scratch: Path) -> dict[str, Any]:
    plan = _plan(hints, scale)
    out = scratch / hints
    out.mkdir()
    started = time.perf_counter()
    meter = tune_and_save(plan, out, Ledger(scratch / f"{hints}.sqlite"), device)
    seconds = time.perf_counter() - started - meter.stopwatch.seconds["cloud"]
    peak = peak_resident_bytes()
    files = [path for path in out.rglob("*") if path.is_file()]
    return {
        "seconds": round(seconds, 1),
        "peak_megabytes": round(peak / 1e6),
        "folder_megabytes": round(sum(path.stat().st_size for path in files) / 1e6, 2),
        "calls": meter.paid_calls,
        "accuracy": load(out).report["methods"]["sandwich"]["score"],
    }


def _edge_overhead(scale: str, device: torch.device, scratch: Path, repeats: int) -> float:
    """Return the time of an edge-only prediction, divided by that of the encoder alone."""
    plan = _plan("selected", scale)
    texts = [row.fields["input1"] for row in plan.splits.test]
    tuned = load(scratch / "selected", device=str(device))
    embed = Embedder(model_folder(plan.encoder), device)
    works = {
        "edge": lambda: tuned.predict(texts, edge_only=True),
        "encoder": lambda: embed.encode(texts),
    }
    side_by_side(works, 1, device)  # to warm up
    seconds = side_by_side(works, repeats, device)
    return median_ratio(seconds["edge"], seconds["encoder"])
