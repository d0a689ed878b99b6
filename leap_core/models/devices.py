"""Making the most of a CPU or a GPU: precision, and batches that shrink when memory runs out."""

import os
import re
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from leap_core.errors import InputError, LeapError

T = TypeVar("T")
_GPU_FACTOR = 8  # a GPU is idle at the batch sizes that suit a CPU's caches


def resolve_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = str(name).partition(":")
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]*))?", str(name)):
        raise InputError(f"Unknown device {name!r}. Valid choices: auto, cpu, cuda, cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"Device {name!r} was asked for, but torch sees no such GPU.")
    return torch.device(name)


def frozen_precision(device: torch.device) -> torch.dtype:
    """For weights that are never trained."""
    is_native = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    return torch.bfloat16 if is_native else torch.float32


def mixed_precision(device: torch.device) -> torch.autocast:
    """For training. bfloat16 halves the time where the hardware has it, and is slow elsewhere."""
    is_native = frozen_precision(device) == torch.bfloat16
    if device.type == "cpu":
        is_native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=is_native, cache_enabled=False)


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """For training whose result decides the prompts, so that a resumed run buys none again."""
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        with sdpa_kernel(SDPBackend.MATH):  # the fused kernels sum their gradients in any order
            yield
    finally:
        torch.use_deterministic_algorithms(False)


def precision_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def by_length(prompts: Sequence[Sized], most_tokens: int) -> Iterator[list[int]]:
    """Positions in batches of like length, so that little of the work is padding."""
    batch: list[int] = []
    for position in sorted(range(len(prompts)), key=lambda i: len(prompts[i])):
        if batch and (len(batch) + 1) * len(prompts[position]) > most_tokens:
            yield batch
            batch = []
        batch.append(position)
    if batch:
        yield batch


class Batcher:
    def __init__(self, most_tokens: int, device: torch.device) -> None:
        self.most_tokens = most_tokens * (_GPU_FACTOR if device.type == "cuda" else 1)

    def map(
        self, prompts: Sequence[Sized], work: Callable[[list[int]], Sequence[T]], copies: int = 1
    ) -> list[T]:
        """A result for each prompt. `work` gets positions, and runs each prompt `copies` times."""

        def whole(most_tokens: int) -> list[T]:
            results: dict[int, T] = {}
            for batch in by_length(prompts, most_tokens // copies):
                results.update(zip(batch, work(batch), strict=True))
            return [results[position] for position in range(len(prompts))]

        return self.fitting(whole)

    def fitting(self, work: Callable[[int], T]) -> T:
        """Call `work` with the batch size in tokens; again with half, if that was too much.

        The smaller size stays. `work` starts over, so it must leave nothing half changed.
        """
        while self.most_tokens:
            try:
                return work(self.most_tokens)
            except torch.OutOfMemoryError:
                self.most_tokens //= 2
            # Outside the handler, whose traceback still holds the batch's tensors.
            torch.cuda.empty_cache()
        self.most_tokens = 1
        raise LeapError("Memory runs out even for one row. Use a smaller model, or the CPU.")
