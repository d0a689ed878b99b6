"""A student's steps against the cloud's, and the cloud's against the gold ones."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from leap_core.models.embeddings import Embedder
from leap_core.task import Row
from leap_paper.chapters.decomposition.learning import Attempt, Steps
from leap_paper.datasets.decomposition import matched_f1
from leap_paper.harness.measures import deranged


def scored(
    attempt: Attempt, theirs: list[Steps], rows: Sequence[Row], embed: Embedder, seed: int
) -> dict[str, Any]:
    """Against another row's steps, only what the cloud always says can score."""
    ways = {
        "own": attempt.written,
        "another_row": deranged(attempt.written, seed),
        "shuffled_hints": attempt.with_shuffled_hints,
    }
    scores = {way: _scores(ours, theirs, embed) for way, ours in ways.items() if ours}
    metrics = {measure: fmean(values) for measure, values in scores["own"].items()}
    gold = {i: row.answer.splitlines() for i, row in enumerate(rows) if row.answer}
    if gold:
        metrics["cloud_gold_f1"] = fmean(matched_f1(theirs[i], own) for i, own in gold.items())
    lists = {"edge": attempt.written, "cloud": theirs, "gold": list(gold.values())}
    return {
        "metrics": metrics,
        "steps": {name: fmean(map(len, own)) for name, own in lists.items() if own},
        "test_hashes": [row.hash for row in rows],
        "test_scores": scores["own"]["step_f1"],
        "controls": {
            way + suffix: {"test_scores": own[measure]}
            for way, own in scores.items()
            for suffix, measure in (("", "step_f1"), ("_cosine", "cosine"))
        },
    }


def _scores(ours: list[Steps], theirs: list[Steps], embed: Embedder) -> dict[str, list[float]]:
    cosines = embed.similarities([" ".join(own) for own in ours], [" ".join(own) for own in theirs])
    scores = {"step_f1": map(matched_f1, ours, theirs), "cosine": iter(cosines)}
    return {name: [round(value, 4) for value in values] for name, values in scores.items()}
