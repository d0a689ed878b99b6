"""Clouds that need no model: each knows what it thinks of a row, and reads no hint."""

import random
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from leap_core.cloud.interface import LONGEST_PROMPT, Reply, Request
from leap_core.selected.hints import NONE_FITS, spoken
from leap_core.storage import digest
from leap_core.task import fill
from leap_paper.datasets.labelled import Table

_ROW = re.compile(r'^Text: ("[^"]*")', re.MULTILINE)
_OPTION = re.compile(r"^([A-Z])\. (.*)$", re.MULTILINE)


class Believing:
    """It names the label that it believes in, wherever that is on offer.

    Where it is not, a cloud that "declines" says so if it may, one that is "forced" takes some
    other option, and one that "insists", as a recording does, names its label all the same.
    """

    remote = False

    def __init__(self, beliefs: Mapping[str, str], manner: str = "declines") -> None:
        self.identity = {"beliefs": digest(dict(beliefs)), "manner": manner}
        self._manner, self.calls = manner, 0
        self._beliefs = {_key(text): spoken(label) for text, label in beliefs.items()}

    def fits(self, prompt: str) -> bool:
        return len(prompt) <= LONGEST_PROMPT

    def complete(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        self.calls += len(requests)
        yield {position: Reply(self._answer(each)) for position, each in enumerate(requests)}

    def _answer(self, request: Request) -> str:
        row = _ROW.findall(request.prompt)[-1]
        offered = {name: letter for letter, name in _OPTION.findall(request.prompt)}
        offered = offered or {name: name for name in request.choices}
        belief = self._beliefs.get("".join(row.split()), "")
        if belief in offered or self._manner == "insists":
            return offered.get(belief, belief)
        if self._manner == "declines" and NONE_FITS in offered:
            return offered[NONE_FITS]
        return offered[random.Random(row).choice(sorted(offered.keys() - {NONE_FITS}))]


def independent(rows: Table, right: float, seed: int) -> dict[str, str]:
    """Beliefs of which that share is right. The rest are any other label, on any rows."""
    generator, labels = random.Random(seed), sorted({row["label"] for row in rows})
    beliefs = {row["text"]: row["label"] for row in rows}
    for row in generator.sample(rows, round((1 - right) * len(rows))):
        beliefs[row["text"]] = generator.choice([each for each in labels if each != row["label"]])
    return beliefs


def shared(rows: Table, right: float, vectors: np.ndarray) -> dict[str, str]:
    """Beliefs that err as an edge would: on the rows nearest to another label, and towards it."""
    labels, truths = np.unique([row["label"] for row in rows], return_inverse=True)
    means = np.stack([vectors[truths == number].mean(axis=0) for number in range(len(labels))])
    similarity, at = vectors @ means.T / np.linalg.norm(means, axis=1), np.arange(len(rows))
    own = similarity[at, truths]
    similarity[at, truths] = -np.inf
    beliefs = {row["text"]: row["label"] for row in rows}
    for i in np.argsort(own - similarity.max(axis=1))[: round((1 - right) * len(rows))]:
        beliefs[rows[i]["text"]] = str(labels[similarity[i].argmax()])
    return beliefs


def _key(text: str) -> str:
    return "".join(fill("{text!q}", {"text": text}).split())
