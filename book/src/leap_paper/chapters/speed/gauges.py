"""Measuring time and memory, on the CPU or a GPU."""

import gc
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from statistics import median

import torch
from torch.profiler import ProfilerActivity, profile

Work = Callable[[], object]


def side_by_side(
    works: Mapping[str, Work], repeats: int, device: torch.device
) -> dict[str, list[float]]:
    """Seconds of each repeat. The works take turns, so that a slow spell hits them alike.

    Callers run each work once before, for its result, which also warms it up.
    """
    seconds: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(repeats):
        for name, work in works.items():
            _wait_for(device)
            started = time.perf_counter()
            work()
            _wait_for(device)
            seconds[name].append(round(time.perf_counter() - started, 5))
    return seconds


def median_ratio(above: Sequence[float], below: Sequence[float]) -> float:
    return round(median(a / b for a, b in zip(above, below, strict=True)), 3)


def peak_bytes(work: Work, device: torch.device) -> int:
    """The most bytes of tensors that `work` holds at once, above those that existed before it."""
    gc.collect()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        work()
        return torch.cuda.max_memory_allocated(device) - before
    # The process's resident size would show the allocator's history, and not this work's needs.
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        work()
    assert profiler.profiler and profiler.profiler.kineto_results
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(accumulate((event.nbytes() for event in events), initial=0))


def peak_resident_bytes() -> int:
    """The most memory that this process has held since it started."""
    if sys.platform == "win32":  # which has no `resource` module
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
