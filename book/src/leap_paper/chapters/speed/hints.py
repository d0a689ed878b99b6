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
    """Return a hint writer that never stops early, so that all workloads write as many tokens."""
    writer = HintWriter(folder, Hinter(sst2.TASK), device, RECIPE.rank)
    writer.calibrate(rows[: RECIPE.pairs])
    writer.model.tokens.end = -1  # no token has this id
    writer.model.forget()
    return writer


def perturbation(writer: HintWriter, rows: list[Row], repeats: int) -> dict[str, Any]:
    """Time perturbed hints in one batch, against unperturbed ones and against one at a time.

    The encoder's states are cached for all three, since their shared cost would hide the rest.
    """
    device = writer.model.device
    x = writer.lora.zeros()
    offsets = RECIPE.radius * sphere(RECIPE.pairs, x, torch.Generator(device).manual_seed(0))
    points = torch.stack([offsets, -offsets], dim=1).flatten(0, 1)
    doubled = _doubled(rows)

    def plain() -> list[Ids]:
        prompts = writer.prompts(doubled)
        max_tokens = writer.task.hint_tokens
        return writer.batcher.map(
            prompts, lambda indices: writer.model.write([prompts[i] for i in indices], max_tokens)
        )

    works = {
        "batch": lambda: writer.write_ids(doubled, points),
        "plain": plain,
        "one_at_a_time": lambda: [
            writer.write_ids([row], point)[0] for row, point in zip(doubled, points, strict=True)
        ],
    }
    batched_hints = works["batch"]()
    unperturbed_hints = works["plain"]()
    single_hints = works["one_at_a_time"]()
    # The two that are nearly equal need more repeats, and can afford them.
    overhead_works = {name: works[name] for name in ("batch", "plain")}
    overhead_seconds = side_by_side(overhead_works, 5 * repeats, device)
    speedup_works = {name: works[name] for name in ("batch", "one_at_a_time")}
    speedup_seconds = side_by_side(speedup_works, repeats, device)
    return {
        "speedup": median_ratio(speedup_seconds["one_at_a_time"], speedup_seconds["batch"]),
        "overhead": median_ratio(overhead_seconds["batch"], overhead_seconds["plain"]),
        "hints": len(batched_hints),
        "identical_hints": sum(a == b for a, b in zip(batched_hints, single_hints, strict=True)),
        "changed_hints": sum(a != b for a, b in zip(batched_hints, unperturbed_hints, strict=True)),
        "seconds": speedup_seconds | overhead_seconds,
    }


def memory(
    writer: HintWriter, folder: Path, rows: list[Row], scratch: Path, repeats: int
) -> dict[str, Any]:
    """Measure the peak memory of inference, a two-point step and two kinds of back-propagation.

    Each workload starts with no cached state, and runs on the same rows, each taken twice.
    """
    device = writer.model.device
    x = writer.lora.zeros()
    doubled = _doubled(rows)
    hints = writer.write_ids(doubled, x)
    adapter = LanguageAdapter(folder, sst2.TASK, device, Blend())
    examples = [LabelledTrace(Trace(row), row) for row in doubled]
    works: dict[str, Work] = {
        "inference": lambda: writer.write_ids(doubled, x),
        "two_point_step": two_point_step(writer, rows, scratch),
        "lora_backpropagation": lambda: (
            writer.log_likelihood(doubled, hints, x.clone().requires_grad_()).sum().backward()
        ),
        "adapter_gradient": lambda: adapter.gradient(examples, adapter.start),
    }
    peaks = {
        name: median(cold_peak(writer, work) for _ in range(repeats))
        for name, work in works.items()
    }
    return {
        "bytes": peaks,
        "ratios": {name: round(peak / peaks["inference"], 3) for name, peak in peaks.items()},
    }


def cold_peak(writer: HintWriter, work: Work) -> int:
    """Clear the writer's cached states, and return the peak bytes of `work`."""
    writer.model.forget()
    return peak_bytes(work, writer.model.device)


def two_point_step(writer: HintWriter, rows: list[Row], scratch: Path) -> Work:
    """Return a workload of one solver step on x: directions, hints, ledger, estimate and AdamW."""
    meter = Meter(_InstantCloud(), Ledger(scratch / "ledger.sqlite"))
    sandwich = replace(Sandwich.plain(sst2.TASK, meter), hinter=writer)
    problem = problem_of(sandwich, rows, [], RECIPE)
    batch = Batch(problem.upper[: RECIPE.pairs], [])
    device = writer.model.device

    def step() -> None:
        problem.solver(seed=0).step(batch, torch.Generator(device).manual_seed(0))

    return step


def _doubled(rows: list[Row]) -> list[Row]:
    """Return the rows of one step, each twice: once for each sign of its perturbation."""
    return [row for row in rows[: RECIPE.pairs] for _ in range(2)]


class _InstantCloud:
    """A stub that answers at once, since a real cloud's time and memory are another machine's."""

    remote = False

    def __init__(self) -> None:
        self.identity = {"backend": "benchmark"}

    def fits(self, prompt: str) -> bool:
        return True

    def complete(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        labels = sst2.TASK.cloud_labels
        yield {i: Reply(labels[len(request.prompt) % 2]) for i, request in enumerate(requests)}
