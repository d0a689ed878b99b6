"""The labelled variants of the language-understanding runs."""

from leap_paper.datasets.catalogue import IN_DEPTH
from leap_paper.harness.grid import plan
from leap_paper.harness.run import Run
from leap_paper.harness.setup import Setup
from leap_paper.records import store
from leap_paper.records.job import Job
from leap_paper.records.record import Record

_CAUSAL_EDGE = "HuggingFaceTB/SmolLM2-135M-Instruct"
_LARGER_EDGE = "google/flan-t5-base"
_CHEAPEST_SETS = "tweets_hate,wic,copa"


def book_jobs(setup: Setup) -> list[Job]:
    return [run.job() for part in _PARTS for run in part(setup.scale, None, setup.device)]


def obtain(scale: str, seeds: object, device: str, recompute: object) -> list[list[Record]]:
    """The records of each part. Further seeds count only where a variant was run with them."""
    parts = [part(scale, seeds, device) for part in _PARTS]
    jobs = {(job := run.job()).name: job for part in parts for run in part}  # parts share some
    made = dict(zip(jobs, store.obtain_all(list(jobs.values()), recompute), strict=True))
    found = []
    for part in parts:
        records = store.with_further_seeds([made[run.job().name] for run in part], seeds, recompute)
        varied = {r.settings["seed"] for r in records if r.settings["variant"] != "main"}
        found.append([record for record in records if record.settings["seed"] in varied])
    return found


def signals(scale: str, seeds: object, device: str) -> list[Run]:
    def runs(methods: str, **changes: str) -> list[Run]:
        return _plan(IN_DEPTH, methods, scale, seeds, device=device, **changes)

    return [
        *runs("manual,manual-calibrated,edge-only,sandwich"),
        *runs("sandwich", signal="logprobs"),
        *runs("sandwich", estimator="sampled"),
    ]


def open_prompt(scale: str, seeds: object, device: str) -> list[Run]:
    def runs(methods: str, **changes: str) -> list[Run]:
        return _plan("sst2", methods, scale, seeds, device=device, edge_prompt="open", **changes)

    return [
        *runs("untuned,hint-only"),
        *runs("hint-only", signal="logprobs"),
        *runs("hint-only", estimator="sampled"),
    ]


def causal_edge(scale: str, seeds: object, device: str) -> list[Run]:
    edge = _CAUSAL_EDGE
    if scale == "smoke":
        from leap_paper.harness.smoke import tiny_model

        edge = tiny_model(causal=True)
    changes = {"edge": edge, "edge_prompt": "chat", "budget": 600, "rounds": 2, "device": device}
    return _plan("sst2", "untuned,hint-only", scale, seeds, **changes)


def larger_edge(scale: str, seeds: object, device: str) -> list[Run]:
    return [
        run
        for edge in (None, Setup(scale).model(_LARGER_EDGE, "cloud"))
        for run in _plan(_CHEAPEST_SETS, "sandwich", scale, seeds, edge=edge, device=device)
    ]


_PARTS = (signals, open_prompt, causal_edge, larger_edge)


def _plan(dataset: object, methods: str, scale: str, seeds: object, **changes: object) -> list[Run]:
    """One seed, except at paper scale."""
    single = seeds is None and scale != "paper"
    return plan("nlu", dataset, methods, scale, 0 if single else seeds, **changes)
