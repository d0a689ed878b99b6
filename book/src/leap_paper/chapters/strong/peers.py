"""Other ways to answer a pile, from the same rows, vectors and replies."""

import importlib.util
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading

from leap_app.tuning.plan import Plan
from leap_core.models.embeddings import Embedder
from leap_core.selected.label_edge import LabelEdge
from leap_core.selected.label_scorer import REGRESSION_C
from leap_core.task import Row
from leap_paper.chapters.strong.piles import Draw, accuracy

Curve = list[list[float]]  # calls, and the accuracy on the pile
_SHARES = (0, 0.1, 0.2, 0.35, 0.6, 1)
_AGREEMENTS = (0.8, 0.9, 0.95)  # that BARGAIN is asked for
_SPREADINGS = [(count, alpha) for count in (5, 10, 20) for alpha in (0.2, 0.8, 0.95)]


class Untaught:
    """LEAP's edge from the solved rows alone. Each peer sends the rows on which it doubts most."""

    def __init__(self, plan: Plan, draw: Draw, embed: Embedder) -> None:
        self.draw, self.embed, self.edge = draw, embed, LabelEdge(plan.task, embed, False)
        if plan.can_validate:
            self.edge.predict_out_of_fold(plan.splits.training, plan.options.seed)
        self.edge.fit(plan.splits.training, plan.options.seed)
        self.opinions = self.edge.opinions([Row({"input1": row["text"]}) for row in draw.pile])
        first, second = (
            torch.stack([each.logprobs for each in self.opinions]).exp().topk(2).values.T
        )
        self.order = (first - second).argsort(stable=True).tolist()

    def scored(self) -> dict[str, float]:
        later = self.edge.opinions([Row({"input1": row["text"]}) for row in self.draw.later])
        return {
            "pile": self.cascade(0),
            "later": accuracy([o.answer for o in later], self.draw.later),
        }

    def cascade(self, calls: int) -> float:
        return self._with_replies([each.answer for each in self.opinions], calls)

    def peers(self, seed: int) -> dict[str, Curve]:
        counts = [round(share * len(self.order)) for share in _SHARES]
        ways = {"cascade": self.cascade, "fit": self._fit, "spreading": self._spreading}
        found = {name: [[calls, way(calls)] for calls in counts] for name, way in ways.items()}
        if importlib.util.find_spec("BARGAIN"):
            found["bargain"] = [self._bargain(agreement, seed) for agreement in _AGREEMENTS]
        return found

    def _fit(self, calls: int) -> float:
        """Logistic regression that takes the replies for labels."""
        vectors, labels = self._known(calls)
        model = LogisticRegression(C=REGRESSION_C, max_iter=300)
        model.fit(vectors[labels >= 0], labels[labels >= 0])
        return self._with_replies(self._named(model.predict(vectors)), calls)

    def _spreading(self, calls: int) -> float:
        """scikit-learn's, with whichever of nine settings scores best on the pile itself."""
        vectors, labels = self._known(calls)
        models = (
            LabelSpreading("knn", n_neighbors=count, alpha=alpha, max_iter=300)
            for count, alpha in _SPREADINGS
        )
        found = (self._named(model.fit(vectors, labels).transduction_) for model in models)
        return max(accuracy(answers, self.draw.pile) for answers in found)

    def _bargain(self, agreement: float, seed: int) -> list[float]:
        """BARGAIN (Zeighami et al., 2025), whose proxy is the edge and oracle the cloud."""
        from BARGAIN import BARGAIN_A, Oracle, Proxy

        pile, opinions = self.draw.pile, self.opinions

        class Edge(Proxy):
            def proxy_func(self, place: int) -> tuple[Any, float]:
                return opinions[place].answer, opinions[place].confidence

        class Cloud(Oracle):
            def oracle_func(self, place: int, proposed: str) -> tuple[bool, str]:
                return pile[place]["reply"] == proposed, pile[place]["reply"]

        method = BARGAIN_A(Edge(False), Cloud(False), agreement, verbose=False, seed=seed)
        answers, sent = method.process(list(range(len(pile))), return_oracle_usage=True)
        return [sum(sent), accuracy(answers, pile)]

    def _known(self, calls: int) -> tuple[np.ndarray, np.ndarray]:
        """The vectors of the pile, the solved rows and the names; and their labels, or -1."""
        pile, solved, names = self.draw.pile, self.draw.solved, self.edge.task.labels
        replies = {place: pile[place]["reply"] for place in self.order[:calls]}
        known = [*map(replies.get, range(len(pile))), *(row["label"] for row in solved), *names]
        vectors = self.embed.encode([row["text"] for row in pile + solved] + self.edge.names)
        return vectors.cpu().numpy(), np.array(
            [names.index(k) if k in names else -1 for k in known]
        )

    def _named(self, numbers: np.ndarray) -> list[str | None]:
        return [self.edge.task.labels[number] for number in numbers[: len(self.order)]]

    def _with_replies(self, answers: list[str | None], calls: int) -> float:
        for place in self.order[:calls]:
            answers[place] = self.draw.pile[place]["reply"]
        return accuracy(answers, self.draw.pile)
