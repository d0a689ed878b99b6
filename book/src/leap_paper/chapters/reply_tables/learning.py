"""Does the two-point estimator learn through a real black box? The study on the SQuAD table."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from leap_core.errors import check_choice
from leap_core.intervals import interval
from leap_paper.chapters.reply_tables import searches, squad
from leap_paper.chapters.reply_tables.jobs import positive, table_job
from leap_paper.chapters.reply_tables.searches import SEARCHES, Search
from leap_paper.harness.parameters import integer, integers, recompute_mode
from leap_paper.harness.setup import Setup
from leap_paper.records import store
from leap_paper.records.job import Job
from leap_paper.report.scores import Difference

EXPERIMENT = "learning"
METHOD_VERSION = 1
SEEDS = 10
USUAL_PAIRS = 360  # of most of the book's runs with written hints
_TUNING_SEEDS = (1000, 1001)
_SMOKE_PAIRS = 96
_CHECKPOINT_GROWTH = 1.4  # the scored points of a curve lie about evenly on a log scale
_RATES = (0.03, 0.1, 0.3, 1.0)
_PENALTIES = (1e-4, 1e-3, 1e-2, 1e-1)  # of supervised training


@dataclass(frozen=True)
class Arm:
    """One line of the study."""

    search: Search
    cosine_weight: float = 0.0  # the starting weight of the cosine; all others start at 0
    is_shuffled: bool = False


@dataclass(frozen=True)
class Curve:
    pairs: list[int]
    calls: list[int]
    f1: list[float]  # in percent
    final_scores: list[float]  # on each scored row


# For each arm, the settings from which the validation rows choose.
GRIDS = {
    "two_point": [Arm(Search("two_point", rate)) for rate in _RATES],
    "one_direction": [Arm(Search("one_direction", rate)) for rate in _RATES],
    "reinforce": [Arm(Search("reinforce", rate)) for rate in _RATES],
    "cma": [Arm(Search("cma", batch=rows)) for rows in (2, 4, 8, 16)],
    "warm": [
        Arm(Search("two_point", rate), cosine_weight)
        for cosine_weight in (4.0, 12.0)
        for rate in _RATES[:3]
    ],
}


class Study:
    """Trains on the table's training rows, and scores another split."""

    def __init__(self, data: squad.SquadTable, device: torch.device) -> None:
        self.data = data
        self.hinter = data.table.hinter(data.features.to(device))

    def curve(self, arm: Arm, seed: int, split: str) -> Curve:
        """Run one seed. Shuffled replies are used in training only."""
        table = self.data.table.shuffled(seed) if arm.is_shuffled else self.data.table
        start = arm.cosine_weight * self.cosine_only()
        training = self.data.splits["train"]
        steps = list(searches.train(table, self.hinter, training, arm.search, seed, start))
        kept = [steps[0]]
        for step in steps[1:]:
            is_due = step.pairs >= _CHECKPOINT_GROWTH * kept[-1].pairs
            if is_due or step.pairs == USUAL_PAIRS or step is steps[-1]:
                kept.append(step)
        scores = [self.scores(step.x, split) for step in kept]
        return Curve(
            pairs=[step.pairs for step in kept],
            calls=[step.calls for step in kept],
            f1=[round(100 * fmean(row_scores), 2) for row_scores in scores],
            final_scores=scores[-1],
        )

    def validation_f1(self, arm: Arm) -> float:
        """The mean over the curve's points, which rewards both speed and the final level."""
        return fmean(fmean(self.curve(arm, seed, "validation").f1[1:]) for seed in _TUNING_SEEDS)

    def supervised(self) -> tuple[float, Tensor]:
        """Return the penalty that the validation rows choose, and its weights."""
        fits = {
            penalty: searches.supervised(
                self.data.table, self.hinter, self.data.splits["train"], penalty
            )
            for penalty in _PENALTIES
        }
        return max(fits.items(), key=lambda fit: fmean(self.scores(fit[1], "validation")))

    def cosine_only(self) -> Tensor:
        x = self.hinter.start.clone()
        x[self.data.feature_names.index("cosine")] = 1
        return x

    def scores(self, x: Tensor, split: str) -> list[float]:
        rows = self.data.splits[split]
        return searches.chosen_scores(self.data.table, self.hinter, rows, x).tolist()


def run_study(study: Study, seeds: Sequence[int], pairs: int) -> dict[str, Any]:
    """Choose each arm's settings on the validation rows, then run its seeds on the test rows."""
    arms, validation = {}, {}
    for name, grid in GRIDS.items():
        options = [replace(arm, search=replace(arm.search, pairs=pairs)) for arm in grid]
        validation[name] = [round(study.validation_f1(arm), 2) for arm in options]
        arms[name] = options[int(np.argmax(validation[name]))]
    arms["shuffled"] = replace(arms["two_point"], is_shuffled=True)

    curves = {name: [study.curve(arm, s, "test") for s in seeds] for name, arm in arms.items()}
    penalty, supervised_x = study.supervised()
    splits, table = study.data.splits, study.data.table
    finals = {name: [curve.final_scores for curve in runs] for name, runs in curves.items()}
    finals |= {
        "first": [study.scores(study.hinter.start, "test")],
        "cosine": [study.scores(study.cosine_only(), "test")],
        "supervised": [study.scores(supervised_x, "test")],
        "oracle": [table.scores[splits["test"]].amax(dim=1).tolist()],
    }

    results: dict[str, Any] = {
        "rows": {split: len(numbers) for split, numbers in splits.items()},
        "cells": {
            split: sum(len(table.candidates[number]) for number in numbers)
            for split, numbers in splits.items()
        },
        "weights": len(study.hinter.start),
        "validation": validation,
        "supervised_penalty": penalty,
        "final": {name: _summary(scores, finals["two_point"]) for name, scores in finals.items()},
    }
    for name, runs in curves.items():
        results[name] = {
            "settings": asdict(arms[name].search) | {"cosine_weight": arms[name].cosine_weight},
            "pairs": runs[0].pairs,
            "calls": [curve.calls for curve in runs],
            "f1": [curve.f1 for curve in runs],
        }
    return results


def table_folder(setup: Setup, recompute: object) -> Path:
    """Return the committed table's folder or, if `recompute` is true, a table built afresh."""
    if recompute_mode(recompute) != "yes" or setup.scale == "smoke" or store.building_book():
        return squad.committed_folder()
    folder = store.runs_dir() / "tables" / "squad"
    squad.build(squad.public_rows(), setup.meter(local=squad.CLOUD), setup.embedder(), folder)
    return folder


def job(setup: Setup, seeds: object = None, folder: Path | None = None) -> Job:
    """The whole study, on the table in `folder`, or else on the committed one."""
    is_smoke = setup.scale == "smoke"
    usual_seeds = list(range(2 if is_smoke else SEEDS))
    seed_list = usual_seeds if seeds is None else integers("seeds", seeds)
    pairs = _SMOKE_PAIRS if is_smoke else Search.pairs

    def data() -> squad.SquadTable:
        return squad.load(folder or squad.committed_folder())

    return table_job(
        EXPERIMENT,
        METHOD_VERSION,
        "squad",
        setup.scale,
        {"seeds": seed_list, "pairs": pairs},
        {} if seed_list == usual_seeds else {"seeds": seed_list},
        lambda: run_study(Study(data(), setup.place), seed_list, pairs),
        lambda: {"table": data().checksum},
    )


def own_search(
    results: dict[str, Any], estimator: object, radius: object, rate: object, pairs: object
) -> Search:
    """Read the notebook's parameters. With no `rate`, it is the one that the study chose."""
    name = check_choice("estimator", str(estimator), SEARCHES)
    chosen = results[name]["settings"]
    return Search(
        name,
        rate=chosen["rate"] if rate is None else positive("rate", rate),
        radius=positive("radius", radius),
        batch=chosen["batch"],
        pairs=integer("pairs", pairs, least=1),
    )


def _summary(scores: list[list[float]], reference: list[list[float]]) -> dict[str, list[float]]:
    """The F1 and its paired difference from the reference, each with its 95% interval."""
    difference = Difference.between(scores, reference)
    f1 = [100 * value for value in (float(np.mean(scores)), *interval(scores))]
    return {
        "f1": [round(value, 2) for value in f1],
        "difference": [round(v, 2) for v in (difference.points, difference.low, difference.high)],
    }
