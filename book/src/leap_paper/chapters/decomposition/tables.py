"""The decomposition chapter's tables and figure."""

from collections.abc import Sequence
from pathlib import PurePath
from statistics import fmean

import matplotlib.pyplot as plt
import pandas as pd

from leap_paper.records.record import Record
from leap_paper.report.across_sets import Gaps, marked, table_of
from leap_paper.report.figures import dots_with_intervals
from leap_paper.report.scores import Result, Results, by_dataset, by_method, grouped

_MEASURES = {"step F1": "", "cosine": "_cosine"}
_TITLES = {"gsm8k": "GSM8K", "proscript": "proScript", "orca_math": "Orca-Math"}


def cloud_table(records: Sequence[Record]) -> pd.DataFrame:
    def line(name: str, record: Record) -> dict[str, object]:
        steps = record.results["steps"]
        return {
            "set": _TITLES.get(name, name),
            "the cloud's steps": f"{steps['cloud']:.1f}",
            "gold steps": f"{steps['gold']:.1f}" if "gold" in steps else "–",
            "its step F1 against the gold, %": Result([record]).percent("cloud_gold_f1"),
            "test rows": len(record.results["test_scores"]),
        }

    return pd.DataFrame(line(name, own[0]) for name, own in by_dataset(records).items())


def scores_table(records: Sequence[Record]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "run": f"{method}{'' if edge == 'none' else f' of {edge}'} on {title}",
            **{
                f"{name}, %": result.under(f"own{suffix}").with_interval()
                for name, suffix in _MEASURES.items()
            },
            "step F1 against another row, %": f"{result.under('another_row').score:.1f}",
            "steps": f"{fmean(r.results['steps']['edge'] for r in result.records):.1f}",
            "paid calls": result.paid_calls,
            "local seconds": result.local_seconds,
            "seeds": len(result.records),
        }
        for (title, edge), own in _by_model(records).items()
        for method, result in own.items()
    )


def step_gains(records: Sequence[Record], rival: str, measure: str = "step F1") -> Gaps:
    """The sandwich less a method of the same model, `copy`, or itself with `shuffled_hints`."""
    suffix, found = _MEASURES[measure], {}
    for (title, edge), own in _measured(records, suffix).items():
        if sandwich := own.get("sandwich"):
            own["shuffled_hints"] = sandwich.under(f"shuffled_hints{suffix}")
            if rival in own:
                found[f"{edge} on {title}"] = sandwich.minus(own[rival])
    return found


def gains_table(records: Sequence[Record], rival: str) -> pd.DataFrame:
    return table_of({m: marked(step_gains(records, rival, m)) for m in _MEASURES}, "edge model")


def before_and_after_table(records: Sequence[Record]) -> pd.DataFrame:
    """The paper's Table 1, with distillation beside it."""
    stages = {"untuned": "before", "sandwich": "Sandwiched Tuning", "distillation": "distillation"}
    columns = {
        f"{name}, {stage}": {
            f"{edge} on {title}": f"{own[method].score:.1f}"
            for (title, edge), own in _measured(records, suffix).items()
            if method in own
        }
        for name, suffix in _MEASURES.items()
        for method, stage in stages.items()
    }
    return table_of(columns, "edge model")


def examples_table(records: Sequence[Record]) -> pd.DataFrame:
    """Invented questions, as the first edge model splits them before and after."""
    shown = [r for r in records if r.settings["method"] in ("untuned", "sandwich")]
    return pd.DataFrame(
        {
            "question": example["question"],
            "method": record.settings["method"],
            "hint": example["hint"],
            "steps": " / ".join(example["steps"]) or "–",
        }
        for record in shown
        if all(
            record.settings[key] == shown[0].settings[key] for key in ("dataset", "edge", "seed")
        )
        for example in record.results["examples"]
    )


def before_and_after(records: Sequence[Record]) -> None:
    models, methods = _measured(records), ("sandwich", "distillation", "untuned", "copy")
    figure, axes = plt.subplots(1, 2, sharey=True, figsize=(7.5, 1.5 + 0.45 * len(models)))
    for axis, (name, suffix) in zip(axes, _MEASURES.items(), strict=True):
        lines = _measured(records, suffix).values()
        dots_with_intervals(axis, {m: [own.get(m) for own in lines] for m in methods})
        axis.set(xlabel=f"{name[0].upper()}{name[1:]} against the cloud, %", xlim=(0, 100))
    axes[0].set_yticks(range(len(models)), [", ".join(key) for key in models])
    axes[0].invert_yaxis()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    plt.show()


def _by_model(records: Sequence[Record]) -> dict[tuple[str, str], Results]:
    """By the set's title and the edge model."""
    return {
        (_TITLES.get(name, name), PurePath(edge).name): by_method(runs)
        for name, own in by_dataset(records).items()
        for edge, runs in grouped(own, lambda record: record.settings["edge"] or "none").items()
    }


def _measured(records: Sequence[Record], suffix: str = "") -> dict[tuple[str, str], Results]:
    """Each model's methods by one measure, with `copy`, which needs no model."""
    groups = _by_model(records)
    return {
        (title, edge): {
            method: result.under(f"own{suffix}")
            for method, result in (own | groups.get((title, "none"), {})).items()
        }
        for (title, edge), own in groups.items()
        if edge != "none"
    }
