"""Other ways to spend the calls, with the same examples, embeddings and replies as LEAP."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import SelfTrainingClassifier

from leap_core.models.embeddings import Embedder
from leap_core.selected.hints import spoken
from leap_paper.chapters.benchmark.draws import Draw
from leap_paper.chapters.benchmark.runs import Lines, accuracy, texts_of
from leap_paper.datasets.labelled import Table

# Unit-length embeddings need little regularisation. scikit-learn's default of 1 underfits them.
_REGRESSION_C = 100
_SELF_TRAINING_ROUNDS = 3  # each is a whole fit, and the first labels most of the pool
_UNLABELLED = -1  # scikit-learn's mark
BARGAIN_AGREEMENTS = (0.8, 0.9, 0.95)  # with the cloud, which BARGAIN is asked to guarantee


@dataclass(frozen=True)
class Cascade:
    """A confidence cascade: the cloud's reply replaces a local model's least confident answers."""

    rows: Table
    answers: Sequence[str | None]  # the local model's
    confidences: Sequence[float]

    @classmethod
    def from_lines(cls, rows: Table, lines: Lines) -> "Cascade":
        answers = [line["answer"] for line in lines]
        return cls(rows, answers, [line["confidence"] for line in lines])

    def sent(self, calls: int) -> list[int]:
        """The positions of the rows that so many calls go to."""
        return np.argsort(self.confidences, kind="stable")[:calls].tolist()

    def accuracy(self, calls: int) -> float:
        return accuracy(_with_replies(self.answers, self.rows, self.sent(calls)), self.rows)


class Regression:
    """Logistic regression on the embeddings, with each label's name as one more example.

    Attributes:
        pool, new: its cascades on the pool and on the new rows.
    """

    def __init__(self, draw: Draw, encoder: Embedder) -> None:
        self._draw = draw
        self._labels = sorted({row["label"] for row in draw.examples})
        names = [spoken(label) for label in self._labels]
        self._vectors = encoder(texts_of(draw.examples) + names).numpy()
        self._targets = self._indices([row["label"] for row in draw.examples] + self._labels)
        self._pool_vectors = encoder(texts_of(draw.pool)).numpy()
        self._new_vectors = encoder(texts_of(draw.new)).numpy()

        model = _logistic_regression().fit(self._vectors, self._targets)
        self.pool = self._cascade(model, draw.pool, self._pool_vectors)
        self.new = self._cascade(model, draw.new, self._new_vectors)

    def self_trained(self, calls: int, new_calls: int) -> dict[str, float]:
        """Score scikit-learn's self-training, which takes the cascade's replies for labels.

        The rest of the pool is its unlabelled data. On the new rows it is a cascade again.
        """
        pool = self._draw.pool
        sent = self.pool.sent(calls)
        pool_targets = self._indices(_with_replies([None] * len(pool), pool, sent))
        model = _logistic_regression()
        if _UNLABELLED in pool_targets:
            model = SelfTrainingClassifier(model, max_iter=_SELF_TRAINING_ROUNDS)
        model.fit(np.vstack([self._vectors, self._pool_vectors]), self._targets + pool_targets)
        local_answers = self._cascade(model, pool, self._pool_vectors).answers
        return {
            "pool": accuracy(_with_replies(local_answers, pool, sent), pool),
            "new": self._cascade(model, self._draw.new, self._new_vectors).accuracy(new_calls),
        }

    def _cascade(self, model: Any, rows: Table, vectors: np.ndarray) -> Cascade:
        """Its confidence is the margin between the two likeliest labels."""
        probabilities = model.predict_proba(vectors)
        ranked = np.sort(probabilities, axis=1)
        answers = [self._labels[index] for index in probabilities.argmax(axis=1)]
        return Cascade(rows, answers, (ranked[:, -1] - ranked[:, -2]).tolist())

    def _indices(self, labels: Sequence[str | None]) -> list[int]:
        index_by_label: dict[str | None, int] = {
            label: index for index, label in enumerate(self._labels)
        }
        return [index_by_label.get(label, _UNLABELLED) for label in labels]


def bargain(cascade: Cascade, agreement: float, seed: int) -> dict[str, float]:
    """Run BARGAIN (Zeighami et al. 2025), with the cascade's local model as its proxy."""
    from BARGAIN import BARGAIN_A, Oracle, Proxy

    class LocalModel(Proxy):
        def proxy_func(self, position: int) -> tuple[str | None, float]:
            return cascade.answers[position], cascade.confidences[position]

    class Cloud(Oracle):
        def oracle_func(self, position: int, proposed: str) -> tuple[bool, str]:
            reply = cascade.rows[position]["reply"]
            return reply == proposed, reply

    method = BARGAIN_A(LocalModel(False), Cloud(False), agreement, verbose=False, seed=seed)
    answers, is_sent = method.process(list(range(len(cascade.rows))), return_oracle_usage=True)
    return {"calls": int(sum(is_sent)), "accuracy": accuracy(answers, cascade.rows)}


def _logistic_regression() -> Any:
    return LogisticRegression(C=_REGRESSION_C, max_iter=300)


def _with_replies(answers: Sequence[str | None], rows: Table, sent: list[int]) -> list[str | None]:
    """Replace the answers at the positions `sent` by the cloud's, where it has one."""
    merged = list(answers)
    for position in sent:
        merged[position] = rows[position]["reply"] or merged[position]
    return merged
