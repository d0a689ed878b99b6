"""Serving the edge from its folder and from its export: one row, a cold start, and the disk."""

import runpy
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import torch
from packaging.requirements import Requirement

import leap_core
from leap_app import export
from leap_core.models.loading import model_folder
from leap_paper.chapters.benchmark.experiment import SMALL_ENCODER
from leap_paper.chapters.speed.export_accuracy import require_extra
from leap_paper.datasets.tickets import tickets
from leap_paper.harness.setup import Setup
from leap_paper.records import versions
from leap_paper.records.job import Job, combined_version

_COLD_STARTS = 3  # of each program
_EXAMPLES = 120
_TIMED_ROWS = 200  # they are also the pool, so that tuning needs no call
# Programs that define `answer(text)`, given the path of what they serve. Each uses one thread.
_PROGRAMS = {
    "folder": """
import leap_core, torch
torch.set_num_threads(1)
tuned = leap_core.load(path, device="cpu")
def answer(text):
    return tuned.predict([text], edge_only=True)[0]
""",
    "export": """
import json, os, pathlib
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime, tokenizers
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
labels = json.loads(pathlib.Path(path, "labels.json").read_text())
tokenizer = tokenizers.Tokenizer.from_file(f"{path}/tokenizer.json")
model = onnxruntime.InferenceSession(f"{path}/model.onnx", options)
def answer(text):
    inputs = {"input_ids": tokenizer.encode(text).ids, "lowercase_text": [text.lower()]}
    return labels[model.run(None, inputs)[0]]
""",
}
_PACKAGES = {"folder": ["leap-core"], "export": ["onnxruntime", "tokenizers"]}
_ROWS_PER_TURN = 20  # after a change of program, the first row finds the processor's cache cold


def job(scale: str = "laptop") -> Job:
    scale = "smoke" if scale == "smoke" else "laptop"
    repeats = 1 if scale == "smoke" else _COLD_STARTS

    def compute() -> dict[str, Any]:
        with TemporaryDirectory() as scratch:
            return measure(scale, Path(scratch), repeats)

    def inputs() -> dict[str, Any]:
        require_extra()
        return {}

    settings = {"scale": scale, "measure": "serving", "repeats": repeats}
    version = combined_version(versions.SELECTED, export.METHOD_VERSION)
    command = "leap reproduce speed"
    return Job("export", f"serving-{scale}", version, settings, compute, command, inputs)


def measure(scale: str, scratch: Path, repeats: int) -> dict[str, Any]:
    """Tune and export a classifier of generated tickets, and serve both in turns, on the CPU."""
    encoder = Setup(scale=scale).model(SMALL_ENCODER)
    rows = tickets(_EXAMPLES + _TIMED_ROWS)
    texts = [row["text"] for row in rows[_EXAMPLES:]]
    paths = {name: scratch / name for name in _PROGRAMS}
    options: dict[str, Any] = {"encoder": encoder, "budget": 0, "device": "cpu"}
    leap_core.tune(rows[:_EXAMPLES], "text", "topic", paths["folder"], unlabelled=texts, **options)
    leap_core.export(paths["folder"], paths["export"], rows=texts[:1])

    programs = {name: scratch / f"serve_{name}.py" for name in _PROGRAMS}
    for name, code in _PROGRAMS.items():
        source = f"path = {str(paths[name])!r}{code}answer({texts[0]!r})"
        programs[name].write_text(source, encoding="utf-8")
    row_seconds = _row_seconds(programs, texts)
    start_seconds: dict[str, list[float]] = {name: [] for name in programs}
    for _ in range(repeats):
        for name, program in programs.items():
            command = [sys.executable, str(program)]
            start_seconds[name].append(_seconds(partial(subprocess.run, command, check=True)))

    model_bytes = {name: _folder_bytes(path) for name, path in paths.items()}
    model_bytes["folder"] += _folder_bytes(model_folder(encoder))
    return {
        name: {
            "row_seconds": row_seconds[name],
            "start_seconds": median(start_seconds[name]),
            "package_bytes": installed_bytes(_PACKAGES[name]),
            "model_bytes": model_bytes[name],
        }
        for name in programs
    }


def installed_bytes(packages: Sequence[str]) -> int:
    """The size of these packages' files and of all that they require, without compiled modules."""
    sizes: dict[str, int] = {}
    pending = [Requirement(name) for name in packages]
    while pending:
        requirement = pending.pop()
        package = distribution(requirement.name)
        if package.name in sizes and not requirement.extras:
            continue
        sizes[package.name] = sum(file.size or 0 for file in package.files or [])
        for needed in map(Requirement, package.requires or []):
            extras = requirement.extras or {""}
            if not needed.marker or any(needed.marker.evaluate({"extra": name}) for name in extras):
                pending.append(needed)
    return sum(sizes.values())


def table(results: Mapping[str, Any]) -> pd.DataFrame:
    figures = {
        "one row, ms": lambda served: 1000 * served["row_seconds"],
        "from start to first answer, s": lambda served: served["start_seconds"],
        "installed with the model, MB": lambda served: (
            (served["package_bytes"] + served["model_bytes"]) / 1e6
        ),
    }
    lines = []
    for name, figure in figures.items():
        folder = figure(results["folder"])
        exported = figure(results["export"])
        decimals = 0 if "MB" in name else 2
        lines.append(
            {
                "measure": name,
                "folder": f"{folder:,.{decimals}f}",
                "export": f"{exported:,.{decimals}f}",
                "ratio": f"{folder / exported:.1f}",
            }
        )
    return pd.DataFrame(lines)


def _row_seconds(programs: Mapping[str, Path], texts: Sequence[str]) -> dict[str, float]:
    """Each program's median time for one row. They take turns in this process."""
    threads = torch.get_num_threads()
    answerers = {name: runpy.run_path(str(program))["answer"] for name, program in programs.items()}
    seconds: dict[str, list[float]] = {name: [] for name in programs}
    for start in range(0, len(texts), _ROWS_PER_TURN):
        for name, answer in answerers.items():
            for text in texts[start : start + _ROWS_PER_TURN]:
                seconds[name].append(_seconds(partial(answer, text)))
    torch.set_num_threads(threads)
    return {name: median(times) for name, times in seconds.items()}


def _seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def _folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
