"""One way of choosing examples, cross-validated by thread."""

import random
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from statistics import fmean
from typing import Any

from torch import Tensor

from leap_core.errors import InputError
from leap_core.models.embeddings import DEFAULT_EMBEDDER
from leap_core.models.names import SELECTING_CLOUD
from leap_core.seeds import derive_seed
from leap_core.storage import digest
from leap_paper.chapters.dialogue import judges
from leap_paper.chapters.dialogue.desk import PROTOCOLS, TEMPLATE, Desk, Protocol, Tuned, tune
from leap_paper.chapters.dialogue.example_selector import (
    CANDIDATES,
    SHOWN,
    Examples,
    ExampleSelector,
)
from leap_paper.chapters.dialogue.reply_chooser import ReplyChooser
from leap_paper.datasets.dialogue import (
    COMPANIES,
    Dialogue,
    folds,
    invented_dialogues,
    read_dialogues,
)
from leap_paper.harness.parameters import choices, integer, seed_list
from leap_paper.harness.setup import Setup
from leap_paper.records.job import Calls, Job

METHOD_VERSION = 2
METHODS = ("random", "icl", "retrieved", "edge-only", "edge-tuned", "hint-only", "sandwich")
PAPERS_FORM = "hint-only"
_TUNE_HINTS = (PAPERS_FORM, "sandwich")
_HAVE_AN_ADAPTER = ("edge-tuned", "sandwich")


def jobs(
    setup: Setup, methods: object = "all", seeds: object = None, budget: object = None
) -> list[Job]:
    setup = replace(setup, usual_cloud=SELECTING_CLOUD)
    protocol, departures = PROTOCOLS[setup.scale], {}
    if budget is not None and integer("budget", budget, 3 * protocol.selection) != protocol.budget:
        protocol, departures = replace(protocol, budget=int(str(budget))), {"budget": budget}

    def rows() -> str:
        return digest([dialogue.hash for dialogue in _dialogues(setup, protocol)])

    def job(method: str, seed: int) -> Job:
        settings = {"dataset": "twcs", "method": method, "seed": seed, "protocol": asdict(protocol)}
        settings |= {
            "task": {"metric": "win_rate", "template": TEMPLATE},
            "edge": DEFAULT_EMBEDDER,
        }
        settings |= {"judge": "an LLM" if setup.base_url else "embedding similarity"}
        return setup.job(
            "dialogue",
            METHOD_VERSION,
            settings | {"template": "examples", "recipe": None},
            partial(_compute, setup, protocol, method, seed),
            setup.inputs(rows, embedder=DEFAULT_EMBEDDER),
            _most_calls(setup, protocol, method),
            departures if method in _TUNE_HINTS else {},
        )

    names = choices("method", methods, METHODS)
    return [
        job(method, seed) for seed in seed_list(seeds, setup.scale, laptop=1) for method in names
    ]


def _most_calls(setup: Setup, protocol: Protocol, method: str) -> Calls:
    """If every company has its fill of threads. Each also needs the reply with no examples."""
    each = 2 + 2 * bool(setup.base_url)
    tuning = protocol.folds * protocol.budget * (method in _TUNE_HINTS)
    return Calls(tuning, each * protocol.threads * len(COMPANIES))


def _dialogues(setup: Setup, protocol: Protocol) -> list[Dialogue]:
    found = invented_dialogues() if setup.scale == "smoke" else read_dialogues()
    kept = [
        d for name in COMPANIES for d in [d for d in found if d.company == name][: protocol.threads]
    ]
    if len(kept) < (least := 3 * protocol.selection):
        raise InputError(f"This scale needs {least} threads of the six companies, not {len(kept)}.")
    return kept


def _compute(setup: Setup, protocol: Protocol, method: str, seed: int) -> dict[str, Any]:
    print(f"dialogue, {method}, seed {seed}", flush=True)
    dialogues, embed = _dialogues(setup, protocol), setup.embedder()

    def desk(budget: int | None = None) -> Desk:
        return Desk(setup.meter(budget), embed, protocol)

    testing, tunings = desk(), []
    heard, answers = dict[Dialogue, str](), dict[Dialogue, str]()
    for number, held_out in enumerate(folds(dialogues, protocol.folds, seed)):
        selector = ExampleSelector([d for d in dialogues if d not in held_out], embed)
        tuned = Tuned(selector.start(), {}, {})
        if method in _TUNE_HINTS:
            tuned = tune(selector, desk(protocol.budget), derive_seed(seed, "fold", number))
            tunings.append(tuned.notes)
        generator = random.Random(derive_seed(seed, method, number))
        shown = list(map(_chooser(method, selector, tuned.x, generator), held_out))
        if method == "edge-only":
            copied = [own[0].reply if own else "" for own in shown]
            answers |= zip(held_out, copied, strict=True)
        elif method != "edge-tuned":
            heard |= zip(held_out, testing.replies(held_out, shown), strict=True)
        if method in _HAVE_AN_ADAPTER:
            adapter = ReplyChooser(selector, tuned.heard)
            answers |= {each: adapter.choose(each, heard.get(each)) for each in held_out}

    ours = [(heard | answers)[dialogue] for dialogue in dialogues]
    return _scored(testing, dialogues, ours, by_llm=bool(setup.base_url)) | {
        "clouds_replies": sum(answers.get(each, text) == text for each, text in heard.items()),
        "paid_calls": sum(tuning["paid_calls"] for tuning in tunings),
        "test_calls": testing.meter.paid_calls,
        "usage": dict(testing.meter.usage),
        "shortened": {"cloud": testing.fill.shortened},
        "folds": tunings,
    }


def _chooser(
    method: str, selector: ExampleSelector, x: Tensor, generator: random.Random
) -> Callable[[Dialogue], Examples]:
    def drawn(pool: list[Dialogue]) -> Examples:
        return tuple(generator.sample(pool, min(SHOWN, len(pool))))

    if method == "random":
        return lambda dialogue: drawn(selector.others(dialogue))
    if method == "icl":
        return lambda dialogue: drawn(selector.retrieved(dialogue, CANDIDATES))
    return partial(selector.choose, x=x)


def _scored(desk: Desk, dialogues: list[Dialogue], ours: list[str], by_llm: bool) -> dict[str, Any]:
    """Against the cloud with no examples."""
    truths = [dialogue.reply for dialogue in dialogues]
    plain = desk.replies(dialogues, [()] * len(dialogues))
    near = [desk.embed.similarities(replies, truths) for replies in (ours, plain)]
    overlap = [judges.chrf(replies, truths) for replies in (ours, plain)]
    wins = judges.by_llm(desk.meter, truths, ours, plain) if by_llm else judges.by_scores(*near)
    chrf_wins = judges.by_scores(*overlap)
    scores = {
        "win_rate": wins,
        "chrf_win_rate": chrf_wins,
        "similarity": near[0],
        "chrf": overlap[0],
    }
    scores |= {"plain_similarity": near[1], "plain_chrf": overlap[1]}
    return {
        "metrics": {name: fmean(values) for name, values in scores.items()},
        "test_hashes": [dialogue.hash for dialogue in dialogues],
        "companies": [COMPANIES.index(dialogue.company) for dialogue in dialogues],
        "test_scores": wins,
        "controls": {"chrf": {"test_scores": chrf_wins}},
    }
