"""Splits of a generated data set, whose three parts share no question."""

import random
from collections.abc import Callable, Hashable

from leap_core.seeds import derive_seed
from leap_core.task import Row, Splits

# (part, generator) -> a key that must not recur and its row, or None to draw again
Draw = Callable[[str, random.Random], tuple[Hashable, Row] | None]


def generated_splits(
    name: str, draw: Draw, seed: int, training: int, selection: int, test: int
) -> Splits:
    """Draw splits in which no key recurs. The test rows are the same for every seed."""
    used_keys: set[Hashable] = set()

    def generate(part: str, count: int, seed: int) -> list[Row]:
        generator = random.Random(derive_seed(seed, name, part))
        rows: list[Row] = []
        while len(rows) < count:
            drawn = draw(part, generator)
            if not drawn:
                continue
            key, row = drawn
            if key not in used_keys:
                used_keys.add(key)
                rows.append(row)
        return rows

    test_rows = generate("test", test, 0)
    validation_rows = generate("selection", selection, seed)
    training_rows = generate("training", training, seed)
    half = training // 2
    return Splits(training_rows[:half], training_rows[half:], validation_rows, test_rows)
