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

ROWS, TEST_ROWS, BUDGET = 240, 100, 900
_COSTS = {
    "seconds": "seconds, without the cloud's",
    "peak_megabytes": "peak memory, MB",
    "folder_megabytes": "folder, MB",
    "calls": "calls",
}


def measure(scale: str, device: torch.device, scratch: Path, repeats: int) -> dict[str, Any]:
    """Each kind tunes in a new process, so that the peak of its memory is its own."""
    results: dict[str, Any] = {}
    for hints in ("selected", "written"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results[hints] = pool.submit(_tuned, hints, scale, device, scratch).result()
    return results | {"edge_row": _edge_row(scale, device, scratch, repeats)}


def table(results: dict[str, Any]) -> pd.DataFrame:
    """The two forms of hint side by side, one measure a row."""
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
    count, tested, budget = (45, 6, 60) if scale == "smoke" else (ROWS, TEST_ROWS, BUDGET)
    models: dict[str, Any] = {"cloud": DEFAULT_CLOUD}
    if scale == "smoke":
        role = "encoder" if hints == "selected" else "edge"
        models = {"cloud": tiny_model("cloud"), role: tiny_model("edge")}
    rows, options = tickets(count + tested), Options(hints=hints, budget=budget, **models)
    return make_plan(rows[:count], "text", "topic", options, rows[count:])


def _tuned(hints: str, scale: str, device: torch.device, scratch: Path) -> dict[str, Any]:
    plan, out = _plan(hints, scale), scratch / hints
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


def _edge_row(scale: str, device: torch.device, scratch: Path, repeats: int) -> float:
    plan = _plan("selected", scale)
    texts = [row.fields["input1"] for row in plan.splits.test]
    tuned = load(scratch / "selected", device=str(device))
    embed = Embedder(model_folder(plan.encoder), device)
    works = {
        "edge": lambda: tuned.predict(texts, edge_only=True),
        "encoder": lambda: embed.encode(texts),
    }
    side_by_side(works, 1, device)
    return median_ratio(*side_by_side(works, repeats, device).values())
