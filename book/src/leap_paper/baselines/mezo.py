"""A MeZO-style loop (Malladi et al., 2023), as a yardstick for the calls that tuning needs.

It has our hint writer, LoRA and radius. It differs in taking one direction for a whole batch, plain
gradient steps, and in sending every pair.
"""

from collections.abc import Iterator
from statistics import fmean

import torch
from torch import Tensor

from leap_core.metrics import score
from leap_core.sandwich import Sandwich
from leap_core.seeds import derive_seed
from leap_core.solver import sphere, two_point
from leap_core.task import Row


def mezo_steps(
    sandwich: Sandwich, rows: list[Row], rate: float, radius: float, batch: int, seed: int
) -> Iterator[Tensor]:
    """x after each step, without end. A step costs 2 · `batch` calls."""
    x = sandwich.hinter.start
    order = torch.Generator().manual_seed(derive_seed(seed, "mezo rows"))
    directions = torch.Generator(x.device).manual_seed(derive_seed(seed, "mezo directions"))
    while True:
        drawn = [rows[i] for i in torch.randperm(len(rows), generator=order)[:batch].tolist()]
        z = sphere(1, x, directions)
        points = torch.cat([x + radius * z, x - radius * z]).repeat_interleave(len(drawn), dim=0)
        errors = [1 - right for right in cloud_scores(sandwich, drawn * 2, points)]
        pair = [fmean(errors[: len(drawn)]), fmean(errors[len(drawn) :])]
        x = x - rate * two_point(z, torch.tensor([pair]), radius)
        yield x


def cloud_scores(sandwich: Sandwich, rows: list[Row], x: Tensor) -> list[float]:
    traces = sandwich.ask(sandwich.hint(sandwich.look(rows), x))
    return [score(sandwich.task, row, trace.read) for row, trace in zip(rows, traces, strict=True)]
