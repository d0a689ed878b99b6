"""The decomposition chapter's tables and figure."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from statistics import fmean

import matplotlib.pyplot as plt
import pandas as pd

from leap_paper.records.record import Record
from leap_paper.report.figures import dots_with_intervals
from leap_paper.report.scores import Difference, Result, by_dataset, by_method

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
                f"{name}, %": replace(result, control=f"own{suffix}").with_interval()
                for name, suffix in _MEASURES.items()
            },
            "step F1 against another row, %": f"{replace(result, control='another_row').score:.1f}",
            "steps": f"{fmean(r.results['steps']['edge'] for r in result.records):.1f}",
            "paid calls": result.paid_calls,
            "local seconds": result.local_seconds,
            "seeds": len(result.records),
        }
        for (title, edge), own in _by_model(records).items()
        for method, result in own.items()
    )


def gains(records: Sequence[Record], rival: str) -> dict[tuple[str, str], dict[str, Difference]]:
    """The sandwich less a method of the same model, `copy`, or itself with `shuffled_hints`.

    By the set's title and the edge model, and then by measure.
    """
    groups, found = _by_model(records), defaultdict[tuple[str, str], dict[str, Difference]](dict)
    for (title, edge), own in groups.items():
        others = own | groups.get((title, "none"), {})
        if "sandwich" in own and (rival in others or rival == "shuffled_hints"):
            ours = own["sandwich"]
            for name, suffix in _MEASURES.items():
                theirs = replace(
                    others.get(rival, ours), control=("own" if rival in others else rival) + suffix
                )
                found[title, edge][name] = replace(ours, control=f"own{suffix}").minus(theirs)
    return found


def step_gains(records: Sequence[Record], rival: str) -> dict[str, Difference]:
    found = gains(records, rival)
    return {f"{edge} on {title}": found[title, edge]["step F1"] for title, edge in found}


def gains_table(records: Sequence[Record], rival: str) -> pd.DataFrame:
    return pd.DataFrame(
        {"edge model": f"{edge} on {title}"} | {name: gap.marked for name, gap in both.items()}
        for (title, edge), both in gains(records, rival).items()
    )


def before_and_after_table(records: Sequence[Record]) -> pd.DataFrame:
    """The paper's Table 1, with distillation beside it."""
    stages = {"untuned": "before", "sandwich": "after", "distillation": "distillation"}
    lines = (
        {"edge model": f"{edge} on {title}"}
        | {
            f"{name}, {stage}": f"{replace(own[method], control=f'own{suffix}').score:.1f}"
            for name, suffix in _MEASURES.items()
            for method, stage in stages.items()
            if method in own
        }
        for (title, edge), own in _by_model(records).items()
        if edge != "none"
    )
    return pd.DataFrame(lines).fillna("–")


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
    groups = _by_model(records)
    models = [key for key in groups if key[1] != "none"]
    figure, axes = plt.subplots(1, 2, sharey=True, figsize=(7.5, 1.5 + 0.45 * len(models)))
    for axis, (name, suffix) in zip(axes, _MEASURES.items(), strict=True):
        for number, method in enumerate(("sandwich", "distillation", "untuned", "copy")):
            found = [(groups[key] | groups.get((key[0], "none"), {})).get(method) for key in models]
            shown = {
                line + 0.18 * (number - 1.5): replace(result, control=f"own{suffix}")
                for line, result in enumerate(found)
                if result
            }
            dots_with_intervals(axis, shown, number, method)
        axis.set(xlabel=f"{name[0].upper()}{name[1:]} against the cloud, %", xlim=(0, 100))
    axes[0].set_yticks(range(len(models)), [", ".join(key) for key in models])
    axes[0].invert_yaxis()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    plt.show()


def _by_model(records: Sequence[Record]) -> dict[tuple[str, str], dict[str, Result]]:
    grouped = defaultdict(list)
    for name, own in by_dataset(records).items():
        for record in own:
            edge = PurePath(record.settings["edge"] or "none").name
            grouped[_TITLES.get(name, name), edge].append(record)
    return {key: by_method(own) for key, own in grouped.items()}
