"""The chapter's jobs. Each tunes a folder as `leap tune` does, and scores what it predicts."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from leap_app.defaults import DEFAULT_ENCODER
from leap_app.options import Options
from leap_app.serving.server import Server
from leap_app.serving.tuned import Tuned
from leap_app.storage.folder import commit_folder
from leap_app.tuning import fit_selected
from leap_app.tuning.plan import make_plan
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.models.embeddings import DEFAULT_EMBEDDER
from leap_core.models.loading import model_revision
from leap_core.selected.fit import METHOD_VERSION
from leap_core.selected.label_edge import LabelEdge
from leap_core.storage import digest
from leap_paper.chapters.strong import clouds, odd_rows
from leap_paper.datasets import banking77, clinc150, recordings
from leap_paper.datasets.labelled import LabelledSet, Table
from leap_paper.datasets.tickets import tickets
from leap_paper.harness.setup import Setup
from leap_paper.records.job import Job

SURE = 0.9
SIMULATED = [(right, errors) for right in (0.5, 0.75, 0.9) for errors in ("independent", "shared")]
SIMULATED += [(1.0, "independent")]
MANNERS = ("declines", "forced")
RECORDED = {"banking77": ("gpt-4", 3), "isear": ("gpt-3.5-turbo-1106", 5)}  # and rows a label
_ROWS_A_LABEL, _DRAWS, _FEWER_DRAWS = 5, 10, 3
_ODD_ROWS, _LONG_ROWS, _ISEAR_ROWS = 200, 60, 1000


def jobs(setup: Setup) -> list[Job]:
    found = [
        _job(setup, f"simulated-{right:g}-{errors}", _DRAWS, simulated, right=right, errors=errors)
        for right, errors in SIMULATED
    ]
    found += [_job(setup, f"odd-{manner}", _FEWER_DRAWS, odd, manner=manner) for manner in MANNERS]
    if setup.scale == "smoke":
        return [found[4], *found[-2:]]
    found += [
        _job(setup, f"strays-{manner}", _FEWER_DRAWS, strays, manner=manner) for manner in MANNERS
    ]
    return found + [
        _job(setup, f"recorded-{name}", _FEWER_DRAWS, recorded, dataset=name) for name in RECORDED
    ]


def simulated(setup: Setup, seed: int, right: float, errors: str) -> dict[str, Any]:
    solved, fresh = _intents(setup, seed)
    rows = solved + fresh
    if errors == "shared":
        beliefs = clouds.shared(rows, right, setup.embedder()([r["text"] for r in rows]).numpy())
    else:
        beliefs = clouds.independent(rows, right, seed)
    with _tuned(setup, solved, clouds.Believing(beliefs), seed) as served:
        return served.scored(fresh, beliefs) | served.summary


def odd(setup: Setup, seed: int, manner: str) -> dict[str, Any]:
    """Ordinary rows and odd ones, as they are served and with the shortlist alone."""
    solved, fresh = _intents(setup, seed)
    generator, others = random.Random(seed), fresh
    if setup.scale != "smoke":
        others = [r for r in banking77.DATASET.read("test") if r["label"] not in odd_rows.INTENTS]
    kinds = {"ordinary": fresh, "foreign": odd_rows.foreign()}
    kinds["long"] = odd_rows.long(generator.sample(fresh, min(_LONG_ROWS, len(fresh))))
    beliefs = clouds.independent(solved + fresh, 0.9, seed)
    for name in ("foreign", "long"):
        beliefs |= clouds.independent(kinds[name], 0.9, seed)
    kinds["withheld"] = generator.sample(others, min(_ODD_ROWS, len(others)))
    if setup.scale != "smoke":
        kinds["unrelated"] = _out_of_scope()
    with _tuned(setup, solved, clouds.Believing(beliefs, manner), seed) as served:
        return served.with_control(kinds, beliefs)


def strays(setup: Setup, seed: int, manner: str) -> dict[str, Any]:
    """CLINC150's own out-of-scope rows, which are far nearer to its 150 intents."""
    solved, fresh = clinc150.DATASET.training(_ROWS_A_LABEL, seed), clinc150.DATASET.read("test")
    beliefs = clouds.independent(solved + fresh, 0.9, seed)
    with _tuned(setup, solved, clouds.Believing(beliefs, manner), seed) as served:
        return served.with_control({"ordinary": fresh, "unrelated": _out_of_scope()}, beliefs)


def recorded(setup: Setup, seed: int, dataset: str) -> dict[str, Any]:
    (model, rows_a_label), (pool, fresh) = RECORDED[dataset], _recordings(dataset)
    solved = LabelledSet(dataset, "", lambda _: pool).training(rows_a_label, seed)
    beliefs = {row["text"]: row[model] for row in pool + fresh}
    cloud = clouds.Believing(beliefs, "insists")
    with _tuned(setup, solved, cloud, seed, DEFAULT_ENCODER) as served:
        return served.scored(fresh, beliefs) | served.summary


@dataclass(frozen=True)
class Served:
    server: Server
    tuning_calls: int

    @property
    def summary(self) -> dict[str, Any]:
        report = self.server.manifest["report"]
        ours = report["methods"]["sandwich"]
        return {
            "form": report["form"],
            "tuning_calls": self.tuning_calls,
            "summary": ours["score"],
            "interval": ours["interval"],
        }

    def scored(self, rows: Table, beliefs: dict[str, str]) -> dict[str, Any]:
        tuned, cloud = Tuned(self.server), self.server.meter.cloud
        assert isinstance(cloud, clouds.Believing)
        # A ledger of its own, so that every call is counted.
        with TemporaryDirectory() as home:
            self.server.meter, cloud.calls = Meter(cloud, Ledger(Path(home) / "ledger")), 0
            lines = list(tuned.stream(rows))
        rights = [line["answer"] == row["label"] for line, row in zip(lines, rows, strict=True)]
        sure = [
            right for right, line in zip(rights, lines, strict=True) if line["confidence"] >= SURE
        ]
        alone = zip(tuned.predict(rows, edge_only=True), rows, strict=True)
        return {
            "rows": len(rows),
            "score": fmean(rights),
            "edge": fmean(answer == row["label"] for answer, row in alone),
            "cloud": fmean(beliefs.get(row["text"]) == row["label"] for row in rows),
            "sent": fmean(line["route"] == "cloud" for line in lines),
            "calls": cloud.calls,
            "sure": len(sure),
            "sure_and_right": sum(sure),
        }

    def with_control(self, kinds: dict[str, Table], beliefs: dict[str, str]) -> dict[str, Any]:
        """The control is the same folder, with an edge that is never lost and no way to decline."""
        found = {name: self.scored(rows, beliefs) for name, rows in kinds.items()}
        manifest = self.server.manifest
        narrow = replace(
            self.server, manifest=manifest | {"policy": manifest["policy"] | {"widens": False}}
        )
        narrow.meter, edge = self.server.meter, narrow.sandwich().edge
        assert isinstance(edge, LabelEdge)
        edge.longest = None
        control = replace(self, server=narrow)
        return {
            name: own | {"shortlist_alone": control.scored(kinds[name], beliefs)["score"]}
            if own["cloud"]
            else own
            for name, own in found.items()
        }


@contextmanager
def _tuned(
    setup: Setup,
    solved: Table,
    cloud: clouds.Believing,
    seed: int,
    encoder: str = DEFAULT_EMBEDDER,
) -> Iterator[Served]:
    options = Options(encoder=setup.model(encoder), kind="classification", seed=seed)
    plan = make_plan(solved, "text", "label", options)
    with TemporaryDirectory() as home:
        meter, out = Meter(cloud, Ledger(Path(home) / "ledger"), options.budget), Path(home) / "out"
        commit_folder(out, fit_selected.tune(plan, meter, setup.place, out))
        server = Server.opened(out, device=setup.device)
        server.meter = meter
        yield Served(server, meter.paid_calls)


def _intents(setup: Setup, seed: int) -> tuple[Table, Table]:
    """Five solved rows for each of 20 intents, and all their other rows."""
    if setup.scale == "smoke":
        rows = [{"text": row["text"], "label": row["topic"]} for row in tickets(70)]
        return rows[:40], rows[40:]
    data = banking77.DATASET

    def among(rows: Table) -> Table:
        return [row for row in rows if row["label"] in odd_rows.INTENTS]

    solved = among(data.training(_ROWS_A_LABEL, seed))
    return solved, [
        row for row in among(data.read("train") + data.read("test")) if row not in solved
    ]


def _out_of_scope() -> Table:
    assert clinc150.DATASET.strays
    return [{"text": text, "label": ""} for text in clinc150.DATASET.strays()]


def _recordings(dataset: str) -> tuple[Table, Table]:
    """Rows to draw solved ones from, and rows to score."""

    def read(split: str) -> Table:
        found, model = recordings.recorded(dataset, split), RECORDED[dataset][0]
        return [{"text": r["text"], "label": r["label"], model: r["reply"]} for r in found]

    if dataset == "banking77":
        return read("dev"), read("test")
    rows = list({row["text"]: row for row in read("all")}.values())
    return rows[:_ISEAR_ROWS], rows[_ISEAR_ROWS : 2 * _ISEAR_ROWS]


def _job(
    setup: Setup, name: str, draws: int, measure: Callable[..., dict[str, Any]], **given: Any
) -> Job:
    is_smoke = setup.scale == "smoke"
    seeds, encoder = (
        range(1 if is_smoke else draws),
        DEFAULT_ENCODER if measure is recorded else DEFAULT_EMBEDDER,
    )

    def inputs() -> dict[str, Any]:
        rows: Sequence[object] = _intents(setup, 0)
        if measure in (recorded, strays):
            rows = _recordings(given["dataset"]) if measure is recorded else _out_of_scope()
        return {
            "rows": digest(rows),
            "encoder": model_revision(setup.model(encoder)),
            "device": setup.place.type,
        }

    def compute() -> dict[str, Any]:
        return {"draws": list(map(partial(measure, setup, **given), seeds))}

    settings = given | {
        "scale": "smoke" if is_smoke else "laptop",
        "measure": measure.__name__,
        "draws": len(seeds),
    }
    return Job("strong", name, METHOD_VERSION, settings, compute, "leap reproduce strong", inputs)
