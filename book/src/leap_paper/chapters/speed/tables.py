"""The speed chapter's tables."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

import pandas as pd

from leap_paper.chapters.speed.call_savings import LOOP_NAMES, savings
from leap_paper.chapters.speed.suite import MEANINGS, headline
from leap_paper.records.record import Record
from leap_paper.report.scores import label

_NAMES = {
    "batch": "perturbed, in one batch",
    "plain": "unperturbed, in one batch",
    "one_at_a_time": "perturbed, one at a time",
    "ours": "the local cloud",
    "generate": "float32 generate",
    "generate_sorted": "float32 generate, sorted by length",
    "two_point_step": "a two-point step",
    "lora_backpropagation": "back-propagation to the LoRA",
    "adapter_gradient": "back-propagation to all weights, as for the adapter",
}


def machine(record: Record) -> str:
    """Describe the GPU, or the CPU and its threads, on which the record was made."""
    hardware = record.provenance["hardware"]
    threads = "one thread" if hardware["threads"] == 1 else f"{hardware['threads']} threads"
    return hardware["gpu"] or f"{threads} of an {hardware['cpu']}"


def headline_table(ratios: Record, counted: Sequence[Record]) -> pd.DataFrame:
    """Tabulate the headline ratios, each with its meaning."""
    lines = [
        {
            "key": key,
            "ratio": MEANINGS[key],
            "measured": "not reached" if value is None else f"{value:.3g}",
        }
        for key, value in headline(ratios, counted).items()
    ]
    return pd.DataFrame(lines)


def seconds_table(measured: Mapping[str, Any]) -> pd.DataFrame:
    """Tabulate the median and the range of each workload's times."""
    return pd.DataFrame(
        {
            "work": _NAMES[name],
            "median seconds": f"{median(times):.2f}",
            "range": f"{min(times):.2f} to {max(times):.2f}",
            "repeats": len(times),
        }
        for name, times in measured["seconds"].items()
    )


def memory_table(ratios: Record) -> pd.DataFrame:
    """Tabulate each workload's peak memory, and its ratio to that of inference."""
    memory = ratios.results["memory"]
    return pd.DataFrame(
        {
            "work": _NAMES.get(name, name),
            "peak MB": round(peak / 1e6),
            "against inference": f"{memory['ratios'][name]:.2f}",
        }
        for name, peak in memory["bytes"].items()
    )


def savings_table(counted: Sequence[Record]) -> pd.DataFrame:
    """Tabulate each tuner at its best rate, with what it needs to reach the baseline's best."""

    def line(loop: str, best: Mapping[str, Any]) -> dict[str, object]:
        scores = [100 * point["selection"] for point in best["curve"]]
        reached = best["reached"]
        if reached:
            prompts = reached.get("distinct_calls", reached["paid_calls"])
            hints = reached["hints"]
        else:
            prompts = "not reached"
            hints = "–"
        return {
            "tuner": LOOP_NAMES[loop],
            "rate": f"{best['rate']:g}",
            "start, %": f"{scores[0]:.1f}",
            "best, %": f"{max(scores):.1f}",
            "prompts to reach the baseline's best": prompts,
            "hints written by then": hints,
        }

    return pd.DataFrame(line(loop, best) for loop, best in savings(counted).items())


def profile_table(records: Sequence[Record]) -> pd.DataFrame:
    """Tabulate the seconds that each run spent in each of its parts."""

    def line(record: Record) -> dict[str, object]:
        parts = record.results["seconds_by_part"]
        whole = record.provenance["seconds"]
        names = ("hints", "cloud", "adapter gradients", "adapter scoring")
        return {
            "method": label(record),
            **{name: round(parts.get(name, 0)) for name in names},
            "loading, optimiser, cuts": round(whole - sum(parts.values())),
            "whole run": round(whole),
        }

    return pd.DataFrame(map(line, records))


def scaling_table(scaling: Record) -> pd.DataFrame:
    """Tabulate the time and memory of one step, and of one pass over the rows, at each size."""
    return pd.DataFrame(
        {
            "edge": line["edge"],
            "weights, MB": round(line["weight_bytes"] / 1e6),
            "rows": line["rows"],
            "prompt tokens": line["prompt_tokens"],
            "step, s": f"{line['seconds']['step']:.2f}",
            "step, MB": round(line["bytes"]["step"] / 1e6),
            "pass, s": f"{line['seconds']['pass']:.1f}",
            "pass, MB": round(line["bytes"]["pass"] / 1e6),
        }
        for line in scaling.results["lines"]
    )
