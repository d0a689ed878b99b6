"""One run of LEAP on a draw, through `leap_core.tune` and `leap_core.load`, and its scores."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import leap_core
from leap_app.serving.server import Server
from leap_app.serving.tuned import unlabelled_rows
from leap_core.storage import digest
from leap_paper.chapters.benchmark.draws import Draw
from leap_paper.chapters.benchmark.replay import Replay
from leap_paper.datasets.labelled import Table

CONFIDENT = 0.9  # answers with this confidence or more are counted apart

Lines = list[dict[str, Any]]  # as `leap predict` prints them


@dataclass(frozen=True)
class Run:
    """What one `leap tune` and one `leap predict` gave."""

    calls: int  # all that tuning made, counted by the cloud
    off_shortlist: int  # of those, the replies that were not on the prompt's shortlist
    pool: Lines
    new: Lines
    new_calls: int
    new_edge_only: list[str | None]  # the answers to the new rows with `--edge-only`


@contextmanager
def tuned_folder(
    draw: Draw, encoder: str, seed: int, budget: int, device: str = "cpu", with_pool: bool = True
) -> Iterator[tuple[Path, Replay]]:
    """Tune a temporary folder with default options. Yield it, and the cloud that it called."""
    cloud = Replay(draw.rows)
    examples = [{"text": row["text"], "label": row["label"]} for row in draw.examples]
    pool = [{"text": row["text"]} for row in draw.pool] if with_pool else None
    with TemporaryDirectory() as scratch:
        folder = Path(scratch) / "tuned"
        with redirect_stderr(io.StringIO()):  # hundreds of runs would each report their progress
            leap_core.tune(
                examples,
                "text",
                "label",
                folder,
                unlabelled=pool,
                cloud=cloud,
                encoder=encoder,
                budget=budget,
                seed=seed,
                device=device,
                ledger=Path(scratch) / "tuning.sqlite",
            )
        yield folder, cloud


def run_with_pool(draw: Draw, encoder: str, seed: int, budget: int, device: str = "cpu") -> Run:
    """Tune on the examples and the pool, and then predict the new rows."""
    with tuned_folder(draw, encoder, seed, budget, device) as (folder, tuning_cloud):
        answers_file = (folder / "answers.jsonl").read_text(encoding="utf-8")
        serving_cloud = Replay(draw.rows)
        ledger = folder.parent / "serving.sqlite"
        tuned = leap_core.load(folder, cloud=serving_cloud, ledger=ledger, device=device)
        new_lines = list(tuned.stream(texts_of(draw.new)))
        return Run(
            calls=tuning_cloud.calls,
            off_shortlist=tuning_cloud.off_shortlist,
            pool=[json.loads(line) for line in answers_file.splitlines()],
            new=new_lines,
            new_calls=serving_cloud.calls,
            new_edge_only=tuned.predict(texts_of(draw.new), edge_only=True),
        )


def run_without_pool(
    draw: Draw, encoder: str, seed: int, budget: int, device: str = "cpu"
) -> dict[str, Any]:
    """Tune on the examples alone, and score the new rows. `per_row` serves to study the routing."""
    with tuned_folder(draw, encoder, seed, budget, device, with_pool=False) as (folder, cloud):
        tuning_calls = cloud.calls
        ledger = folder.parent / "serving.sqlite"
        tuned = leap_core.load(folder, cloud=cloud, ledger=ledger, device=device)
        lines = list(tuned.stream(texts_of(draw.new)))
        answers_if_sent = tuned.predict(texts_of(draw.new), cloud_share=1)
        # No output line has the routing score.
        server = Server.opened(folder, device=device)
        edge_traces = server.edge_traces(list(unlabelled_rows(texts_of(draw.new), ["text"])))
    per_row = {
        "row": [digest(row["text"], 8) for row in draw.new],  # the same in every seed's draw
        "routing_score": [round(trace.opinion.routing_score, 4) for trace in edge_traces],
        "edge_right": _marks([trace.answer for trace in edge_traces], draw.new),
        "cloud_right": _marks([row["reply"] for row in draw.new], draw.new),
        "right_if_sent": _marks(answers_if_sent, draw.new),
    }
    return {"calls": tuning_calls, "new": scores(lines, draw.new), "per_row": per_row}


def scores(lines: Lines, rows: Table) -> dict[str, float]:
    """Score output lines against the rows' labels. The `confident` entries are counts of rows."""
    is_right = _marks([line["answer"] for line in lines], rows)
    confident = [
        right
        for right, line in zip(is_right, lines, strict=True)
        if line["confidence"] >= CONFIDENT
    ]
    return {
        "accuracy": fmean(is_right),
        "sent": fmean(line["route"] == "cloud" for line in lines),
        "confidence": fmean(line["confidence"] for line in lines),
        "confident": len(confident),
        "confident_right": sum(confident),
    }


def accuracy(answers: Sequence[object], rows: Table) -> float:
    return fmean(_marks(answers, rows))


def texts_of(rows: Table) -> list[str]:
    return [row["text"] for row in rows]


def _marks(answers: Sequence[object], rows: Table) -> list[int]:
    """1 for each right answer, and 0 for each wrong one."""
    return [int(answer == row["label"]) for answer, row in zip(answers, rows, strict=True)]
