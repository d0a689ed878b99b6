"""`leap bench`, and the jobs that make the speed chapter's records."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from leap_core.errors import check_choice
from leap_core.models.devices import resolve_device
from leap_core.models.loading import model_folder
from leap_paper.chapters.speed import call_savings, hints, tuning
from leap_paper.chapters.speed.cloud import cloud_speed
from leap_paper.chapters.speed.scaling import scaling
from leap_paper.chapters.speed.subjects import Subjects, subjects
from leap_paper.harness.parameters import SCALES
from leap_paper.harness.setup import Setup
from leap_paper.records import versions
from leap_paper.records.job import Job, combined_version
from leap_paper.records.record import Record
from leap_paper.records.store import committed_record, make_record

METHOD_VERSION = 1
MEANINGS = {
    "perturbation_speedup": "time of perturbed hints one at a time / in one batch",
    "perturbation_overhead": "time of that batch / of plain generation",
    "step_memory": "memory of a two-point step / of inference",
    "cloud_speedup": "time of float32 generate / of the local cloud",
    "call_savings": "distinct prompts of a MeZO-style loop / ours, to the same score",
}

Measure = Callable[[str, torch.device, Path, int], dict[str, Any]]


def bench(scale: str, device: str) -> dict[str, Any]:
    """Measure the figures of `leap bench` on this machine.

    `call_savings` is read from the committed records, since a count is the same on any machine.
    """
    record = make_record(ratios_job(scale, device))
    committed = [committed_record(job) for job in call_savings.jobs("laptop")]
    call_records = [call_record for call_record in committed if call_record]
    if len(call_records) < len(committed):
        call_records = []  # the comparison needs the record of every loop
    return headline(record, call_records) | {
        "details": record.results | {"calls": call_savings.compared(call_records)},
        "device": record.inputs["device"],
        "hardware": record.provenance["hardware"],
    }


def headline(measured: Record, counted: Sequence[Record]) -> dict[str, Any]:
    """Return the ratios in `MEANINGS`, from a timing record and the records of `call_savings`."""
    results = measured.results
    calls = call_savings.compared(counted)
    return {
        "perturbation_speedup": results["perturbation"]["speedup"],
        "perturbation_overhead": results["perturbation"]["overhead"],
        "step_memory": results["memory"]["ratios"]["two_point_step"],
        "cloud_speedup": results["cloud"]["speedup"],
        "call_savings": round(calls["yardstick"] / calls["ours"], 1) if calls else None,
    }


def summary(figures: dict[str, Any]) -> str:
    """Format the result of `bench` for the terminal."""
    details = figures["details"]
    hardware = figures["hardware"]
    written = details["perturbation"]
    cloud = details["cloud"]
    accuracy = cloud["accuracy"]["ours"]
    float32_accuracy = cloud["accuracy"]["generate"]
    lines = [f"{key:23}{figures[key] or '-':>8}   {meaning}" for key, meaning in MEANINGS.items()]
    processor = hardware["gpu"] if figures["device"] == "cuda" else hardware["cpu"]
    lines += [
        "",
        f"{written['identical_hints']} of {written['hints']} hints are the same batched as alone.",
        f"Back-propagation to the LoRA takes {details['memory']['ratios']['lora_backpropagation']} "
        "times the memory of inference.",
        f"The cloud ({cloud['backend']}) scores {accuracy:.1%}, "
        f"and float32 {float32_accuracy:.1%}, on {cloud['rows']} {details['rows']} rows.",
        *([call_savings.explained(details["calls"])] if details["calls"] else []),
        "call_savings is read from the committed records, which are in a clone of LEAP.",
        f"{'Pretrained' if details['pretrained'] else 'Untrained'} models, on {processor}, with "
        f"{hardware['threads']} threads.",
    ]
    return "\n".join(lines)


def tuning_bench(scale: str, device: str) -> dict[str, Any]:
    """Measure what a whole run of `leap tune` costs with each form of hint."""
    return make_record(timing_job("bench", "tuning", scale, device, tuning.measure)).results


def tuning_summary(figures: dict[str, Any]) -> str:
    """Format the result of `tuning_bench` for the terminal."""
    return tuning.table(figures).to_string(index=False)


def book_jobs(setup: Setup) -> list[Job]:
    """Return the jobs that count calls, and then those that measure time and memory."""
    timed = [ratios_job(setup.scale, setup.device), scaling_job(setup.scale, setup.device)]
    return [*call_savings.jobs(setup.scale, device=setup.device), *timed]


def ratios_job(scale: str, device: str) -> Job:
    """Return the job that measures the headline ratios of time and memory."""
    return timing_job("bench", "ratios", scale, device, _usual_ratios)


def scaling_job(scale: str, device: str) -> Job:
    """Return the job that measures how time and memory grow with the problem's size."""
    return timing_job("bench", "scaling", scale, device, _scaling_lines)


def timing_job(experiment: str, name: str, scale: str, device: str, measure: Measure) -> Job:
    """Return a job that calls `measure(scale, device, scratch folder, repeats)`."""
    scale = "smoke" if check_choice("scale", scale, SCALES) == "smoke" else "laptop"
    torch_device = resolve_device(device)
    repeats = 1 if scale == "smoke" else 3

    def compute() -> dict[str, Any]:
        with TemporaryDirectory() as scratch:
            return measure(scale, torch_device, Path(scratch), repeats)

    settings = {"scale": scale, "measure": name, "repeats": repeats}
    return Job(
        experiment,
        f"{name}-{scale}",
        combined_version(METHOD_VERSION, versions.WRITTEN),
        settings,
        compute,
        "leap reproduce speed",
        lambda: {"device": torch_device.type},
    )


def _scaling_lines(scale: str, device: torch.device, scratch: Path, repeats: int) -> dict[str, Any]:
    return {"lines": scaling(scale, device, scratch, repeats)}


def _usual_ratios(scale: str, device: torch.device, scratch: Path, repeats: int) -> dict[str, Any]:
    return ratios(subjects(scale, device, scratch), device, scratch, repeats)


def ratios(chosen: Subjects, device: torch.device, scratch: Path, repeats: int) -> dict[str, Any]:
    """Measure the hint writer's time and memory, and the local cloud's speed, on these models."""
    folder = model_folder(chosen.edge)
    rows = chosen.rows
    writer = hints.fixed_length_writer(folder, rows, device)
    results: dict[str, Any] = {"pretrained": chosen.pretrained, "rows": chosen.source}
    parts: dict[str, Callable[[], object]] = {
        "perturbation": lambda: hints.perturbation(writer, rows, repeats),
        "memory": lambda: hints.memory(writer, folder, rows, scratch, repeats),
        "cloud": lambda: cloud_speed(chosen.cloud, rows, device, repeats),
    }
    for name, measure in parts.items():
        print(f"Measuring: {name}", file=sys.stderr, flush=True)
        results[name] = measure()
    return results
