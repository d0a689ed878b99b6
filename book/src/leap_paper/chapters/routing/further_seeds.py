"""More seeds of the benchmark's run without a pool, which Figure 2 needs for a narrow interval.

A seed tests a quarter of a set's rows, so the small sets are the noisy ones. Each set therefore
gets as many seeds as give it the same number of test answers. That number was fixed after the
benchmark's five seeds had left the claim undecided, and before any further seed was run.
"""

import math
from functools import partial
from statistics import fmean
from typing import Any

from leap_app.defaults import DEFAULT_BUDGET
from leap_core.models.loading import model_revision
from leap_core.storage import digest
from leap_paper.chapters.benchmark import draws, runs
from leap_paper.chapters.benchmark import experiment as benchmark
from leap_paper.chapters.benchmark.embeddings import cached_encoder
from leap_paper.harness.setup import Setup
from leap_paper.records.job import Job

EXPERIMENT = "routing_seeds"
TEST_ANSWERS = 6000  # for each set, over all seeds; chosen for an interval of about ±0.3 points


def job(setup: Setup, dataset: str) -> Job:
    encoder = benchmark.usual_encoder(dataset)
    settings = {"dataset": dataset, "encoder": encoder, "answers": TEST_ANSWERS}
    settings |= {"variant": "main", "scale": "laptop"}

    def inputs() -> dict[str, Any]:
        rows = digest(draws.distinct_rows(dataset))
        return {"rows": rows, "encoder": model_revision(encoder), "device": setup.place.type}

    compute = partial(_measure, setup, dataset, encoder)
    command = "leap reproduce routing"
    return Job(EXPERIMENT, dataset, benchmark.VERSION, settings, compute, command, inputs)


def _measure(setup: Setup, dataset: str, encoder: str) -> dict[str, Any]:
    """Run the seeds that follow the benchmark's. `per_row` has one entry for each."""
    rows = draws.distinct_rows(dataset)
    answers_per_seed = len(draws.split(rows, seed=0).new)
    seeds = list(range(len(benchmark.SEEDS), math.ceil(TEST_ANSWERS / answers_per_seed)))
    results = []
    with cached_encoder(encoder, runs.texts_of(rows), setup.place):
        for seed in seeds:
            draw = draws.split(rows, seed)
            results.append(runs.run_without_pool(draw, encoder, seed, DEFAULT_BUDGET, setup.device))
    return {
        "metrics": {
            "accuracy": fmean(result["new"]["accuracy"] for result in results),
            "sent": fmean(result["new"]["sent"] for result in results),
        },
        "seeds": seeds,
        "per_row": [result["per_row"] for result in results],
    }
