"""Splits of a generated data set, whose three parts share no question."""

import random
from collections.abc import Callable, Hashable

from leap_core.seeds import derive_seed
from leap_core.task import Row, Splits

# (part, generator) -> what must not recur and its row, or None to draw again
Draw = Callable[[str, random.Random], tuple[Hashable, Row] | None]


def generated_splits(
    name: str, draw: Draw, seed: int, training: int, selection: int, test: int
) -> Splits:
    """The test rows are the same for every seed."""
    used: set[Hashable] = set()

    def generate(part: str, count: int, seed: int) -> list[Row]:
        generator, rows = random.Random(derive_seed(seed, name, part)), list[Row]()
        while len(rows) < count:
            if (drawn := draw(part, generator)) and drawn[0] not in used:
                used.add(drawn[0])
                rows.append(drawn[1])
        return rows

    test_rows = generate("test", test, 0)
    selection_rows = generate("selection", selection, seed)
    rows = generate("training", training, seed)
    return Splits(rows[: training // 2], rows[training // 2 :], selection_rows, test_rows)
