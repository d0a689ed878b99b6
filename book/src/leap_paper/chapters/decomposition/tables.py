"""The decomposition chapter's tables and figure."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath
from statistics import fmean

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from leap_paper.records.record import Record
from leap_paper.report import verdicts
from leap_paper.report.across_sets import Gaps, table_of
from leap_paper.report.figures import dots_with_intervals
from leap_paper.report.scores import Difference, Result, Results, by_dataset, by_method, grouped

_MEASURES = {"step F1": "", "cosine": "_cosine"}  # with the suffix of their keys in a record
_TITLES = {"gsm8k": "GSM8K", "proscript": "proScript", "orca_math": "Orca-Math"}
_NO_MODEL = "none"  # the edge model of `copy`
_BASELINES = {
    "untuned": "untuned",
    "distillation": "distillation",
    "copy": "copy",
    "shuffled_hints": "other rows' hints",
}


def before_and_after_table(records: Sequence[Record]) -> pd.DataFrame:
    """The paper's Table 1, with distillation beside it. A cell has both measures."""
    f1_results = _measured(records)
    cosine_results = _measured(records, _MEASURES["cosine"])
    headers = {
        "untuned": "before",
        "sandwich": "after Sandwiched Tuning",
        "distillation": "after distillation",
    }
    columns: dict[str, dict[str, str]] = defaultdict(dict)
    for method, header in headers.items():
        for name, results in f1_results.items():
            if method in results:
                cosine = cosine_results[name][method]
                columns[header][name] = f"{results[method].score:.1f} / {cosine.score:.1f}"
    return table_of(columns, "edge model")


def step_gains(records: Sequence[Record], baseline: str, measure: str = "step F1") -> Gaps:
    """The sandwich minus a method of the same model, `copy`, or itself with `shuffled_hints`."""
    suffix = _MEASURES[measure]
    gains = {}
    for name, results in _measured(records, suffix).items():
        if sandwich := results.get("sandwich"):
            results["shuffled_hints"] = sandwich.under(f"shuffled_hints{suffix}")
            if baseline in results:
                gains[name] = sandwich.minus(results[baseline])
    return gains


def pooled(gains: Gaps) -> Difference:
    """Pool over edge models and data sets. The models of one set share its test rows."""
    by_data_set = defaultdict(list)
    for name, gain in gains.items():
        by_data_set[name.rpartition(" on ")[2]].append(gain)
    return verdicts.pooled(by_data_set.values())


def gains_table(records: Sequence[Record], *baselines: str) -> pd.DataFrame:
    """The sandwich's step F1 minus that of each baseline, and their pooled effects."""
    columns = {}
    for baseline in baselines:
        if gains := dict(step_gains(records, baseline)):
            if len(gains) > 1:
                gains["pooled"] = pooled(gains)
            columns[f"minus {_BASELINES[baseline]}"] = {n: gain.marked for n, gain in gains.items()}
    return table_of(columns, "edge model")


def first_round_table(records: Sequence[Record]) -> pd.DataFrame:
    """For each seed of the sandwich: how far round 1 moved y from φ, and what followed."""
    lines = []
    for name, results in _measured(records).items():
        if "sandwich" in results:
            runs = [record.results for record in results["sandwich"].records]
            first_rounds = [run["curve"][1] for run in runs]
            distances = [f"{point['distance']:.2f}" for point in first_rounds]
            validation = [f"{100 * point['selection']:.0f}" for point in first_rounds]
            test = [f"{100 * run['metrics']['step_f1']:.0f}" for run in runs]
            lines.append(
                {
                    "edge model": name,
                    "‖y − φ‖ after round 1": ", ".join(distances),
                    "validation F1 after round 1": ", ".join(validation),
                    "final test step F1": ", ".join(test),
                }
            )
    return pd.DataFrame(lines)


def step_size_losses(records: Sequence[Record], arm: str) -> np.ndarray:
    """From the records of `step_size`: an arm's loss, with shape (seeds, validation rows)."""
    return np.array([record.results["losses"][arm] for record in records])


def step_size_table(records: Sequence[Record]) -> pd.DataFrame:
    """From the records of `step_size`: each arm's validation loss, seed by seed."""
    rate = records[0].settings["recipe"]["y_rate"]
    arms = {"lower_solve": "the lower solve alone (y = φ)"}
    for arm, factor in records[0].settings["rate_factors"].items():
        arms[arm] = f"then the steps in y, at rate {factor * rate:.0e}"
    arms["distillation"] = "distillation instead"
    lines = []
    for arm, title in arms.items():
        losses = step_size_losses(records, arm).mean(axis=1)
        distances = [record.results["distances"].get(arm) for record in records]
        lines.append(
            {
                "round 1": title,
                "validation loss": ", ".join(f"{loss:.2f}" for loss in losses),
                "mean": f"{losses.mean():.2f}",
                "‖y − φ‖": "–" if None in distances else ", ".join(f"{d:.2f}" for d in distances),
            }
        )
    return pd.DataFrame(lines)


def cloud_table(records: Sequence[Record]) -> pd.DataFrame:
    lines = []
    for name, set_records in by_dataset(records).items():
        record = set_records[0]
        steps = record.results["steps"]
        lines.append(
            {
                "set": _TITLES.get(name, name),
                "the cloud's steps": f"{steps['cloud']:.1f}",
                "gold steps": f"{steps['gold']:.1f}" if "gold" in steps else "–",
                "step F1 between them, %": Result([record]).percent("cloud_gold_f1"),
            }
        )
    return pd.DataFrame(lines)


def scores_table(records: Sequence[Record]) -> pd.DataFrame:
    lines = []
    for (title, edge), results in _by_model(records).items():
        model = "" if edge == _NO_MODEL else f", {edge}"
        for method, result in results.items():
            step_count = fmean(record.results["steps"]["edge"] for record in result.records)
            lines.append(
                {
                    "run": f"{title}{model}: {method}",
                    "step F1, %": result.under("own").with_interval(),
                    "against another row": f"{result.under('another_row').score:.1f}",
                    "steps": f"{step_count:.1f}",
                    "CPU seconds": result.local_seconds,
                }
            )
    return pd.DataFrame(lines)


def examples_table(records: Sequence[Record]) -> pd.DataFrame:
    """Invented questions, as the first edge model splits them before and after."""
    hinted = [r for r in records if r.settings["method"] in ("untuned", "sandwich")]
    keys = ("dataset", "edge", "seed")
    return pd.DataFrame(
        {
            "question": example["question"],
            "method": record.settings["method"],
            "hint": example["hint"],
            "steps": " / ".join(example["steps"]) or "–",
        }
        for record in hinted
        if all(record.settings[key] == hinted[0].settings[key] for key in keys)
        for example in record.results["examples"]
    )


def before_and_after(records: Sequence[Record]) -> None:
    """Plot both measures of every method, with a line for each edge model and set."""
    names = list(_measured(records))
    methods = ("sandwich", "distillation", "untuned", "copy")
    figure, axes = plt.subplots(1, 2, sharey=True, figsize=(7.5, 1.5 + 0.45 * len(names)))
    for axis, (measure, suffix) in zip(axes, _MEASURES.items(), strict=True):
        lines = _measured(records, suffix).values()
        dots_with_intervals(axis, {m: [results.get(m) for results in lines] for m in methods})
        axis.set(xlabel=f"{measure[0].upper()}{measure[1:]} against the cloud, %", xlim=(0, 100))
    axes[0].set_yticks(range(len(names)), names)
    axes[0].invert_yaxis()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    plt.show()


def _by_model(records: Sequence[Record]) -> dict[tuple[str, str], Results]:
    """Group the results by the set's title and the edge model."""
    return {
        (_TITLES.get(name, name), PurePath(edge).name): by_method(runs)
        for name, set_records in by_dataset(records).items()
        for edge, runs in grouped(set_records, lambda r: r.settings["edge"] or _NO_MODEL).items()
    }


def _measured(records: Sequence[Record], suffix: str = "") -> dict[str, Results]:
    """The methods' results by one measure, for each "MODEL on SET". Each includes `copy`."""
    groups = _by_model(records)
    return {
        f"{edge} on {title}": {
            method: result.under(f"own{suffix}")
            for method, result in (results | groups.get((title, _NO_MODEL), {})).items()
        }
        for (title, edge), results in groups.items()
        if edge != _NO_MODEL
    }
