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
    attempt: Attempt, cloud_steps: list[Steps], rows: Sequence[Row], embed: Embedder, seed: int
) -> dict[str, Any]:
    """Score the student's steps, and two controls.

    With another row's steps, only what the cloud says of every problem can score.
    """
    outputs = {
        "own": attempt.written,
        "another_row": deranged(attempt.written, seed),
        "shuffled_hints": attempt.with_shuffled_hints,
    }
    scores = {name: _scores(steps, cloud_steps, embed) for name, steps in outputs.items() if steps}
    metrics = {measure: fmean(values) for measure, values in scores["own"].items()}
    gold = {number: row.answer.splitlines() for number, row in enumerate(rows) if row.answer}
    if gold:
        metrics["cloud_gold_f1"] = fmean(matched_f1(cloud_steps[i], gold[i]) for i in gold)
    by_writer = {"edge": attempt.written, "cloud": cloud_steps, "gold": list(gold.values())}
    return {
        "metrics": metrics,
        "steps": {writer: fmean(map(len, lists)) for writer, lists in by_writer.items() if lists},
        "test_hashes": [row.hash for row in rows],
        "test_scores": scores["own"]["step_f1"],
        "controls": {
            name + suffix: {"test_scores": by_measure[measure]}
            for name, by_measure in scores.items()
            for suffix, measure in (("", "step_f1"), ("_cosine", "cosine"))
        },
    }


def _scores(
    edge_steps: list[Steps], cloud_steps: list[Steps], embed: Embedder
) -> dict[str, list[float]]:
    """Return each row's step F1 and cosine."""
    f1_scores = map(matched_f1, edge_steps, cloud_steps)
    cosines = embed.similarities(list(map(" ".join, edge_steps)), list(map(" ".join, cloud_steps)))
    return {
        "step_f1": [round(score, 4) for score in f1_scores],
        "cosine": [round(cosine, 4) for cosine in cosines],
    }
