"""The piles that teaching is scored on. Each has solved rows, a pile, and rows that come later."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from leap_paper.chapters.strong import clouds, odd_rows
from leap_paper.datasets import banking77, clinc150
from leap_paper.datasets.labelled import LabelledSet, Table
from leap_paper.datasets.recordings import recorded
from leap_paper.datasets.tickets import tickets

TITLES = {
    "banking77": "Banking77, GPT-4",
    "names": "the same, from the labels' names alone",
    "uneven": "the same, a small pile with uneven labels",
    "long": "the small pile, with 60 long rows",
    "isear": "ISEAR, GPT-3.5",
    "rare": "the same, as fear against all else",
    "guess": "ISEAR, a cloud that guesses",
    "banking77-local": "Banking77, flan-t5-large",
    "clinc150-local": "CLINC150, flan-t5-large",
}
_SHARES_KEPT = (0.03, 0.06, 0.12, 0.25, 0.5, 1.0)
_LONG_ROWS, _ISEAR_PILE = 60, 2750


@dataclass(frozen=True)
class Draw:
    solved: Table
    pile: Table  # with their labels, which only the score reads
    later: Table

    @property
    def labels(self) -> list[str]:
        return sorted({row["label"] for row in self.solved + self.later})

    @property
    def replay(self) -> clouds.Believing:
        replies = {row["text"]: row["reply"] for row in self.solved + self.later + self.pile}
        return clouds.Believing(replies, "insists")


def accuracy(answers: Sequence[object], rows: Table) -> float:
    return fmean(answer == row["label"] for answer, row in zip(answers, rows, strict=True))


def drawn(name: str, seed: int, scale: str = "laptop") -> Draw:
    generator = random.Random(seed)
    if scale == "smoke":
        rows = [{"text": r["text"], "label": r["topic"], "reply": r["topic"]} for r in tickets(90)]
        return Draw(rows[:32], rows[32:80], rows[80:])
    if name.endswith("-local"):
        data = (banking77 if name.startswith("banking77") else clinc150).DATASET
        solved = data.training(3, seed)
        return Draw(solved, _without(data.read("train"), solved), data.read("test"))
    if name in ("isear", "rare", "guess"):
        return _isear(name, seed, generator)
    dev = recorded("banking77", "dev")
    solved = _few(dev, 3, seed, "banking77")
    whole = Draw(solved, recorded("banking77", "test"), _without(dev, solved))
    if name in ("banking77", "names"):
        return whole if name == "banking77" else replace(whole, solved=[], later=dev)
    kept = {label: generator.choice(_SHARES_KEPT) for label in whole.labels}
    pile, later = (
        [row for row in rows if generator.random() < kept[row["label"]]]
        for rows in (whole.pile, whole.later)
    )
    if name == "long":
        generator.shuffle(pile)
        pile[:_LONG_ROWS] = odd_rows.long(pile[:_LONG_ROWS])
    return Draw(solved, pile, later)


def _isear(name: str, seed: int, generator: random.Random) -> Draw:
    """Solved rows are from the first half, on which the method was developed."""
    rows = recorded("isear", "all")
    first, second = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    new = list({row["text"]: row for row in _without(second, first)}.values())
    random.Random(0).shuffle(new)
    whole = Draw(_few(first, 5, seed, "isear"), new[:_ISEAR_PILE], new[_ISEAR_PILE:])
    labels = whole.labels

    def changed(row: dict[str, str]) -> dict[str, str]:
        if name == "guess":
            return row | {"reply": generator.choice(labels)}
        own = ("label", "reply") if name == "rare" else ()
        return row | {key: "another emotion" for key in own if row[key] != "fear"}

    return Draw(*(list(map(changed, part)) for part in (whole.solved, whole.pile, whole.later)))


def _few(rows: Table, count: int, seed: int, name: str) -> Table:
    return LabelledSet(name, "", lambda _: rows).training(count, seed)


def _without(rows: Table, others: Table) -> Table:
    texts = {row["text"] for row in others}
    return [row for row in rows if row["text"] not in texts]
