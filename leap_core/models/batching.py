"""Batches of like length, which shrink when memory runs out."""

from collections.abc import Callable, Iterator, Sequence, Sized
from typing import TypeVar

import torch

from leap_core.errors import LeapError

T = TypeVar("T")
_GPU_FACTOR = 8  # a GPU is idle at the batch sizes that suit a CPU's caches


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
