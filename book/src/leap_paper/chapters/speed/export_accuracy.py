"""What `leap export` costs in accuracy, on the new rows of the benchmark's sets."""

import importlib.util
import json
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any

import pandas as pd

import leap_core
from leap_app import export
from leap_app.defaults import DEFAULT_BUDGET
from leap_core.errors import Unavailable
from leap_core.models.loading import model_revision
from leap_core.storage import digest
from leap_paper.chapters.benchmark import experiment, runs
from leap_paper.chapters.benchmark.experiment import Case
from leap_paper.chapters.benchmark.results import mean_with_interval
from leap_paper.datasets.benchmark_sets import SETS
from leap_paper.harness.setup import Setup
from leap_paper.records.job import Job, combined_version
from leap_paper.records.record import Record

_SEED = 0


def jobs(scale: str = "laptop") -> list[Job]:
    """One job for each English set, with the benchmark's draw and encoder."""
    setup = Setup(scale=scale, device="cpu")
    english_sets = [name for name, source in SETS.items() if source.is_english]
    names = ["finance"] if scale == "smoke" else english_sets
    return [
        _job(Case(setup, "main", name, _SEED, experiment.usual_encoder(name))) for name in names
    ]


def measure(case: Case) -> dict[str, Any]:
    """Tune and export with default options, and answer the new rows with both."""
    from leap_app.export.agreement import ExportedModel  # it needs the optional extra

    draw = case.draw()
    texts = runs.texts_of(draw.new)
    with (
        case.cached_encoder(draw),
        runs.tuned_folder(draw, case.model, case.seed, DEFAULT_BUDGET) as (folder, _),
    ):
        folder_answers = leap_core.load(folder, device="cpu").predict(texts, edge_only=True)
        out = folder.parent / "exported"
        # One row is enough for the command's own comparison, since all are compared below.
        report = leap_core.export(folder, out, rows=texts[:1])
        files = {path.name: path.read_bytes() for path in out.iterdir()}
    model = ExportedModel(files)
    labels = json.loads(files["labels.json"])
    export_answers = [labels[model(text)[0]] for text in texts]
    return {
        "rows": len(texts),
        "folder_accuracy": runs.accuracy(folder_answers, draw.new),
        "export_accuracy": runs.accuracy(export_answers, draw.new),
        "same_answer": fmean(a == b for a, b in zip(folder_answers, export_answers, strict=True)),
        "bytes": report["bytes"],
    }


def table(records: Sequence[Record]) -> pd.DataFrame:
    """A line for each set, and one for their mean."""
    scores = _percentages(records)
    scores.loc["mean"] = scores.mean()
    return scores.map("{:.1f}".format).rename_axis("set").reset_index()


def finding(records: Sequence[Record]) -> str:
    scores = _percentages(records)
    differences = scores["export"] - scores["folder"]
    return (
        f"**Over {len(scores)} sets, the export's accuracy minus the folder's is "
        f"{mean_with_interval(differences)} points.** On a single set it is from "
        f"{differences.min():+.1f} to {differences.max():+.1f}, and the two give the same answer "
        f"on at least {scores['same answer'].min():.1f}% of the rows."
    )


def require_extra() -> None:
    if not importlib.util.find_spec("onnxruntime"):
        raise Unavailable('Exporting is optional: pip install ".[export]"')


def _percentages(records: Sequence[Record]) -> pd.DataFrame:
    keys = {"folder": "folder_accuracy", "export": "export_accuracy", "same answer": "same_answer"}
    lines = [{name: 100 * record.results[key] for name, key in keys.items()} for record in records]
    return pd.DataFrame(lines, index=[record.settings["dataset"] for record in records])


def _job(case: Case) -> Job:
    def inputs() -> dict[str, Any]:
        require_extra()
        return {"rows": digest(vars(case.draw())), "encoder": model_revision(case.model)}

    settings = {
        "dataset": case.dataset,
        "seed": case.seed,
        "encoder": case.encoder,
        "scale": "smoke" if case.setup.scale == "smoke" else "laptop",
    }
    return Job(
        "export",
        f"{case.dataset}-seed{case.seed}",
        combined_version(experiment.VERSION, export.METHOD_VERSION),
        settings,
        partial(measure, case),
        "leap reproduce speed",
        inputs,
    )
