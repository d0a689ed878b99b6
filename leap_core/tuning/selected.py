"""Tuning with selected hints, into a folder.

There is no checkpoint: a stopped run starts again, and takes its replies from the ledger.
"""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

from leap_core import migrate
from leap_core.agent.selected.assembly import make_edge
from leap_core.agent.selected.edge import Edge, View
from leap_core.agent.selected.folds import folds
from leap_core.agent.selected.library import text_of
from leap_core.agent.selected.sandwich import SelectedSandwich, Verdict
from leap_core.agent.selected.sizes import FOLDS, MOST_CALLS
from leap_core.agent.selected.training import METHOD_VERSION, Trainer, Tuning
from leap_core.cloud.connect import connect, precision_of
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.models.embeddings import Embedder
from leap_core.models.loading import model_folder, model_revision
from leap_core.storage import flush_to_disk
from leap_core.tasks.metrics import overall
from leap_core.tasks.task import Row, Splits
from leap_core.tuning import folder as layout
from leap_core.tuning import report, rivals
from leap_core.tuning.encoders import second_encoder
from leap_core.tuning.folder import EDGE, ROWS, TENSORS
from leap_core.tuning.plan import Plan
from leap_core.tuning.progress import progress, say
from leap_core.tuning.tfidf import tfidf_answers


@dataclass(frozen=True)
class Trained:
    sandwich: SelectedSandwich
    tuning: Tuning
    models: dict[str, str]  # the local ones, by role
    encoder: str  # why it was chosen, if there was a choice


def train(plan: Plan, meter: Meter, device: torch.device) -> Trained:
    """The one way to tune with selected hints, for `leap tune`, the classifier and the book."""
    say(f"Fitting the edge on {len(plan.training)} rows, with no calls.")
    encoder, edge, views, why = _rehearsed(plan, device)
    sandwich = SelectedSandwich(plan.task, edge, meter)
    most_calls = min(meter.budget or MOST_CALLS, MOST_CALLS)
    say(f"Tuning with at most {most_calls} calls.")
    with progress(meter, most_calls, "Tuning"):
        tuning = Trainer(sandwich, views, plan.seed).train()
    edge.fit(plan.training, plan.seed)
    writer = {"edge": plan.edge} if plan.task.kind != "choice" else {}
    return Trained(sandwich, tuning, {"encoder": encoder, **writer}, why)


def _rehearsed(plan: Plan, device: torch.device) -> tuple[str, Edge, list[View], str]:
    """The encoder's name, the edge on it, its views of held-out rows, and why it is that one."""
    task, mean_of = plan.task, migrate.mean_of(plan.version)
    writer = model_folder(plan.edge) if task.kind != "choice" else None
    embeds = {
        plan.encoder: Embedder(model_folder(plan.encoder, None, not mean_of), device, mean_of)
    }
    may_choose, why = plan.settings.get("chooses_encoder"), ""
    if may_choose and (second := second_encoder(embeds[plan.encoder], plan.training)):
        # Where answers are written it only finds solved rows, which no score of the edge shows.
        embeds = ({} if writer else embeds) | {second: Embedder(model_folder(second), device)}
        why = f"The encoder is {second}, because many rows do not look English."
    edges = {
        name: make_edge(task, each, plan.options.examples, writer) for name, each in embeds.items()
    }
    views = {name: edge.rehearse(plan.training, plan.seed) for name, edge in edges.items()}
    scores = {
        name: overall(task, [view.row for view in own], [view.answer for view in own])
        for name, own in views.items()
    }
    best, *others = sorted(scores, key=lambda name: -scores[name])
    for other in others:
        why = f"The encoder is {best}, which scored {scores[best]:.1%} on cross-validated rows, "
        why += f"against {scores[other]:.1%} for {other}."
    if why:
        say(why)
    return best, edges[best], views[best], why


def describe(plan: Plan, trained: Trained) -> dict[str, Any]:
    """All that predicting needs, besides what the edge stores."""
    return {
        "format_version": layout.SELECTED_VERSION,
        "hints": "selected",
        "method_version": METHOD_VERSION,
        "settings": plan.settings,
        "budget": plan.budget,
        "models": trained.models,
        "served_model": trained.sandwich.meter.served_model,
        "cloud_precision": precision_of(trained.sandwich.meter.cloud),
        "revisions": {
            role: model_revision(name, not migrate.mean_of(plan.version))
            for role, name in trained.models.items()
        },
        "inputs": plan.inputs,
        "label": plan.label,
        "task": plan.task.stored(),
        "policy": trained.tuning.policy.stored(),
    }


def tune_and_save(plan: Plan, out: Path, ledger: Ledger, device: torch.device) -> Meter:
    cloud = connect(plan.cloud, plan.base_url, device, plan.options.cloud_options)
    meter = Meter(cloud, ledger, plan.budget)
    with meter.reserving(plan.reserved):
        trained = train(plan, meter, device)
    write(out, describe(plan, trained) | {"report": _report(plan, trained)}, trained.sandwich.edge)
    return meter


def write(out: Path, manifest: dict[str, Any], edge: Edge) -> None:
    plain, tensors = edge.stored()
    partial = out / layout.SCRATCH / EDGE
    partial.mkdir(parents=True, exist_ok=True)
    (partial / ROWS).write_text(json.dumps(plain))
    # Copied, because safetensors refuses views of one tensor.
    own = {name: each.detach().cpu().clone().contiguous() for name, each in tensors.items()}
    (partial / TENSORS).write_bytes(save(own))
    for path in partial.iterdir():
        flush_to_disk(path)
    (out / layout.MANIFEST).unlink(missing_ok=True)
    shutil.rmtree(out / EDGE, ignore_errors=True)
    partial.rename(out / EDGE)
    layout.write_manifest(out, manifest, [EDGE])


def _report(plan: Plan, trained: Trained) -> dict[str, Any]:
    sandwich, tuning, meter = trained.sandwich, trained.tuning, trained.sandwich.meter
    say(f"Comparing on {plan.compared} held-out rows.")
    with progress(meter, meter.paid_calls + plan.reserved, "Comparing"):
        if plan.splits.test:
            views = sandwich.edge.look(plan.splits.test)
        else:
            views = tuning.views[: plan.compared]
        unasked = [view for view in views if view not in tuning.verdicts]
        known = tuning.verdicts | dict(
            zip(unasked, sandwich.run(unasked, tuning.policy), strict=True)
        )
        verdicts = [known[view] for view in views]
        rows = [view.row for view in views]
        left_out = rivals.left_out(plan, meter.cloud.fits, rows)
        answers = _answers(plan, meter, views, verdicts, left_out)
    texts = map(text_of, plan.training + plan.splits.test)
    flaws = [(not sandwich.edge.embed.fits(t), sandwich.edge.embed.cannot_spell(t)) for t in texts]
    return report.of_run(plan, meter, rows, answers, left_out) | {
        "hints": "selected",
        "form": tuning.policy.form,
        "reason": tuning.reason,
        "encoder": trained.encoder,
        "share_sent": sum(verdict.exchange is not None for verdict in verdicts) / len(rows),
        "shortened_rows": sum(too_long for too_long, _ in flaws),
        "rows_with_unknown_tokens": sum(unspelt for _, unspelt in flaws),
        "out_of_budget": tuning.out_of_budget,
        "best_round": max(
            (p["round"] for p in tuning.curve if p["x"] == tuning.policy.x), default=0
        ),
        "curve": tuning.curve,
    }


def _answers(
    plan: Plan,
    meter: Meter,
    views: Sequence[View],
    verdicts: Sequence[Verdict],
    left_out: dict[str, str],
) -> dict[str, list[str | None]]:
    answers = {
        report.SANDWICH: [verdict.answer for verdict in verdicts],
        report.EDGE: [view.answer for view in views],
    }
    found: dict[str, dict[int, str | None]] = {}
    for training, rows in _trials(plan, [view.row for view in views]):
        given: dict[str, Sequence[str | None]] = {}
        given[report.TFIDF] = tfidf_answers(plan.task, Splits([], training, [], rows))
        for name, solved in ((report.PLAIN, []), (report.FEW_SHOT, training)):
            if name not in left_out:
                given[name] = rivals.answers(plan, meter, rows, solved)
        for name, own in given.items():
            found.setdefault(name, {}).update(zip(map(id, rows), own, strict=True))
    return answers | {name: [own[id(v.row)] for v in views] for name, own in found.items()}


def _trials(plan: Plan, compared: list[Row]) -> list[tuple[list[Row], list[Row]]]:
    """The rows that a rival may learn from, and those that it answers: the edge's own folds."""
    if plan.splits.test:
        return [(plan.training, compared)]
    rows, wanted, trials = plan.training, set(map(id, compared)), []
    for fold in map(set, folds(plan.task, rows, FOLDS, plan.seed)):
        others = [row for i, row in enumerate(rows) if i not in fold]
        trials.append((others, [rows[i] for i in sorted(fold) if id(rows[i]) in wanted]))
    return [(others, own) for others, own in trials if own]
