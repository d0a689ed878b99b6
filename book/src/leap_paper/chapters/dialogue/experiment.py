"""One way of choosing examples, cross-validated by thread."""

import random
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

from torch import Tensor

from leap_app.defaults import SELECTING_CLOUD
from leap_core.cloud.meter import Meter
from leap_core.errors import InputError
from leap_core.models.embeddings import DEFAULT_EMBEDDER, Embedder
from leap_core.problem import SandwichProblem
from leap_core.sandwich import LabelledTrace, Sandwich, Trace
from leap_core.seeds import derive_seed
from leap_core.storage import digest
from leap_core.task import Row, Task
from leap_paper.chapters.dialogue import judges
from leap_paper.chapters.dialogue.parts import (
    SHOWN,
    TEMPLATE,
    Examples,
    Library,
    ReplyChooser,
    Speech,
    as_row,
)
from leap_paper.datasets.dialogue import (
    COMPANIES,
    Dialogue,
    folds,
    invented_dialogues,
    read_dialogues,
)
from leap_paper.harness.parameters import choices, integer, seed_list
from leap_paper.harness.setup import Setup
from leap_paper.recipes import RERUN_RECIPE
from leap_paper.records import versions
from leap_paper.records.job import Calls, Job, combined_version

METHOD_VERSION = 2
METHODS = ("random", "icl", "retrieved", "edge-only", "edge-tuned", "hint-only", "sandwich")
PAPERS_FORM = "hint-only"
_TUNE_HINTS = (PAPERS_FORM, "sandwich")
_HAVE_AN_ADAPTER = ("edge-tuned", "sandwich")


@dataclass(frozen=True)
class Protocol:
    folds: int = 3
    threads: int = 100  # at most, of each company
    example_turns: int = 1
    reply_tokens: int = 32
    selection: int = 48
    rounds: int = 2
    steps: int = 8
    pairs: int = 12
    rate: float = 0.15
    budget: int = 500  # calls for tuning, in each fold


PROTOCOLS = {
    "smoke": Protocol(folds=2, reply_tokens=4, selection=4, rounds=1, steps=2, pairs=4),
    "laptop": Protocol(),
    "paper": Protocol(5, 200, 3, 96, selection=100, rounds=6, steps=6, pairs=24, budget=2500),
}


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
            combined_version(METHOD_VERSION, versions.SOLVER),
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
    dialogues, embed, meter = _dialogues(setup, protocol), setup.embedder(), setup.meter()
    task = Task("text", "token_f1", TEMPLATE, TEMPLATE, "", "", 0, protocol.reply_tokens)
    plain = replace(Sandwich.plain(task, meter), adapter=Speech(task))
    rows = {dialogue: as_row(dialogue, protocol.example_turns) for dialogue in dialogues}
    tunings, traces = [], dict[Dialogue, Trace]()
    for number, held_out in enumerate(folds(dialogues, protocol.folds, seed)):
        library = Library([row for each, row in rows.items() if each not in held_out], embed)
        choose = _chooser(method, library, random.Random(derive_seed(seed, method, number)))
        sandwich = replace(plain, hinter=Examples(plain.hinter, choose))
        heard: dict[str, str | None] = {}
        if method in _TUNE_HINTS:
            own = Sandwich.plain(task, setup.meter(protocol.budget))
            own = replace(own, hinter=Examples(own.hinter, choose), adapter=plain.adapter)
            x, heard, notes = _tuned(own, library, protocol, derive_seed(seed, "fold", number))
            sandwich = replace(sandwich, x=x)
            tunings.append(notes)
        sandwich = replace(sandwich, meter=None) if method.startswith("edge") else sandwich
        found = sandwich.ask(sandwich.hint(sandwich.look([rows[each] for each in held_out])))
        if method in _HAVE_AN_ADAPTER:
            sandwich = replace(sandwich, adapter=ReplyChooser(library, heard))
        traces |= zip(held_out, sandwich.conclude(found), strict=True)

    bare = replace(plain, hinter=Examples(plain.hinter, lambda row, x: ()))
    ours = [traces[each].answer or "" for each in dialogues]
    theirs = [trace.answer or "" for trace in bare.run([rows[each] for each in dialogues])]
    return _scored(embed, meter if setup.base_url else None, dialogues, ours, theirs) | {
        "clouds_replies": sum(trace.answer == trace.read for trace in traces.values()),
        "paid_calls": sum(tuning["paid_calls"] for tuning in tunings),
        "test_calls": meter.paid_calls,
        "usage": dict(meter.usage),
        "shortened": {"cloud": plain.hinter.fill.shortened},
        "folds": tunings,
    }


def _chooser(
    method: str, library: Library, generator: random.Random
) -> Callable[[Row, Tensor], list[Row]]:
    def drawn(row: Row, x: Tensor) -> list[Row]:
        pool = library.others(row) if method == "random" else library.retrieved(row)
        return generator.sample(pool, min(SHOWN, len(pool)))

    return drawn if method in ("random", "icl") else library.chosen


def _tuned(
    sandwich: Sandwich, library: Library, protocol: Protocol, seed: int
) -> tuple[Tensor, dict[str, str | None], dict[str, Any]]:
    """The best x on the selection threads, the cloud's replies to them, and the record's notes."""
    meter = sandwich.meter
    assert meter
    rows = list(library.rows)
    random.Random(seed).shuffle(rows)
    selection, upper = rows[: protocol.selection], rows[protocol.selection :]

    def near(solved: Sequence[LabelledTrace]) -> list[float]:
        said, real = [trace.read or "" for trace, _ in solved], [row.answer for _, row in solved]
        return library.embed.similarities(said, real)

    def look() -> tuple[float, Tensor, list[Trace]]:
        traces = replace(sandwich, x=solver.x).run(selection)
        similarity = fmean(near(list(map(LabelledTrace, traces, selection))))
        print(f"  {meter.paid_calls} calls: similarity {similarity:.3f}", flush=True)
        return similarity, solver.x.clone(), traces

    sizes = {name: getattr(protocol, name) for name in ("rounds", "steps", "pairs")}
    recipe = replace(
        RERUN_RECIPE, **sizes, hint_rate=protocol.rate, radius=0.5, differing=0, y_batch=0
    )
    solved = [LabelledTrace(Trace(row), row) for row in upper]
    problem = SandwichProblem(sandwich, solved, [], recipe, lambda own: [1 - s for s in near(own)])
    solver = problem.solver(seed)
    looks = [look(), *(look() for _ in problem.rounds(solver, reserve=len(selection)))]
    _, best, traces = max(looks, key=lambda each: each[0])
    notes = {
        "paid_calls": meter.paid_calls,
        "curve": [each[0] for each in looks],
        "weights": best.tolist(),
    }
    return best, {trace.row.fields["thread"]: trace.read for trace in traces}, notes


def _scored(
    embed: Embedder,
    judge: Meter | None,
    dialogues: list[Dialogue],
    ours: list[str],
    plain: list[str],
) -> dict[str, Any]:
    """Against the cloud with no examples."""
    truths = [dialogue.reply for dialogue in dialogues]
    near = [embed.similarities(replies, truths) for replies in (ours, plain)]
    overlap = [judges.chrf(replies, truths) for replies in (ours, plain)]
    wins = judges.by_llm(judge, truths, ours, plain) if judge else judges.by_scores(*near)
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
