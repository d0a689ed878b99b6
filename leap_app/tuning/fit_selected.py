"""Tuning with selected hints.

There is no checkpoint: a stopped run starts again, and takes its replies from the ledger.
"""

import random
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from leap_app import defaults
from leap_app.progress import progress, say
from leap_app.serving.shares import percentiles
from leap_app.storage import layout
from leap_app.storage.folder import scratch_folder
from leap_app.storage.weights import save_edge
from leap_app.tuning import baselines, fit_pool, report
from leap_app.tuning.manifest import describe_run
from leap_app.tuning.plan import Plan
from leap_core.cloud.meter import Meter
from leap_core.errors import Unavailable
from leap_core.metrics import overall
from leap_core.models.embeddings import Embedder
from leap_core.models.language_model import LanguageModel
from leap_core.models.loading import model_folder
from leap_core.sandwich import LabelledTrace, Trace
from leap_core.selected.edge import LearningEdge
from leap_core.selected.fit import METHOD_VERSION, Policy, Tuning
from leap_core.selected.folds import folds
from leap_core.selected.label_edge import LabelEdge
from leap_core.selected.option_edge import OptionEdge
from leap_core.selected.sizes import FOLDS, MOST_CALLS, POOL, POOL_BESIDE_A_PILE
from leap_core.selected.teach import Teacher
from leap_core.selected.trials import Bench
from leap_core.selected.writing_edge import WritingEdge
from leap_core.task import Row, Task

_SAMPLED_ROWS, _SAMPLED_WORDS = 1000, 50
_UNKNOWN_WORDS = 0.4  # of a row's words, from which on it is hardly English
_FOREIGN_ROWS = 0.15  # English sets, film reviews and tweets among them, stay under a tenth


@dataclass(frozen=True)
class Trained:
    edge: LearningEdge
    policy: Policy
    out_of_fold: list[LabelledTrace]
    tuning: Tuning | None  # none if no solved row could be sent
    manifest: dict[str, Any]  # without the comparison
    teacher: Teacher | None = None


def tune(
    plan: Plan, meter: Meter, device: torch.device, out: Path, embed: Embedder | None = None
) -> dict[str, Any]:
    """The manifest. The edge, and any answers to a pile, are left in the folder's scratch."""
    with meter.reserving(plan.reserved):
        trained = train(plan, meter, device, embed)
    found = _compared(plan, meter, trained) | trained.manifest["report"]
    save_edge(scratch_folder(out, layout.EDGE), trained.edge)
    if trained.teacher:
        fit_pool.write_answers(scratch_folder(out) / layout.ANSWERS, plan, trained.teacher)
    return trained.manifest | {"report": found}


def train(plan: Plan, meter: Meter, device: torch.device, embed: Embedder | None = None) -> Trained:
    """For `leap tune`, the classifier and the book. `embed` is the encoder, if it is loaded."""
    rows, seed, tuning, teacher = plan.splits.training, plan.options.seed, None, None
    say(f"Fitting the edge on {len(rows)} rows, with no calls.")
    encoder, edge, out_of_fold, why = _rehearsed(plan, device, embed)
    if out_of_fold and plan.makes_calls:
        tuning = _tuning(plan, meter, edge, out_of_fold)
    edge.fit(rows, seed)
    if plan.pool:
        teacher, out_of_fold, policy, reason = fit_pool.teach(
            plan, meter, edge, out_of_fold, tuning
        )
    else:
        assert tuning
        policy, reason = tuning.policy, tuning.reason
    models = {"encoder": encoder} | ({"edge": plan.edge} if plan.task.kind != "choice" else {})
    curve = tuning.curve if tuning else []
    found = {
        "hints": "selected",
        "form": policy.served,
        "reason": reason,
        "encoder": why,
        "out_of_budget": any(each and each.out_of_budget for each in (tuning, teacher)),
        "best_round": max((each["round"] for each in curve if each["x"] == policy.x), default=0),
        "curve": curve,
    } | ({"pile": fit_pool.report(plan, teacher)} if teacher else {})
    looked_at = teacher.looked_at() if teacher and not out_of_fold else [t for t, _ in out_of_fold]
    manifest = describe_run(plan, meter, METHOD_VERSION, models)
    manifest |= {"policy": asdict(policy), "sureness": percentiles(looked_at), "report": found}
    return Trained(edge, policy, out_of_fold, tuning, manifest, teacher)


def make_edge(task: Task, embed: Embedder, examples: bool, writer: Path | None) -> LearningEdge:
    """`writer` is the folder of the language model, which is needed where answers are written."""
    if writer:
        return WritingEdge(task, embed, examples, LanguageModel(writer, embed.device))
    return (LabelEdge if task.classifies else OptionEdge)(task, embed, examples)


def _tuning(
    plan: Plan, meter: Meter, edge: LearningEdge, out_of_fold: list[LabelledTrace]
) -> Tuning:
    """It leaves half of the calls to a pile."""
    most_calls = min((meter.budget or MOST_CALLS) // (2 if plan.pool else 1), MOST_CALLS)
    most_rows = POOL_BESIDE_A_PILE if plan.pool else POOL[1]
    say(f"Tuning with at most {most_calls} calls.")
    with progress(meter, most_calls, "Tuning"), meter.within(most_calls if plan.pool else None):
        bench = Bench(edge, meter)
        return Tuning(bench, out_of_fold, plan.options.seed, most_rows)


def _rehearsed(
    plan: Plan, device: torch.device, embed: Embedder | None
) -> tuple[str, LearningEdge, list[LabelledTrace], str]:
    """The encoder's name, the edge on it, its rehearsal, and why it is that encoder."""
    task, rows = plan.task, plan.splits.training
    writer, why = model_folder(plan.edge) if task.kind != "choice" else None, ""
    first = embed or Embedder(model_folder(plan.encoder), device)
    embeds = {plan.encoder: first}
    sample = rows if plan.is_judged else plan.to_learn
    if plan.settings.get("chooses_encoder") and (second := _second_encoder(first, sample)):
        # Where answers are written it only finds solved rows, which no score of the edge shows.
        embeds = embeds if plan.is_judged and not writer else {}
        embeds[second] = Embedder(model_folder(second), device)
        why = f"The encoder is {second}, because many rows do not look English."
    edges = {name: make_edge(task, e, plan.options.examples, writer) for name, e in embeds.items()}
    if not plan.is_judged:
        return *edges.popitem(), [], why
    out_of_folds = {
        name: edge.predict_out_of_fold(rows, plan.options.seed) for name, edge in edges.items()
    }
    scores = {
        name: overall(task, [truth for _, truth in own], [trace.answer for trace, _ in own])
        for name, own in out_of_folds.items()
    }
    best, *others = sorted(scores, key=lambda name: -scores[name])
    for other in others:
        why = f"The encoder is {best}, which scored {scores[best]:.1%} on cross-validated rows, "
        why += f"against {scores[other]:.1%} for {other}."
    if why:
        say(why)
    return best, edges[best], out_of_folds[best], why


def _second_encoder(english: Embedder, rows: Sequence[Row]) -> str | None:
    """The multilingual one, fetched only if the English one lacks many of the rows' words."""
    sample = rows[:_SAMPLED_ROWS]
    foreign = sum(_is_foreign(english, row.text) for row in sample) / len(sample)
    if foreign < _FOREIGN_ROWS:
        return None
    say(f"{foreign:.0%} of the rows do not look English, so a multilingual encoder is tried.")
    try:
        model_folder(defaults.MULTILINGUAL_ENCODER)
    except Unavailable as error:
        say(f"Warning: the English encoder stays, and may answer badly. {error}")
        return None
    return defaults.MULTILINGUAL_ENCODER


def _is_foreign(english: Embedder, text: str) -> bool:
    if not (words := re.findall(r"[^\W\d_]+", text)[:_SAMPLED_WORDS]):
        return False
    pieces = english.tokenizer(words, add_special_tokens=False).input_ids
    unknown = sum(len(own) != 1 or own[0] == english.tokenizer.unk_token_id for own in pieces)
    return unknown >= _UNKNOWN_WORDS * len(words)


def _compared(plan: Plan, meter: Meter, trained: Trained) -> dict[str, Any]:
    """On the test rows or, with none, on rehearsed rows that no choice was made on."""
    splits, edge, tuning = plan.splits, trained.edge, trained.tuning
    texts = [row.text for row in splits.training + splits.test + plan.to_learn]
    unread = {
        "shortened_rows": sum(not edge.embed.fits(text) for text in texts),
        "rows_with_unknown_tokens": sum(map(edge.embed.cannot_spell, texts)),
    }
    if not plan.compared:
        share = fmean(each < trained.policy.threshold for each in trained.manifest["sureness"])
        return report.of_run(plan, meter, [], {}, {}) | {"share_sent": share} | unread
    if splits.test:
        trials = [(splits.training, splits.test)]
        kept = trained.policy.sandwich(edge, meter).look(splits.test)
        parts = [(trained.policy, kept)]
    else:
        some = random.Random(plan.options.seed).sample(trained.out_of_fold, plan.compared)
        folded = tuning.cross_validated(plan.compared) if tuning else [(trained.policy, some)]
        parts = [(policy, [trace for trace, _ in own]) for policy, own in folded]
        rehearsed = {id(truth): trace for _, own in folded for trace, truth in own}
        trials = _folds_with(plan, set(rehearsed))
        kept = [rehearsed[id(row)] for _, own in trials for row in own]
    rows = [row for _, own in trials for row in own]
    say(f"Comparing on {len(rows)} held-out rows.")
    left_out, answered = baselines.left_out(plan, meter.cloud.fits, rows), dict[Trace, Trace]()
    with progress(meter, meter.paid_calls + plan.reserved, "Comparing"):
        for policy, part in parts:
            answered.update(zip(part, policy.sandwich(edge, meter).route(part), strict=True))
        answers = baselines.answers(plan, meter, trials, left_out)
    traces = [answered[trace] for trace in kept]
    answers[report.SANDWICH] = [trace.answer for trace in traces]
    answers[report.EDGE] = [trace.answer for trace in kept]
    share = fmean(trace.is_sent for trace in traces)
    results = report.of_run(plan, meter, rows, answers, left_out, any_sent=share > 0)
    return results | {"share_sent": share} | unread


def _folds_with(plan: Plan, wanted: set[int]) -> list[tuple[list[Row], list[Row]]]:
    """For each of the edge's own folds, the rows outside it and those in it whose id is wanted."""
    rows, trials = plan.splits.training, []
    for fold in map(set, folds(plan.task, rows, FOLDS, plan.options.seed)):
        if own := [rows[i] for i in sorted(fold) if id(rows[i]) in wanted]:
            trials.append(([row for i, row in enumerate(rows) if i not in fold], own))
    return trials
