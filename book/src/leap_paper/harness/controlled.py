"""The sandwich of `leap tune` on test rows, with the controls that say what earns its gain."""

import random
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from leap_app.serving.server import Server
from leap_app.serving.tuned import Tuned
from leap_app.storage import layout
from leap_app.storage.folder import commit_folder, scratch_folder
from leap_app.storage.weights import save_edge
from leap_app.tuning.fit_selected import train
from leap_app.tuning.plan import Plan
from leap_app.tuning.prompts import field_names
from leap_core.cloud.meter import Meter
from leap_core.sandwich import Sandwich, Trace
from leap_core.seeds import derive_seed
from leap_core.task import Row
from leap_paper.harness.setup import Setup

Scorer = Callable[[Sequence[str | None]], dict[str, Any]]  # from answers to a record's scores


def tune_and_test(
    plan: Plan, test: Sequence[Row], scored: Scorer, setup: Setup, budget: int
) -> tuple[Sandwich, list[Trace], dict[str, Any]]:
    """The sandwich, the test rows' traces, and the record's results."""
    meter = setup.meter()
    with meter.within(budget):
        trained = train(plan, meter, setup.place)
    fit = trained.fit
    sandwich = fit.policy.sandwich(trained.edge, meter)
    tuning_calls = meter.paid_calls
    with TemporaryDirectory() as out:  # the scores are those of `leap predict`
        save_edge(scratch_folder(Path(out), layout.EDGE), trained.edge)
        commit_folder(Path(out), trained.manifest)
        server = Server.opened(Path(out), device=setup.device)
        server.meter, names = Meter(meter.cloud, meter.ledger), field_names(plan.inputs).items()
        lines = list(Tuned(server).stream({c: row.fields[n] for c, n in names} for row in test))
    kept = sandwich.look(test)
    traces = list(sandwich.route(kept))  # the same again, for the controls
    test_calls = meter.paid_calls - tuning_calls
    untuned = fit.untuned.sandwich(fit.untuned_edge, meter)
    controls = {
        "edge": [trace.answer for trace in kept],
        "cloud_where_sent": [trace.read if trace.is_sent else trace.answer for trace in traces],
        "shuffled_replies": _with_shuffled_replies(sandwich, traces, plan.options.seed),
        "untuned": [trace.answer for trace in untuned.route(fit.untuned_edge.valued(kept))],
    }
    results = scored([line["answer"] for line in lines]) | {
        "controls": {name: scored(answers) for name, answers in controls.items()},
        "training_rows": len(plan.splits.training),
        "paid_calls": tuning_calls,
        "test_calls": test_calls,
        "usage": dict(meter.usage),
        "policy": asdict(fit.policy),
        "untuned_policy": asdict(fit.untuned),
        "reason": fit.reason,
        "curve": fit.curve,
        "sent": [int(line["route"] == "cloud") for line in lines],
        "confidence": thousandths(traces),
        "edge_confidence": thousandths(kept),
    }
    return sandwich, traces, results


def thousandths(traces: Sequence[Trace]) -> list[int]:
    return [round(1000 * trace.confidence) for trace in traces]


def _with_shuffled_replies(
    sandwich: Sandwich, traces: Sequence[Trace], seed: int
) -> list[str | None]:
    """Each row that was sent gets the reply to another, and the head stays as it is."""
    sent = [trace for trace in traces if trace.is_sent]
    order = random.Random(derive_seed(seed, "replies")).sample(sent, len(sent))
    others = dict(zip(order, order[1:] + order[:1], strict=True))
    swapped = [replace(trace, second=others[trace].second) for trace in sent]
    found = iter(sandwich.conclude(sandwich.hear(swapped, [others[t].reply for t in sent])))
    return [(next(found) if trace.is_sent else trace).answer for trace in traces]
