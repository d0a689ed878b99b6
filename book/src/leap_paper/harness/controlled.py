"""Testing the sandwich of `leap tune`, with controls that show where its gain comes from."""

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
    """Tune within `budget` calls. Return the sandwich, the test traces and the record's results."""
    meter = setup.meter()
    with meter.within(budget):
        trained = train(plan, meter, setup.place)
    fit = trained.fit
    sandwich = fit.policy.sandwich(trained.edge, meter)
    tuning_calls = meter.paid_calls

    # Save the tuned folder and serve it, so that the scores are those of `leap predict`.
    with TemporaryDirectory() as folder:
        save_edge(scratch_folder(Path(folder), layout.EDGE), trained.edge)
        commit_folder(Path(folder), trained.manifest)
        server = Server.opened(Path(folder), device=setup.device)
        server.meter = Meter(meter.cloud, meter.ledger)
        field_of_column = field_names(plan.inputs)
        test_inputs = (
            {column: row.fields[field] for column, field in field_of_column.items()} for row in test
        )
        predictions = list(Tuned(server).stream(test_inputs))

    # The controls need traces, so the same rows also go through the sandwich itself.
    edge_traces = sandwich.look(test)
    traces = list(sandwich.route(edge_traces))
    test_calls = meter.paid_calls - tuning_calls
    untuned = fit.untuned.sandwich(fit.untuned_edge, meter)
    controls = {
        "edge": [trace.answer for trace in edge_traces],
        "cloud_where_sent": [trace.read if trace.is_sent else trace.answer for trace in traces],
        "shuffled_replies": _with_shuffled_replies(sandwich, traces, plan.options.seed),
        "untuned": [trace.answer for trace in untuned.route(fit.untuned_edge.valued(edge_traces))],
    }
    results = scored([prediction["answer"] for prediction in predictions]) | {
        "controls": {name: scored(answers) for name, answers in controls.items()},
        "training_rows": len(plan.splits.training),
        "paid_calls": tuning_calls,
        "test_calls": test_calls,
        "usage": dict(meter.usage),
        "policy": asdict(fit.policy),
        "untuned_policy": asdict(fit.untuned),
        "reason": fit.reason,
        "curve": fit.curve,
        "sent": [int(prediction["route"] == "cloud") for prediction in predictions],
        "confidence": thousandths(traces),
        "edge_confidence": thousandths(edge_traces),
    }
    return sandwich, traces, results


def thousandths(traces: Sequence[Trace]) -> list[int]:
    """Return each trace's confidence as a whole number of thousandths."""
    return [round(1000 * trace.confidence) for trace in traces]


def _with_shuffled_replies(
    sandwich: Sandwich, traces: Sequence[Trace], seed: int
) -> list[str | None]:
    """Return the answers when each sent row gets another's reply. The head is not refitted."""
    sent = [trace for trace in traces if trace.is_sent]
    # Each row takes from the next one in a random cycle.
    cycle = random.Random(derive_seed(seed, "replies")).sample(sent, len(sent))
    donor_of = dict(zip(cycle, cycle[1:] + cycle[:1], strict=True))
    swapped = [replace(trace, second=donor_of[trace].second) for trace in sent]
    replies = [donor_of[trace].reply for trace in sent]
    concluded = iter(sandwich.conclude(sandwich.hear(swapped, replies)))
    return [next(concluded).answer if trace.is_sent else trace.answer for trace in traces]
