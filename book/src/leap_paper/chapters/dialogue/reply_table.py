"""Table 4 on a reply table: the cloud answers every dialogue with every pair of examples.

A dialogue has five retrieved candidates, and so ten pairs. With all ten replies at hand, the win
rate of ICL, which draws a pair at random, is exact, and a seed of tuning needs no further call.

The design was fixed before the table was built. Its win rate by embedding similarity decides the
paper's claim, whichever way it falls. No setting below was searched on these dialogues' replies.
"""

import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np
import torch

from leap_core.candidates import CandidateHinter
from leap_core.cloud.meter import Meter
from leap_core.errors import InputError
from leap_core.models.embeddings import DEFAULT_EMBEDDER, Embedder
from leap_core.problem import Recipe, SandwichProblem
from leap_core.sandwich import Hinter
from leap_core.seeds import derive_seed
from leap_core.storage import digest
from leap_core.task import Row, Task
from leap_paper.chapters.dialogue import judges
from leap_paper.chapters.dialogue.parts import (
    CANDIDATES,
    SHOWN,
    Library,
    Speech,
    as_row,
    dissimilarities,
    without_speaker,
)
from leap_paper.chapters.reply_tables.table import ReplyTable
from leap_paper.datasets.dialogue import COMPANIES, Dialogue, folds, sampled_dialogues
from leap_paper.harness.parameters import integers
from leap_paper.harness.setup import Setup
from leap_paper.records import versions
from leap_paper.records.job import Calls, Job, combined_version

EXPERIMENT = "dialogue_table"
METHOD_VERSION = 1
CLOUD = "google/flan-t5-small"
TEMPLATE = "{last}\n{hint}Write the support agent's reply, like the examples."
PLAIN_TEMPLATE = "{last}\nWrite the support agent's reply."
SEEDS = 10
# Pairs of candidates by their rank in retrieval. The first, the two nearest, is where x starts.
PAIRS = list(combinations(range(CANDIDATES), SHOWN))
_COPIED_CHARACTERS = 40  # about eight words, which is more than a stock greeting


@dataclass(frozen=True)
class Protocol:
    threads: int = 100  # at most, of each company
    reply_tokens: int = 32
    random_draws: int = 2  # pairs of any of the company's dialogues, for the baseline Random
    folds: int = 10
    steps: int = 64
    pairs: int = 24  # of perturbed points, in each step
    # As in the studies on GPT-4's reply tables.
    rate: float = 0.1
    radius: float = 1.0


_PROTOCOLS = {
    "smoke": Protocol(threads=8, reply_tokens=4, random_draws=1, folds=16, steps=1, pairs=2),
    "laptop": Protocol(),
    "paper": Protocol(threads=700),  # about 4,000 dialogues can rule out a gain of 1 point
}


def job(setup: Setup, seeds: object = None) -> Job:
    """One job, which builds the table and runs every seed on it."""
    setup = replace(setup, usual_cloud=CLOUD)
    is_smoke = setup.scale == "smoke"
    protocol = _PROTOCOLS[setup.scale]
    usual_seeds = list(range(1 if is_smoke else SEEDS))
    seed_list = usual_seeds if seeds is None else integers("table_seeds", seeds)
    departures = {} if seed_list == usual_seeds else {"table_seeds": ",".join(map(str, seed_list))}
    settings = {
        "dataset": "twcs",
        "method": "table",
        "seed": seed_list[0],
        "seeds": seed_list,
        "protocol": asdict(protocol),
        "templates": [TEMPLATE, PLAIN_TEMPLATE],
        "edge": DEFAULT_EMBEDDER,
    }

    def dialogues() -> list[Dialogue]:
        return sampled_dialogues(protocol.threads, is_invented=is_smoke)

    def compute() -> dict[str, Any]:
        return compare(dialogues(), setup.meter(), setup.embedder(), protocol, seed_list)

    def fingerprint() -> str:
        return digest([dialogue.hash for dialogue in dialogues()])

    inputs = setup.inputs(fingerprint, embedder=DEFAULT_EMBEDDER)
    calls_per_dialogue = len(PAIRS) + protocol.random_draws + 1
    calls = Calls(testing=calls_per_dialogue * protocol.threads * len(COMPANIES))
    version = combined_version(METHOD_VERSION, versions.SOLVER)
    table_job = setup.job(EXPERIMENT, version, settings, compute, inputs, calls, departures)
    return replace(table_job, command="leap reproduce dialogue")


def compare(
    dialogues: Sequence[Dialogue],
    meter: Meter,
    embed: Embedder,
    protocol: Protocol,
    seeds: Sequence[int],
) -> dict[str, Any]:
    """Build the table, judge every cell, and cross-validate the choice of examples on it.

    In the result, a dialogue's cells are its ten pairs and then its random draws. `choices` has
    the cell that the tuned weights chose, for each seed and held-out dialogue.
    """
    rows = [as_row(dialogue, shown_turns=1) for dialogue in dialogues]
    library = Library(rows, embed)
    candidates = [library.retrieved(row) for row in rows]
    if any(len(retrieved) < CANDIDATES for retrieved in candidates):
        raise InputError(f"The reply table needs {CANDIDATES + 1} threads of each company.")
    task = Task("text", "token_f1", TEMPLATE, PLAIN_TEMPLATE, reply_tokens=protocol.reply_tokens)
    hints = [_hints(row, library, protocol.random_draws) for row in rows]
    replies, plain_replies = _ask(meter, task, rows, hints)

    pair_count = len(PAIRS)
    table = ReplyTable(
        task,
        rows,
        [row_hints[:pair_count] for row_hints in hints],
        [row_replies[:pair_count] for row_replies in replies],
    )
    # A pair's features are the sum of its two examples', so the best pair is the best two.
    features = torch.stack(list(map(library.features, rows, candidates)))
    hinter = table.hinter(features[:, torch.tensor(PAIRS)].sum(dim=2))
    row_numbers = {row.fields["thread"]: number for number, row in enumerate(rows)}
    neighbours = [{row_numbers[row.fields["thread"]] for row in near} for near in candidates]

    results = _judged(rows, replies, plain_replies, embed)
    results["copied_share"] = _copied_share(hints, replies)
    results["companies"] = [COMPANIES.index(dialogue.company) for dialogue in dialogues]
    results["choices"] = []
    results["folds"] = []
    for seed in seeds:
        print(f"dialogue on the reply table, seed {seed}", flush=True)
        choices = np.zeros(len(rows), dtype=int)
        for fold_number, fold in enumerate(folds(dialogues, protocol.folds, seed)):
            held_out = [row_numbers[dialogue.hash] for dialogue in fold]
            training = training_rows(neighbours, held_out)
            fold_seed = derive_seed(seed, "fold", fold_number)
            x, calls = _tune(table, hinter, training, embed, protocol, fold_seed)
            choices[held_out] = hinter.scores(held_out, x).argmax(dim=1).tolist()
            weights = [round(weight, 2) for weight in x.tolist()]
            results["folds"].append({"rows": len(training), "calls": calls, "weights": weights})
        results["choices"].append(choices.tolist())
    rates = method_scores(results, "wins")
    results["metrics"] = {f"{name}_win_rate": float(wins.mean()) for name, wins in rates.items()}
    return results


def training_rows(neighbours: Sequence[set[int]], held_out: Sequence[int]) -> list[int]:
    """Return the rows outside the fold that have no candidate inside it.

    All folds share one table. Without this, a held-out dialogue's real reply would be seen in
    training, as an example for another dialogue.
    """
    return [
        number
        for number, candidates in enumerate(neighbours)
        if number not in held_out and candidates.isdisjoint(held_out)
    ]


def method_scores(results: dict[str, Any], measure: str) -> dict[str, np.ndarray]:
    """Return each method's score on each dialogue, with shape (seeds, dialogues).

    `measure` is "wins", "chrf_wins" or "similarities". A method that is not tuned has one seed.
    """
    cells = np.array(results[measure])
    dialogue_numbers = np.arange(len(cells))
    return {
        "random": cells[None, :, len(PAIRS) :].mean(axis=2),
        "icl": cells[None, :, : len(PAIRS)].mean(axis=2),
        "retrieved": cells[None, :, 0],
        "hint-only": cells[dialogue_numbers, np.array(results["choices"])],
    }


def _hints(row: Row, library: Library, random_draws: int) -> list[str]:
    """The hint of each of the row's cells: the real replies of two other dialogues."""
    retrieved = library.retrieved(row)
    shown = [[retrieved[rank] for rank in pair] for pair in PAIRS]
    generator = random.Random(derive_seed(0, "random", row.fields["thread"]))
    shown += [generator.sample(library.others(row), SHOWN) for _ in range(random_draws)]
    # The nearer example comes last, next to the instruction.
    return ["".join(f"Example reply: {e.answer}\n" for e in reversed(pair)) for pair in shown]


def _ask(
    meter: Meter, task: Task, rows: Sequence[Row], hints: Sequence[list[str]]
) -> tuple[list[list[str]], list[str]]:
    """Return the cloud's reply in each cell, and its reply to each row with no examples."""
    prompter = Hinter(task, meter.cloud.fits)
    requests = [
        prompter.noted(row, hint).request
        for row, row_hints in zip(rows, hints, strict=True)
        for hint in row_hints
    ]
    requests += [prompter.noted(row, "", task.manual_template).request for row in rows]
    texts = (without_speaker(reply.text) for reply in meter.ask(requests))
    replies = [[next(texts) for _ in row_hints] for row_hints in hints]
    return replies, list(texts)


def _judged(
    rows: Sequence[Row], replies: Sequence[list[str]], plain_replies: list[str], embed: Embedder
) -> dict[str, Any]:
    """Compare every cell with the row's reply with no examples, by both judges."""
    embed([reply for row_replies in replies for reply in row_replies] + plain_replies)
    results: dict[str, Any] = {"wins": [], "chrf_wins": [], "similarities": []}
    for row, row_replies, plain_reply in zip(rows, replies, plain_replies, strict=True):
        texts = [plain_reply, *row_replies]
        truths = [row.answer] * len(texts)
        plain_similarity, *similarities = embed.similarities(texts, truths)
        plain_chrf, *chrfs = judges.chrf(texts, truths)
        cell_count = len(row_replies)
        results["wins"].append(judges.by_scores(similarities, [plain_similarity] * cell_count))
        results["chrf_wins"].append(judges.by_scores(chrfs, [plain_chrf] * cell_count))
        results["similarities"].append([round(value, 3) for value in similarities])
    return results


def _copied_share(hints: Sequence[list[str]], replies: Sequence[list[str]]) -> float:
    """The share of cells whose reply opens with words that are copied from an example."""
    return fmean(
        len(reply) >= _COPIED_CHARACTERS and reply[:_COPIED_CHARACTERS] in hint
        for row_hints, row_replies in zip(hints, replies, strict=True)
        for hint, reply in zip(row_hints, row_replies, strict=True)
    )


def _tune(
    table: ReplyTable,
    hinter: CandidateHinter,
    training: Sequence[int],
    embed: Embedder,
    protocol: Protocol,
    seed: int,
) -> tuple[torch.Tensor, int]:
    """Run the two-point estimator from x = 0. Return the last x, and the distinct cells asked."""
    sandwich = table.sandwich(hinter, Speech(table.task))
    recipe = Recipe(
        rounds=1,
        steps=protocol.steps,
        pairs=protocol.pairs,
        hint_rate=protocol.rate,
        radius=protocol.radius,
        differing=0,
        y_batch=0,
    )
    errors = partial(dissimilarities, embed)
    solver = SandwichProblem(sandwich, table.examples(training), [], recipe, errors).solver(seed)
    solver.run_round()
    assert sandwich.meter
    return solver.x, sandwich.meter.paid_calls
