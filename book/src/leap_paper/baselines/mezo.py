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
    """Yield x after each step, without end. A step costs 2 · `batch` calls."""
    x = sandwich.hinter.start
    row_generator = torch.Generator().manual_seed(derive_seed(seed, "mezo rows"))
    direction_seed = derive_seed(seed, "mezo directions")
    direction_generator = torch.Generator(x.device).manual_seed(direction_seed)
    while True:
        indices = torch.randperm(len(rows), generator=row_generator)[:batch].tolist()
        batch_rows = [rows[index] for index in indices]
        row_count = len(batch_rows)
        z = sphere(1, x, direction_generator)
        # The batch is scored at x + radius · z, and then again at x − radius · z.
        points = torch.cat([x + radius * z, x - radius * z]).repeat_interleave(row_count, dim=0)
        errors = [1 - row_score for row_score in cloud_scores(sandwich, batch_rows * 2, points)]
        losses = [fmean(errors[:row_count]), fmean(errors[row_count:])]
        x = x - rate * two_point(z, torch.tensor([losses]), radius)
        yield x


def cloud_scores(sandwich: Sandwich, rows: list[Row], x: Tensor) -> list[float]:
    """Score the cloud's reply to each row, with hints written by the weights `x`."""
    traces = sandwich.ask(sandwich.hint(sandwich.look(rows), x))
    return [score(sandwich.task, row, trace.read) for row, trace in zip(rows, traces, strict=True)]
