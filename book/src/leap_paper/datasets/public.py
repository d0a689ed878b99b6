"""A public data set: from its records to normalised rows, and from those to splits."""

import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from leap_core.errors import InputError
from leap_core.seeds import derive_seed
from leap_core.task import Row, Splits, Task
from leap_paper.datasets.sources import Source, own_folder

Record = dict[str, Any]
RowReader = Callable[[Record], Row | None]  # None leaves the record out
Pools = dict[str, list[Row]]  # "train" and "test", each in the order of its hashes
_RARE_SHARE = 0.3


@dataclass(frozen=True)
class PublicSet:
    source: Source
    task: Task
    row: RowReader
    rank: Callable[[Row], int] = lambda row: 0  # training and selection rows come lowest first

    def pools(self, listed: Mapping[str, Sequence[str]] | None = None) -> Pools:
        """If the Hub has every row whose hash is `listed`, those rows; otherwise all."""
        pools = {split: self._rows(split) for split in ("train", "test")}
        if own_folder(self.source.name):
            return pools
        known = {row.hash: row for rows in pools.values() for row in rows}
        if listed and all(h in known for own in listed.values() for h in own):
            return {split: [known[each] for each in sorted(own)] for split, own in listed.items()}
        if self.source.hub_files["train"] == self.source.hub_files["test"]:
            quarter = len(known) // 4
            return {"train": pools["train"][quarter:], "test": pools["train"][:quarter]}
        return pools

    def splits(
        self,
        seed: int,
        training: int,
        selection: int,
        test: int,
        listed: Mapping[str, Sequence[str]] | None = None,
        longest: int | None = None,
    ) -> Splits:
        """The test rows are the same for every seed, and no file's order matters.

        Rows of more than `longest` characters are drawn last, but are tested like any other.
        """
        pools = self.pools(listed)
        test_rows = pools["test"][:test]
        held_out = {_text(row) for row in test_rows}
        pool = [row for row in pools["train"] if _text(row) not in held_out]
        if len(pool) < training + selection or len(test_rows) < test:
            raise InputError(
                f"{self.source.name} needs {training + selection} training and {test} test rows "
                f"at this scale; there are {len(pool)} and {len(test_rows)}."
            )
        random.Random(derive_seed(seed, self.source.name)).shuffle(pool)
        pool.sort(key=self.rank)
        if longest:
            pool.sort(key=lambda row: sum(map(len, _text(row))) > longest)
        rows = pool[selection:]
        rows = _enriched(rows, training) if self.task.metric == "macro_f1" else rows[:training]
        return Splits(rows[::2], rows[1::2], pool[:selection], test_rows)

    def _rows(self, split: str) -> list[Row]:
        rows = {}
        for number, record in enumerate(self.source.read(split), start=1):
            try:
                row = self.row(record)
            except (ValueError, LookupError, TypeError) as error:
                raise InputError(f"{self.source.name}, {split} row {number}: {error}") from error
            if row:
                rows[_text(row)] = row
        return sorted(rows.values(), key=lambda row: row.hash)


def plain(text: object) -> str:
    if not isinstance(text, str):
        raise ValueError(f"a text was expected, not {text!r}.")
    return " ".join(text.split())


def labelled(options: Sequence[str], label: Any) -> str:
    if label not in range(len(options)):
        raise ValueError(f"a label runs from 0 to {len(options) - 1}, but this one is {label!r}.")
    return options[int(label)]


def _text(row: Row) -> tuple[str, ...]:
    return tuple(row.fields.values())


def _enriched(pool: list[Row], count: int) -> list[Row]:
    """At its natural rate, a batch would often hold no row of the rare label."""
    common = Counter(row.answer for row in pool).most_common(1)[0][0]
    rare = [row for row in pool if row.answer != common]
    usual = [row for row in pool if row.answer == common]
    taken = rare[: max(round(_RARE_SHARE * count), count - len(usual))]
    return taken + usual[: count - len(taken)]
