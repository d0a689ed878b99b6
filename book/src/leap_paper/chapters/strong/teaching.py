"""The jobs on teaching. Each tunes a folder as `leap tune` does, and scores its `answers.jsonl`."""

import importlib.util
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from leap_app.defaults import DEFAULT_BUDGET, DEFAULT_ENCODER, SELECTING_CLOUD
from leap_app.options import Options
from leap_app.serving.server import Server
from leap_app.serving.tuned import Tuned
from leap_app.storage import layout
from leap_app.storage.folder import commit_folder
from leap_app.tuning import fit_selected
from leap_app.tuning.plan import Plan, make_plan
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.errors import Unavailable
from leap_core.models.embeddings import Embedder
from leap_core.models.loading import model_folder, model_revision
from leap_core.storage import digest
from leap_paper.chapters.strong import peers, setfit_peer
from leap_paper.chapters.strong.piles import TITLES, Draw, accuracy, drawn
from leap_paper.harness.parameters import choices, integers
from leap_paper.harness.setup import Setup
from leap_paper.records.job import Calls, Job

METHOD_VERSION = 2
SEEDS = (0, 1, 2)
# Besides the default. ISEAR's largest pays for a fifth of its pile.
BUDGETS = {"banking77": (0, 600), "names": (0,), "isear": (0, 720)}


def jobs(setup: Setup, piles: object = None, seeds: object = None) -> list[Job]:
    """With a cloud of the reader's, only Banking77's first seed, unless more are named."""
    is_short = setup.scale == "smoke" or bool(setup.cloud)
    names = choices("pile", piles or ("banking77" if is_short else "all"), TITLES)
    own = integers("seeds", seeds) if seeds is not None else SEEDS[: 1 if is_short else None]
    found = [_job(setup, "taught", name, seed, taught) for name in names for seed in own]
    if is_short or piles or seeds is not None:
        return found
    return [*found, _job(setup, "setfit", "banking77", 0, setfit)]


def taught(setup: Setup, name: str, seed: int) -> dict[str, Any]:
    draw, embed = drawn(name, seed, setup.scale), _encoder(setup)
    budgets = [DEFAULT_BUDGET, *(() if setup.scale == "smoke" else BUDGETS.get(name, ()))]
    runs = [_run(setup, name, draw, seed, budget) for budget in budgets]
    untaught = peers.Untaught(plan_of(setup, draw, seed, DEFAULT_BUDGET), draw, embed)
    found = {"rows": [len(draw.solved), len(draw.pile), len(draw.later)], "runs": runs}
    found["untaught"] = untaught.scored()
    if not _is_replayed(setup, name):
        return found
    found["cloud"] = accuracy([row["reply"] for row in draw.pile], draw.pile)
    for run in runs:
        run["cascade"], run["cascade_of_rows"] = map(untaught.cascade, (run["calls"], run["asked"]))
    if name in ("banking77", "isear"):
        found["peers"] = untaught.peers(seed) | {"no_pile": _without_pile(setup, name, draw, seed)}
    return found


def setfit(setup: Setup, name: str, seed: int) -> dict[str, Any]:
    """LEAP is timed beside it, from a cold encoder to the pile's answers."""
    draw, started = drawn(name, seed), time.process_time()
    with _tuned(setup, name, draw, plan_of(setup, draw, seed, DEFAULT_BUDGET), None) as server:
        ours = time.process_time() - started
        pairs = zip(draw.pile, _lines(server), strict=True)
        bought = [row for row, line in pairs if line["route"] == "cloud"]
    return setfit_peer.scored(setup, draw, seed, bought) | {"our_seconds": ours}


def plan_of(setup: Setup, draw: Draw, seed: int, budget: int, piled: bool = True) -> Plan:
    encoder = setup.model(DEFAULT_ENCODER)
    options = Options(encoder=encoder, kind="classification", seed=seed, budget=budget)
    pile = [{"text": row["text"]} for row in draw.pile] if piled else None
    labels = None if draw.solved else draw.labels
    return make_plan(draw.solved, "text", "label", options, unlabelled=pile, labels=labels)


def meter_of(setup: Setup, name: str, draw: Draw, budget: int | None, home: Path) -> Meter:
    """A replay, unless the pile has no recording or the reader names a cloud."""
    if _is_replayed(setup, name):
        return Meter(draw.replay, Ledger(home / "ledger"), budget)
    return setup.meter(budget, None if setup.cloud else SELECTING_CLOUD)


def _run(setup: Setup, name: str, draw: Draw, seed: int, budget: int) -> dict[str, Any]:
    with _tuned(setup, name, draw, plan_of(setup, draw, seed, budget), _encoder(setup)) as server:
        lines, report = _lines(server), server.manifest["report"]
        later = Tuned(server).predict(draw.later, edge_only=True)
    answers = [line["answer"] for line in lines]
    sure = [
        a == r["label"]
        for a, r, each in zip(answers, draw.pile, lines, strict=True)
        if each["confidence"] >= 0.9
    ]
    listed = [number - 1 for number in report["pile"]["worth_a_label"]]
    return {key: report["pile"][key] for key in ("asked",)} | {
        "budget": budget,
        "calls": report["calls"],
        "form": report["form"],
        "pile": accuracy(answers, draw.pile),
        "later": accuracy(later, draw.later),
        "sure": [sum(sure), len(sure)],
        "listed": accuracy([answers[i] for i in listed], [draw.pile[i] for i in listed]),
    }


def _without_pile(setup: Setup, name: str, draw: Draw, seed: int) -> list[list[float]]:
    """`leap tune` on the solved rows, and then `leap predict` on the pile."""
    plan = plan_of(setup, draw, seed, DEFAULT_BUDGET, piled=False)
    with _tuned(setup, name, draw, plan, _encoder(setup)) as server:
        lines = list(Tuned(server).stream(draw.pile))
    calls = server.manifest["report"]["calls"] + sum(line["route"] == "cloud" for line in lines)
    return [[calls, accuracy([line["answer"] for line in lines], draw.pile)]]


@contextmanager
def _tuned(
    setup: Setup, name: str, draw: Draw, plan: Plan, embed: Embedder | None
) -> Iterator[Server]:
    with TemporaryDirectory() as home:
        meter, out = (
            meter_of(setup, name, draw, plan.options.budget, Path(home)),
            Path(home) / "out",
        )
        commit_folder(out, fit_selected.tune(plan, meter, setup.place, out, embed))
        server = Server.opened(out, device=setup.device)
        server.meter, server.embed = meter, embed
        yield server


def _lines(server: Server) -> list[dict[str, Any]]:
    return list(map(json.loads, (server.folder / layout.ANSWERS).read_text().splitlines()))


def _is_replayed(setup: Setup, name: str) -> bool:
    return not (setup.cloud or name.endswith("-local"))


class _Remembering(Embedder):
    """Runs that share rows encode them once."""

    def encode(self, texts: Sequence[str]) -> torch.Tensor:
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            self._known.update(zip(new, super().encode(new).cpu(), strict=True))
        return torch.stack([self._known[text] for text in texts]).to(self.device)


def _encoder(setup: Setup) -> Embedder:
    return _loaded(setup.model(DEFAULT_ENCODER), setup.place)


@cache
def _loaded(name: str, device: torch.device) -> Embedder:
    return _Remembering(model_folder(name), device)


def _job(
    setup: Setup, measure: str, name: str, seed: int, compute: Callable[..., dict[str, Any]]
) -> Job:
    def inputs() -> dict[str, Any]:
        if measure == "setfit" and not importlib.util.find_spec("setfit"):
            raise Unavailable('SetFit is optional: pip install ".[setfit]"')
        rows = digest(vars(drawn(name, seed, setup.scale)))
        encoder = model_revision(setup.model(DEFAULT_ENCODER))
        return {"rows": rows, "encoder": encoder, "device": setup.place.type}

    settings: dict[str, Any] = {"measure": measure, "dataset": name, "seed": seed}
    settings["scale"] = "smoke" if setup.scale == "smoke" else "laptop"
    if setup.cloud:
        settings |= {"cloud": setup.cloud, "base_url": setup.base_url} | setup.reply_options
    chosen = f" -p pile {name} -p seeds {seed}" if measure == "taught" else ""
    most = DEFAULT_BUDGET + sum(BUDGETS.get(name, ()))
    return Job(
        *("teaching", f"{measure}-{name}-seed{seed}", METHOD_VERSION, settings),
        partial(compute, setup, name, seed),
        f"papermill book/strong.ipynb out.ipynb{chosen}",
        inputs,
        None if _is_replayed(setup, name) else Calls(most),
    )
