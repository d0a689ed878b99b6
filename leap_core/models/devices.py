"""Choosing a device and a precision, and batches that shrink when memory runs out."""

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
_AMPERE = 8  # the first major compute capability with bfloat16
_CUDA_TARGET = re.compile(r"(?P<form>sm|compute)_(?P<major>\d+)(?P<minor>\d)(?P<scope>[af]?)")


def resolve_device(name: str = "auto") -> torch.device:
    """Turn a name into a device. "auto" is the GPU if torch can run on it, and else the CPU."""
    if name == "auto":
        gpu = torch.device("cuda")
        return gpu if torch.cuda.is_available() and _has_kernels(gpu) else torch.device("cpu")
    kind, _, index = str(name).partition(":")
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]*))?", str(name)):
        raise InputError(f"Unknown device {name!r}. Valid choices: auto, cpu, cuda, cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"Device {name!r} was asked for, but torch sees no such GPU.")
    device = torch.device(name)
    if kind == "cuda" and not _has_kernels(device):
        major, minor = torch.cuda.get_device_capability(device)
        raise InputError(
            f"Device {name!r} is sm_{major}{minor}, but this build of torch has kernels only for "
            f"{', '.join(torch.cuda.get_arch_list())}. Install one that has, or use --device cpu."
        )
    return device


def _has_kernels(gpu: torch.device) -> bool:
    """Whether this build of torch holds code that `gpu` can run, by CUDA's compatibility rules."""
    targets = [_CUDA_TARGET.fullmatch(name) for name in torch.cuda.get_arch_list()]
    cuda_targets = [target for target in targets if target]
    if not cuda_targets:
        return True  # a ROCm build, whose targets have other names and rules
    capability = torch.cuda.get_device_capability(gpu)
    return any(_runs_on(target, capability) for target in cuda_targets)


def _runs_on(target: re.Match[str], capability: tuple[int, int]) -> bool:
    """Whether code compiled for `target` runs on a GPU of this (major, minor) capability."""
    compiled_for = int(target["major"]), int(target["minor"])
    if target["scope"] == "a":  # specific to one architecture
        return capability == compiled_for
    if target["form"] == "sm" or target["scope"] == "f":  # a binary, or specific to one family
        return capability[0] == compiled_for[0] and capability >= compiled_for
    return capability >= compiled_for  # PTX, which the driver compiles for any later GPU


def frozen_precision(device: torch.device) -> torch.dtype:
    """The dtype for weights that are never trained: bfloat16 on a GPU that has it, else float32."""
    return torch.bfloat16 if _is_gpu_with_bfloat16(device) else torch.float32


def mixed_precision(device: torch.device) -> torch.autocast:
    """Autocast to bfloat16 for training, but only on hardware that has it: emulation is slow."""
    if device.type == "cpu":
        has_bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    else:
        has_bfloat16 = _is_gpu_with_bfloat16(device)
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16, cache_enabled=False)


def _is_gpu_with_bfloat16(device: torch.device) -> bool:
    if device.type != "cuda":
        return False
    major, _ = torch.cuda.get_device_capability(device)
    return major >= _AMPERE


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """Use deterministic CUDA algorithms in the block. On a CPU it does nothing.

    Trained weights decide the prompts, so only with the same weights does a resumed run find its
    replies in the ledger.
    """
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS requires it for this
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        with sdpa_kernel(SDPBackend.MATH):  # the fused kernels sum their gradients in any order
            yield
    finally:
        torch.use_deterministic_algorithms(False)


def precision_name(dtype: torch.dtype) -> str:
    """Return a name such as "float32"."""
    return str(dtype).removeprefix("torch.")


def by_length(prompts: Sequence[Sized], most_tokens: int) -> Iterator[list[int]]:
    """Yield the prompts' positions in batches of similar length, so that little is padding.

    A batch has at most `most_tokens` tokens once padded, unless it is a single prompt.
    """
    batch: list[int] = []
    for position in sorted(range(len(prompts)), key=lambda i: len(prompts[i])):
        padded_size = (len(batch) + 1) * len(prompts[position])  # this prompt is the longest so far
        if batch and padded_size > most_tokens:
            yield batch
            batch = []
        batch.append(position)
    if batch:
        yield batch


class Batcher:
    """Runs work in batches with a limit on tokens, which it halves whenever memory runs out."""

    def __init__(self, most_tokens: int, device: torch.device) -> None:
        """`most_tokens` is the limit for a CPU. A GPU starts with a larger one."""
        self.most_tokens = most_tokens
        if device.type == "cuda":
            self.most_tokens *= _GPU_FACTOR

    def map(
        self, prompts: Sequence[Sized], work: Callable[[list[int]], Sequence[T]], copies: int = 1
    ) -> list[T]:
        """Return a result for each prompt, in order.

        `work` takes the positions of one batch, and returns a result for each. If it runs every
        prompt several times in its forward pass, `copies` says how often.
        """

        def run_all_batches(most_tokens: int) -> list[T]:
            results: dict[int, T] = {}
            for batch in by_length(prompts, most_tokens // copies):
                results.update(zip(batch, work(batch), strict=True))
            return [results[position] for position in range(len(prompts))]

        return self.fitting(run_all_batches)

    def fitting(self, work: Callable[[int], T]) -> T:
        """Call `work(most_tokens)`, and again with half as many each time that memory runs out.

        The lower limit is kept for later calls. `work` starts over, so it must be safe to repeat.
        """
        while self.most_tokens > 0:
            try:
                return work(self.most_tokens)
            except torch.OutOfMemoryError:
                self.most_tokens //= 2
            # Outside the handler, whose traceback still holds the batch's tensors.
            torch.cuda.empty_cache()
        self.most_tokens = 1
        raise LeapError("Memory runs out even for one row. Use a smaller model, or the CPU.")
