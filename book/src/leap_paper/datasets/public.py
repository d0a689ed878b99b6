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
_RARE_SHARE = 0.3  # of the training rows, for the labels other than the commonest


@dataclass(frozen=True)
class PublicSet:
    """A public data set's source, and how its records become rows."""

    source: Source
    task: Task
    row: RowReader
    rank: Callable[[Row], int] = lambda row: 0  # training and validation rows come lowest first

    def pools(self, listed: Mapping[str, Sequence[str]] | None = None) -> Pools:
        """Return the rows to draw from: those with `listed` hashes if the Hub has all, else all."""
        pools = {split: self._rows(split) for split in ("train", "test")}
        if own_folder(self.source.name):
            return pools
        by_hash = {row.hash: row for rows in pools.values() for row in rows}
        if listed and all(row_hash in by_hash for hashes in listed.values() for row_hash in hashes):
            return {
                split: [by_hash[row_hash] for row_hash in sorted(hashes)]
                for split, hashes in listed.items()
            }
        if self.source.hub_files["train"] == self.source.hub_files["test"]:
            # The source has only one split, so a quarter of it is held out.
            quarter = len(by_hash) // 4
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
        """Draw the splits. The test rows are the same for every seed, and no file's order matters.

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
        validation_rows = pool[:selection]
        remaining = pool[selection:]
        if self.task.metric == "macro_f1":
            training_rows = _enriched(remaining, training)
        else:
            training_rows = remaining[:training]
        return Splits(training_rows[::2], training_rows[1::2], validation_rows, test_rows)

    def _rows(self, split: str) -> list[Row]:
        """Read a split's rows, without repeated texts and in the order of their hashes."""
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
    """Check that a value is text, and normalise its whitespace."""
    if not isinstance(text, str):
        raise ValueError(f"a text was expected, not {text!r}.")
    return " ".join(text.split())


def labelled(options: Sequence[str], label: Any) -> str:
    """Return the option that a label's index stands for."""
    if label not in range(len(options)):
        raise ValueError(f"a label runs from 0 to {len(options) - 1}, but this one is {label!r}.")
    return options[int(label)]


def _text(row: Row) -> tuple[str, ...]:
    return tuple(row.fields.values())


def _enriched(pool: list[Row], count: int) -> list[Row]:
    """Take `count` rows, with more of the rare labels than the pool's natural rate may give.

    At that rate, a batch would often hold no row of the rare label.
    """
    majority_label = Counter(row.answer for row in pool).most_common(1)[0][0]
    rare_rows = [row for row in pool if row.answer != majority_label]
    majority_rows = [row for row in pool if row.answer == majority_label]
    rare_count = max(round(_RARE_SHARE * count), count - len(majority_rows))
    chosen_rare = rare_rows[:rare_count]
    return chosen_rare + majority_rows[: count - len(chosen_rare)]
