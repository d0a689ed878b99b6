"""The sandwich of `leap tune` on test rows, with the controls that say what earns its gain."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from leap_core.agent.selected.edge import View
from leap_core.agent.selected.sandwich import Policy, SelectedSandwich, Verdict
from leap_core.cloud.meter import Meter
from leap_core.seeds import derive_seed
from leap_core.tasks.task import Row
from leap_core.tuning.folder import read_manifest
from leap_core.tuning.plan import Plan
from leap_core.tuning.selected import Trained, describe, train, write
from leap_core.tuning.serving import Line, Source
from leap_core.tuning.serving_selected import SelectedServer
from leap_core.tuning.task_from_rows import field_names
from leap_core.tuning.tuned import Tuned
from leap_paper.harness.setup import Setup

Scorer = Callable[[Sequence[str | None]], dict[str, Any]]  # from answers to a record's scores


@dataclass(frozen=True)
class Tested:
    sandwich: SelectedSandwich
    policy: Policy
    views: list[View]
    verdicts: list[Verdict]
    results: dict[str, Any]  # for the record


def tune_and_test(
    plan: Plan, test: Sequence[Row], scored: Scorer, setup: Setup, budget: int
) -> Tested:
    meter = setup.meter()
    with meter.within(budget):
        trained = train(plan, meter, setup.place)
    sandwich, tuning, tuning_calls = trained.sandwich, trained.tuning, meter.paid_calls
    lines = _predicted(plan, trained, test, setup)
    views = sandwich.edge.look([Row(row.fields) for row in test])
    verdicts = sandwich.run(views, tuning.policy)  # the same again, for the controls
    test_calls = meter.paid_calls - tuning_calls
    controls = {
        "edge": [view.answer for view in views],
        "cloud_where_sent": [v.exchange.read if v.exchange else v.answer for v in verdicts],
        "shuffled_replies": _with_shuffled_replies(sandwich, verdicts, tuning.policy, plan.seed),
        "untuned": [each.answer for each in sandwich.run(views, tuning.untuned)],
    }
    results = scored([line["answer"] for line in lines]) | {
        "controls": {name: scored(answers) for name, answers in controls.items()},
        "training_rows": len(plan.training),
        "paid_calls": tuning_calls,
        "test_calls": test_calls,
        "usage": dict(meter.usage),
        "policy": tuning.policy.stored(),
        "untuned_policy": tuning.untuned.stored(),
        "reason": tuning.reason,
        "curve": tuning.curve,
        "sent": [int(line["route"] == "cloud") for line in lines],
        "confidence": thousandths(verdicts),
        "edge_confidence": thousandths(views),
    }
    return Tested(sandwich, tuning.policy, views, verdicts, results)


def _predicted(plan: Plan, trained: Trained, test: Sequence[Row], setup: Setup) -> list[Line]:
    """The lines of `leap predict`, from a folder and from rows that have no label."""
    names = field_names(plan.inputs)
    rows = [{column: row.fields[name] for column, name in names.items()} for row in test]
    with TemporaryDirectory() as out:
        write(Path(out), describe(plan, trained) | {"report": {}}, trained.sandwich.edge)
        meter = Meter(trained.sandwich.meter.cloud, trained.sandwich.meter.ledger)
        source = Source(Path(out), read_manifest(Path(out)), None, None, setup.place, None, meter)
        return list(Tuned(SelectedServer(source)).stream(rows))


def thousandths(answered: Sequence[Verdict | View]) -> list[int]:
    return [round(1000 * each.confidence) for each in answered]


def _with_shuffled_replies(
    sandwich: SelectedSandwich, verdicts: Sequence[Verdict], policy: Policy, seed: int
) -> list[str | None]:
    """Each row that was sent gets the reply to another, and the head stays as it is."""
    sent = [each.exchange for each in verdicts if each.exchange]
    order = random.Random(derive_seed(seed, "replies")).sample(sent, len(sent))
    others = dict(zip(order, order[1:] + order[:1], strict=True))
    views, hints = [each.view for each in sent], [each.hint for each in sent]
    heard = sandwich.hear(views, hints, [others[each].reply for each in sent])
    found = iter(sandwich.conclude(heard, policy))
    return [(next(found) if each.exchange else each).answer for each in verdicts]
