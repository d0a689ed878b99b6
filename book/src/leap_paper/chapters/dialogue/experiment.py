"""Table 4 with live calls: each way of choosing examples, cross-validated by thread."""

import random
from collections.abc import Sequence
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
    ChooseExamples,
    Examples,
    Library,
    ReplyChooser,
    Speech,
    as_row,
    dissimilarities,
)
from leap_paper.datasets.dialogue import COMPANIES, Dialogue, folds, sampled_dialogues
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
    selection: int = 48  # validation threads, out of each fold's training threads
    rounds: int = 2
    steps: int = 8
    pairs: int = 12
    rate: float = 0.15
    budget: int = 500  # calls for tuning, in each fold


@dataclass(frozen=True)
class _Checkpoint:
    """The weights after a round, and how they did on the validation threads."""

    similarity: float
    x: Tensor
    traces: list[Trace]


PROTOCOLS = {
    "smoke": Protocol(folds=2, reply_tokens=4, selection=4, rounds=1, steps=2, pairs=4),
    "laptop": Protocol(),
    "paper": Protocol(5, 200, 3, 96, selection=100, rounds=6, steps=6, pairs=24, budget=2500),
}


def jobs(
    setup: Setup, methods: object = "all", seeds: object = None, budget: object = None
) -> list[Job]:
    """One job for each method and seed. The arguments are the notebook's."""
    setup = replace(setup, usual_cloud=SELECTING_CLOUD)
    protocol = PROTOCOLS[setup.scale]
    departures = {}
    if budget is not None:
        calls = integer("budget", budget, least=3 * protocol.selection)
        if calls != protocol.budget:
            protocol = replace(protocol, budget=calls)
            departures = {"budget": budget}

    def fingerprint() -> str:
        return digest([dialogue.hash for dialogue in _dialogues(setup, protocol)])

    def job(method: str, seed: int) -> Job:
        settings = {
            "dataset": "twcs",
            "method": method,
            "seed": seed,
            "protocol": asdict(protocol),
            "task": {"metric": "win_rate", "template": TEMPLATE},
            "edge": DEFAULT_EMBEDDER,
            "judge": "an LLM" if setup.base_url else "embedding similarity",
            "template": "examples",
            "recipe": None,
        }
        return setup.job(
            "dialogue",
            combined_version(METHOD_VERSION, versions.SOLVER),
            settings,
            partial(_compute, setup, protocol, method, seed),
            setup.inputs(fingerprint, embedder=DEFAULT_EMBEDDER),
            _most_calls(setup, protocol, method),
            departures if method in _TUNE_HINTS else {},
        )

    names = choices("method", methods, METHODS)
    return [
        job(method, seed) for seed in seed_list(seeds, setup.scale, laptop=1) for method in names
    ]


def _most_calls(setup: Setup, protocol: Protocol, method: str) -> Calls:
    """The calls of a job, if every company has all the threads that the protocol allows."""
    # A reply with examples and one without. An LLM as the judge is asked in both orders.
    calls_per_thread = 4 if setup.base_url else 2
    tuning = protocol.folds * protocol.budget if method in _TUNE_HINTS else 0
    return Calls(tuning, calls_per_thread * protocol.threads * len(COMPANIES))


def _dialogues(setup: Setup, protocol: Protocol) -> list[Dialogue]:
    dialogues = sampled_dialogues(protocol.threads, is_invented=setup.scale == "smoke")
    fewest = 3 * protocol.selection
    if len(dialogues) < fewest:
        raise InputError(
            f"This scale needs {fewest} threads of the six companies, not {len(dialogues)}."
        )
    return dialogues


def _compute(setup: Setup, protocol: Protocol, method: str, seed: int) -> dict[str, Any]:
    """Answer every dialogue while it is held out, and judge the replies."""
    print(f"dialogue, {method}, seed {seed}", flush=True)
    dialogues = _dialogues(setup, protocol)
    embed = setup.embedder()
    meter = setup.meter()
    task = Task("text", "token_f1", TEMPLATE, TEMPLATE, "", "", 0, protocol.reply_tokens)
    plain = replace(Sandwich.plain(task, meter), adapter=Speech(task))
    rows = {dialogue: as_row(dialogue, protocol.example_turns) for dialogue in dialogues}

    fold_notes = []
    traces: dict[Dialogue, Trace] = {}
    for number, held_out in enumerate(folds(dialogues, protocol.folds, seed)):
        training = [row for dialogue, row in rows.items() if dialogue not in held_out]
        library = Library(training, embed)
        choose = _chooser(method, library, random.Random(derive_seed(seed, method, number)))
        sandwich = replace(plain, hinter=Examples(plain.hinter, choose))
        cloud_replies: dict[str, str | None] = {}
        if method in _TUNE_HINTS:
            # Each fold has a budget, and so a meter and a hinter, of its own.
            budgeted = Sandwich.plain(task, setup.meter(protocol.budget))
            hinter = Examples(budgeted.hinter, choose)
            budgeted = replace(budgeted, hinter=hinter, adapter=plain.adapter)
            fold_seed = derive_seed(seed, "fold", number)
            x, cloud_replies, notes = _tune(budgeted, library, protocol, fold_seed)
            sandwich = replace(sandwich, x=x)
            fold_notes.append(notes)
        if method.startswith("edge"):
            sandwich = replace(sandwich, meter=None)
        held_out_rows = [rows[dialogue] for dialogue in held_out]
        replied = sandwich.ask(sandwich.hint(sandwich.look(held_out_rows)))
        if method in _HAVE_AN_ADAPTER:
            sandwich = replace(sandwich, adapter=ReplyChooser(library, cloud_replies))
        traces |= zip(held_out, sandwich.conclude(replied), strict=True)

    no_examples = replace(plain, hinter=Examples(plain.hinter, lambda row, x: ()))
    replies = [traces[dialogue].answer or "" for dialogue in dialogues]
    plain_traces = no_examples.run([rows[dialogue] for dialogue in dialogues])
    plain_replies = [trace.answer or "" for trace in plain_traces]
    judge = meter if setup.base_url else None
    return _judged(embed, judge, dialogues, replies, plain_replies) | {
        "clouds_replies": sum(trace.answer == trace.read for trace in traces.values()),
        "paid_calls": sum(notes["paid_calls"] for notes in fold_notes),
        "test_calls": meter.paid_calls,
        "usage": dict(meter.usage),
        "shortened": {"cloud": plain.hinter.fill.shortened},
        "folds": fold_notes,
    }


def _chooser(method: str, library: Library, generator: random.Random) -> ChooseExamples:
    def at_random(row: Row, x: Tensor) -> list[Row]:
        pool = library.others(row) if method == "random" else library.retrieved(row)
        return generator.sample(pool, min(SHOWN, len(pool)))

    return at_random if method in ("random", "icl") else library.chosen


def _tune(
    sandwich: Sandwich, library: Library, protocol: Protocol, seed: int
) -> tuple[Tensor, dict[str, str | None], dict[str, Any]]:
    """Return the x that is best on the validation threads, the cloud's replies there, and notes."""
    meter = sandwich.meter
    assert meter
    rows = list(library.rows)
    random.Random(seed).shuffle(rows)
    validation = rows[: protocol.selection]
    upper = [LabelledTrace(Trace(row), row) for row in rows[protocol.selection :]]
    errors = partial(dissimilarities, library.embed)
    recipe = replace(
        RERUN_RECIPE,
        rounds=protocol.rounds,
        steps=protocol.steps,
        pairs=protocol.pairs,
        hint_rate=protocol.rate,
        radius=0.5,
        differing=0,
        y_batch=0,
    )
    problem = SandwichProblem(sandwich, upper, [], recipe, errors)
    solver = problem.solver(seed)

    def validate() -> _Checkpoint:
        traces = replace(sandwich, x=solver.x).run(validation)
        replies = [trace.read or "" for trace in traces]
        similarity = fmean(library.embed.similarities(replies, [row.answer for row in validation]))
        print(f"  {meter.paid_calls} calls: similarity {similarity:.3f}", flush=True)
        return _Checkpoint(similarity, solver.x.clone(), traces)

    checkpoints = [validate()]
    for _ in problem.rounds(solver, reserve=len(validation)):
        checkpoints.append(validate())
    best = max(checkpoints, key=lambda checkpoint: checkpoint.similarity)
    notes = {
        "paid_calls": meter.paid_calls,
        "curve": [checkpoint.similarity for checkpoint in checkpoints],
        "weights": best.x.tolist(),
    }
    return best.x, {trace.row.fields["thread"]: trace.read for trace in best.traces}, notes


def _judged(
    embed: Embedder,
    judge: Meter | None,
    dialogues: Sequence[Dialogue],
    replies: list[str],
    plain_replies: list[str],
) -> dict[str, Any]:
    """Compare each reply with the one that the cloud writes with no examples."""
    truths = [dialogue.reply for dialogue in dialogues]
    similarity = embed.similarities(replies, truths)
    plain_similarity = embed.similarities(plain_replies, truths)
    chrf = judges.chrf(replies, truths)
    plain_chrf = judges.chrf(plain_replies, truths)
    if judge:
        wins = judges.by_llm(judge, truths, replies, plain_replies)
    else:
        wins = judges.by_scores(similarity, plain_similarity)
    chrf_wins = judges.by_scores(chrf, plain_chrf)
    scores = {
        "win_rate": wins,
        "chrf_win_rate": chrf_wins,
        "similarity": similarity,
        "chrf": chrf,
        "plain_similarity": plain_similarity,
        "plain_chrf": plain_chrf,
    }
    return {
        "metrics": {name: fmean(values) for name, values in scores.items()},
        "test_hashes": [dialogue.hash for dialogue in dialogues],
        "companies": [COMPANIES.index(dialogue.company) for dialogue in dialogues],
        "test_scores": wins,
        "controls": {"chrf": {"test_scores": chrf_wins}},
    }
