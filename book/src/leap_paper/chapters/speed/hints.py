"""The cost of perturbing the hint writer: its time and its memory."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import torch

from leap_core.cloud.interface import Reply, Request
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.models.language_model import Ids
from leap_core.problem import Batch
from leap_core.sandwich import Hinter, LabelledTrace, Sandwich, Trace
from leap_core.solver import sphere
from leap_core.task import Row
from leap_core.training import problem_of
from leap_core.written.adapter import LanguageAdapter
from leap_core.written.blend import Blend
from leap_core.written.hints import HintWriter
from leap_paper.chapters.speed.gauges import Work, median_ratio, peak_bytes, side_by_side
from leap_paper.datasets import sst2
from leap_paper.recipes import RERUN_RECIPE

RECIPE = RERUN_RECIPE


def fixed_length_writer(folder: Path, rows: list[Row], device: torch.device) -> HintWriter:
    """It never ends a hint early, so that every way of writing does the same number of tokens."""
    writer = HintWriter(folder, Hinter(sst2.TASK), device, RECIPE.rank)
    writer.calibrate(rows[: RECIPE.pairs])
    writer.model.tokens.end = -1
    writer.model.forget()
    return writer


def perturbation(writer: HintWriter, rows: list[Row], repeats: int) -> dict[str, Any]:
    """The encoder's states are cached for all three, since sharing its cost would hide the rest."""
    device, x = writer.model.device, writer.lora.zeros()
    offsets = RECIPE.radius * sphere(RECIPE.pairs, x, torch.Generator(device).manual_seed(0))
    points = torch.stack([offsets, -offsets], dim=1).flatten(0, 1)
    doubled = _doubled(rows)

    def plain() -> list[Ids]:
        prompts, most = writer.prompts(doubled), writer.task.hint_tokens
        return writer.batcher.map(
            prompts, lambda b: writer.model.write([prompts[i] for i in b], most)
        )

    works = {
        "batch": lambda: writer.write_ids(doubled, points),
        "plain": plain,
        "one_at_a_time": lambda: [
            writer.write_ids([row], point)[0] for row, point in zip(doubled, points, strict=True)
        ],
    }
    batch, unperturbed, single = (work() for work in works.values())
    # The two that are nearly equal need more repeats, and can afford them.
    close = side_by_side({name: works[name] for name in ("batch", "plain")}, 5 * repeats, device)
    far = side_by_side({name: works[name] for name in ("batch", "one_at_a_time")}, repeats, device)
    return {
        "speedup": median_ratio(far["one_at_a_time"], far["batch"]),
        "overhead": median_ratio(close["batch"], close["plain"]),
        "hints": len(batch),
        "identical_hints": sum(a == b for a, b in zip(batch, single, strict=True)),
        "changed_hints": sum(a != b for a, b in zip(batch, unperturbed, strict=True)),
        "seconds": far | close,
    }


def memory(
    writer: HintWriter, folder: Path, rows: list[Row], scratch: Path, repeats: int
) -> dict[str, Any]:
    """Each work starts with no cached state, and on the same rows, each taken twice."""
    device, x, doubled = writer.model.device, writer.lora.zeros(), _doubled(rows)
    hints, adapter = (
        writer.write_ids(doubled, x),
        LanguageAdapter(folder, sst2.TASK, device, Blend()),
    )
    solved = [LabelledTrace(Trace(row), row) for row in doubled]
    works: dict[str, Work] = {
        "inference": lambda: writer.write_ids(doubled, x),
        "two_point_step": two_point_step(writer, rows, scratch),
        "lora_backpropagation": lambda: (
            writer.log_likelihood(doubled, hints, x.clone().requires_grad_()).sum().backward()
        ),
        "adapter_gradient": lambda: adapter.gradient(solved, adapter.start),
    }
    peaks = {
        name: median(cold_peak(writer, work) for _ in range(repeats))
        for name, work in works.items()
    }
    return {
        "bytes": peaks,
        "ratios": {k: round(v / peaks["inference"], 3) for k, v in peaks.items()},
    }


def cold_peak(writer: HintWriter, work: Work) -> int:
    writer.model.forget()
    return peak_bytes(work, writer.model.device)


def two_point_step(writer: HintWriter, rows: list[Row], scratch: Path) -> Work:
    """A whole step of the solver on x: directions, hints, ledger, estimate and AdamW."""
    meter = Meter(_Elsewhere(), Ledger(scratch / "ledger.sqlite"))
    problem = problem_of(replace(Sandwich.plain(sst2.TASK, meter), hinter=writer), rows, [], RECIPE)
    batch, device = Batch(problem.upper[: RECIPE.pairs], []), writer.model.device

    def step() -> None:
        problem.solver(seed=0).step(batch, torch.Generator(device).manual_seed(0))

    return step


def _doubled(rows: list[Row]) -> list[Row]:
    return [row for row in rows[: RECIPE.pairs] for _ in range(2)]


class _Elsewhere:
    """Answers at once. A cloud's time and memory are another machine's."""

    remote = False

    def __init__(self) -> None:
        self.identity = {"backend": "benchmark"}

    def fits(self, prompt: str) -> bool:
        return True

    def complete(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        labels = sst2.TASK.cloud_labels
        yield {i: Reply(labels[len(request.prompt) % 2]) for i, request in enumerate(requests)}
