"""How time and memory grow with the rows, the prompts' length and the edge model's size."""

import shutil
from pathlib import Path
from statistics import fmean, median
from typing import Any

import torch

from leap_core.task import Row
from leap_core.written.hints import HintWriter
from leap_paper.chapters.speed.gauges import Work, side_by_side
from leap_paper.chapters.speed.hints import cold_peak, fixed_length_writer, two_point_step
from leap_paper.chapters.speed.subjects import SHAPES, reviews, shaped_model
from leap_paper.harness.smoke import tiny_model

_ROWS = 200
_SENTENCES = 3  # in each row


def scaling(scale: str, device: torch.device, scratch: Path, repeats: int) -> list[dict[str, Any]]:
    """Measure a base case, and then cases with more rows, longer prompts or a larger model."""
    smoke = scale == "smoke"
    rows = 32 if smoke else _ROWS
    base_case = (rows, _SENTENCES)
    all_cases = [base_case, (10 * rows, _SENTENCES), (rows, 10), (rows, 24)]
    sizes = ["tiny"] if smoke else list(SHAPES)
    lines: list[dict[str, Any]] = []
    for size in sizes:
        folder = Path(tiny_model()) if smoke else shaped_model(size, scratch)
        writer = fixed_length_writer(folder, reviews(rows, _SENTENCES), device)
        cases = all_cases if size == sizes[0] else [base_case]
        for row_count, sentences in cases:
            line = _measure_case(writer, reviews(row_count, sentences), scratch, repeats)
            lines.append({"edge": size} | line)
        del writer
        shutil.rmtree(scratch / size, ignore_errors=True)
    return lines


def _measure_case(
    writer: HintWriter, rows: list[Row], scratch: Path, repeats: int
) -> dict[str, Any]:
    """Measure one solver step, and one pass over all the rows, each with no cached states."""

    def cold(work: Work) -> Work:
        def run() -> object:
            writer.model.forget()
            return work()

        return run

    works = {
        "step": cold(two_point_step(writer, rows, scratch)),
        "pass": cold(lambda: writer.write(rows, writer.lora.zeros())),
    }
    peaks = {name: cold_peak(writer, work) for name, work in works.items()}
    seconds = side_by_side(works, repeats, writer.model.device)
    return {
        "weight_bytes": sum(weight.nbytes for weight in writer.model.module.parameters()),
        "rows": len(rows),
        "prompt_tokens": round(fmean(map(len, writer.prompts(rows)))),
        "seconds": {name: median(times) for name, times in seconds.items()},
        "bytes": peaks,
    }
