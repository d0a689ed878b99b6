"""Tables 5 and 6 on recordings of GPT-4: the jobs, and the choice of settings."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np
import torch

from leap_core.models.embeddings import DEFAULT_EMBEDDER, Embedder
from leap_core.models.loading import model_folder, model_revision
from leap_core.storage import digest
from leap_core.task import Row, Task
from leap_paper.chapters.reply_tables.jobs import solver_changes, table_job
from leap_paper.chapters.reply_tables.prompt_choice import METHODS, RecordedSet, Settings, Trial
from leap_paper.chapters.reply_tables.table import ReplyTable
from leap_paper.datasets.prompt_recordings import RECORDINGS, Records, recorded
from leap_paper.harness.parameters import choices, integer, integers
from leap_paper.harness.setup import Setup
from leap_paper.records.job import Job

EXPERIMENT = "gpt4"
LARGER_EXPERIMENT = "gpt4_larger_edge"
# It has five times the weights of the usual encoder, and was trained on the same pairs.
LARGER_ENCODER = "sentence-transformers/all-mpnet-base-v2"
_SIZE_METHODS = ("edge-only", "zocp")
METHOD_VERSION = 1
SEEDS = 10
# Test, validation and pool rows, and the training rows that a seed draws from the pool. The
# smallest set has 2,442 distinct rows.
_SIZES = (1500, 300, 640, 500)
_SMOKE_SIZES = (20, 10, 30, 24)
_TUNING_SEEDS = (1000, 1001)
_EDGE_GRID = {"edge_c": (1.0, 10.0, 100.0)}
_ADAPTER_GRID = {"penalty": (1.0, 3.0, 10.0, 30.0)}
_HINTER_GRID = {"axes": (0, 8), "rate": (0.03, 0.1, 0.3)}


def jobs(
    setup: Setup,
    dataset: object = "all",
    seeds: object = None,
    radius: object = None,
    rate: object = None,
    pairs: object = None,
    estimator: object = None,
    budget: object = None,
) -> list[Job]:
    """For each set, one job with every method and seed, and one with the larger edge model.

    The arguments are the notebook's.
    """
    fixed = solver_changes(radius, rate, pairs, estimator)
    if budget is not None:
        fixed["budget"] = integer("budget", budget, least=_SIZES[-1])
    is_smoke = setup.scale == "smoke"
    usual_seeds = list(range(1 if is_smoke else SEEDS))
    seed_list = usual_seeds if seeds is None else integers("seeds", seeds)
    departures = fixed if seed_list == usual_seeds else fixed | {"seeds": seed_list}

    def job(name: str, experiment: str, encoder: str, methods: Sequence[str]) -> Job:
        def inputs() -> dict[str, Any]:
            if is_smoke:
                return {}
            return {"rows": digest(recorded(name)), "encoder": model_revision(encoder)}

        def compute() -> dict[str, Any]:
            if is_smoke:
                return compare(invented_set(setup.place), seed_list, fixed | {"rounds": 1}, methods)
            return compare(recorded_set(name, setup, encoder), seed_list, fixed, methods)

        settings = {"dataset": name, "seeds": seed_list}
        return table_job(
            experiment, METHOD_VERSION, name, setup.scale, settings, departures, compute, inputs
        )

    names = choices("dataset", dataset, RECORDINGS)
    if is_smoke:
        names = names[:1]
    usual = [job(name, EXPERIMENT, DEFAULT_EMBEDDER, list(METHODS)) for name in names]
    larger = [job(name, LARGER_EXPERIMENT, LARGER_ENCODER, _SIZE_METHODS) for name in names]
    return usual + larger


def compare(
    data: RecordedSet,
    seeds: Sequence[int],
    fixed: Mapping[str, Any],
    methods: Sequence[str] = tuple(METHODS),
) -> dict[str, Any]:
    """Choose each method's settings on the validation rows, then score the test rows once."""
    chosen = choose_settings(data, fixed, methods)
    trials = [Trial(data, seed) for seed in seeds]
    results: dict[str, Any] = {
        "prompts": data.table.candidates[0],
        "prompt_accuracy": data.table.scores[data.test].double().mean(dim=0).tolist(),
        "rows": {
            "training": data.training_size,
            "validation": len(data.validation),
            "test": len(data.test),
        },
    }
    for method, settings in chosen.items():
        outcomes = [trial.run(method, settings, data.test) for trial in trials]
        results[method] = {
            "settings": asdict(settings),
            "calls": [outcome.calls for outcome in outcomes],
            "correct": [_packed(outcome.scores) for outcome in outcomes],
        }
    return results


def choose_settings(
    data: RecordedSet, fixed: Mapping[str, Any], methods: Sequence[str] = tuple(METHODS)
) -> dict[str, Settings]:
    """Search a small grid for each method, by validation accuracy on seeds of its own.

    The edge is chosen first. A method that tunes both parts takes the adapter's penalty from the
    best prompt with an adapter. Settings in `fixed` are not searched.
    """
    trials = [Trial(data, seed) for seed in _TUNING_SEEDS]

    def best(method: str, base: Settings, grid: Mapping[str, Sequence[Any]]) -> Settings:
        free = {name: values for name, values in grid.items() if name not in fixed}
        options = [
            replace(base, **dict(zip(free, values, strict=True)))
            for values in product(*free.values())
        ]

        def accuracy(settings: Settings) -> float:
            return fmean(fmean(t.run(method, settings, data.validation).scores) for t in trials)

        return max(options, key=accuracy)

    base = best("edge-only", Settings(**fixed), _EDGE_GRID)
    with_adapter = best("best-prompt-adapter", base, _ADAPTER_GRID)

    def settings_of(method: str) -> Settings:
        if method == "adapter-only":
            return best(method, base, _ADAPTER_GRID)
        if method in ("hint-only", "no-cuts", "zocp"):
            return best(method, with_adapter, _HINTER_GRID)
        return with_adapter if method == "best-prompt-adapter" else base

    return {method: settings_of(method) for method in methods}


def correct(results: Mapping[str, Any], method: str) -> np.ndarray:
    """Return whether each test row was answered rightly, with shape (seeds, rows)."""
    packed = [np.frombuffer(bytes.fromhex(text), np.uint8) for text in results[method]["correct"]]
    return np.unpackbits(np.array(packed), axis=1, count=results["rows"]["test"]).astype(float)


def recorded_set(name: str, setup: Setup, encoder: str = DEFAULT_EMBEDDER) -> RecordedSet:
    table = table_of(recorded(name), sum(_SIZES[:3]))
    embedder = Embedder(model_folder(encoder), setup.place)
    embeddings = embedder.encode([row.text for row in table.rows])
    return _split(table, embeddings, _SIZES)


def table_of(records: Records, most_rows: int) -> ReplyTable:
    """Keep the distinct texts that come first by hash. A prompt is known only by its name."""
    prompts = [column for column in records[0] if "/" in column]
    distinct = {record["text"]: record for record in records}
    kept = [distinct[text] for text in sorted(distinct, key=digest)[:most_rows]]
    labels = sorted({record["label"] for record in kept})
    return ReplyTable(
        Task("choice", "accuracy", "{hint}\n{text}", labels=labels),
        [Row({"text": record["text"]}, record["label"]) for record in kept],
        [prompts] * len(kept),
        [[record[prompt] or "" for prompt in prompts] for record in kept],
    )


def invented_set(device: torch.device, sizes: tuple[int, ...] = _SMOKE_SIZES) -> RecordedSet:
    """For smoke runs: a prompt that guesses, a prompt that is mostly right, and a useless edge."""
    generator = np.random.default_rng(0)
    row_count = sum(sizes[:3])
    records = []
    for number in range(row_count):
        label, other = generator.permutation(["cat", "dog"]).tolist()
        replies = {
            prompt: label if generator.random() < accuracy else other
            for prompt, accuracy in (("invented/poor", 0.5), ("invented/good", 0.9))
        }
        records.append({"text": f"row {number}", "label": label} | replies)
    embeddings = torch.from_numpy(generator.normal(size=(row_count, 8)) / 8).to(device)
    return _split(table_of(records, row_count), embeddings, sizes)


def _split(table: ReplyTable, embeddings: torch.Tensor, sizes: tuple[int, ...]) -> RecordedSet:
    test_size, validation_size, _, training_size = sizes
    numbers = list(range(len(table.rows)))
    pool_start = test_size + validation_size
    return RecordedSet(
        table,
        embeddings,
        pool=numbers[pool_start:],
        validation=numbers[test_size:pool_start],
        test=numbers[:test_size],
        training_size=training_size,
    )


def _packed(scores: Sequence[float]) -> str:
    """One bit a row, in hexadecimal, which keeps a record small."""
    return np.packbits(np.array(scores, dtype=bool)).tobytes().hex()
