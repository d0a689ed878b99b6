"""The methods of Tables 5 and 6 on a recorded set, where the hint is the choice of a prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from torch import Tensor

from leap_core.candidates import CandidateHinter
from leap_core.metrics import score
from leap_core.problem import Recipe, SandwichProblem
from leap_core.sandwich import LabelledTrace, Sandwich
from leap_core.solver import Coupling
from leap_paper.chapters.reply_tables.searches import ESTIMATORS
from leap_paper.chapters.reply_tables.stacking import StackingAdapter
from leap_paper.chapters.reply_tables.table import ReplyTable

METHODS = {
    "first-prompt": "first prompt",
    "best-prompt": "best fixed prompt",
    "edge-only": "edge alone",
    "hint-only": "ST-Prompt (hint only)",
    "adapter-only": "ST-Adapter (adapter only)",
    "best-prompt-adapter": "best prompt and adapter",
    "no-cuts": "no cuts",
    "zocp": "Sandwiched Tuning (ZoCP)",
}
_FOLDS = 5  # for the edge's out-of-fold predictions
_LEAST_PROBABILITY = 1e-4  # for a label that the edge's training rows lack


@dataclass(frozen=True)
class Settings:
    """A method reads only the settings of the parts that it has."""

    edge_c: float = 10.0  # the inverse L2 penalty of the edge's logistic regression
    penalty: float = 3.0  # of the adapter
    axes: int = 0  # principal components that the hinter sees; with 0 it gives all rows one prompt
    rate: float = 0.1
    radius: float = 1.0
    pairs: int = 16  # in each step
    rounds: int = 12  # of six steps, unless the budget runs out first
    estimator: str = "two_point"
    budget: int = 2000  # distinct calls for training


@dataclass(frozen=True, eq=False)
class RecordedSet:
    table: ReplyTable
    embeddings: Tensor  # (rows, width)
    pool: list[int]  # each seed draws its training rows from these
    validation: list[int]
    test: list[int]
    training_size: int
    _hinters: dict[int, CandidateHinter] = field(default_factory=dict, init=False)

    def hinter(self, axes: int) -> CandidateHinter:
        """Each prompt has a bias, and a weight for each principal component of the embedding."""
        if axes not in self._hinters:
            self._hinters[axes] = self._new_hinter(axes)
        return self._hinters[axes]

    def _new_hinter(self, axes: int) -> CandidateHinter:
        centred = self.embeddings - self.embeddings[self.pool].mean(dim=0)
        directions = torch.linalg.svd(centred[self.pool], full_matrices=False).Vh[:axes]
        components = centred @ directions.T
        # Together the components vary as much as the bias does.
        components = components / components.square().sum(dim=1).mean().sqrt()
        row_features = torch.cat([centred.new_ones(len(centred), 1), components], dim=1)
        identity = torch.eye(len(self.table.candidates[0])).to(centred)
        features = identity[None, :, :, None] * row_features[:, None, None, :]
        return self.table.hinter(features.flatten(2).double())


@dataclass(frozen=True)
class Outcome:
    scores: list[float]  # on each evaluated row
    calls: int  # distinct ones, in training


class Trial:
    """One seed's training rows, on which every method is run."""

    def __init__(self, data: RecordedSet, seed: int) -> None:
        self.data = data
        self.table = data.table
        self.seed = seed
        self.training = np.random.default_rng(seed).permutation(data.pool).tolist()
        del self.training[data.training_size :]
        self._edges: dict[float, Tensor] = {}

    def run(self, method: str, settings: Settings, evaluated: Sequence[int]) -> Outcome:
        """Train one of `METHODS`, and score it on the `evaluated` rows."""
        task = self.table.task
        rows = [self.table.rows[number] for number in evaluated]
        if method == "edge-only":
            best = self._edge(settings.edge_c)[list(evaluated)].argmax(dim=1).tolist()
            answers: list[str | None] = [task.labels[label] for label in best]
            calls = 0
        else:
            sandwich = self._trained(method, settings)
            assert sandwich.meter
            calls = sandwich.meter.paid_calls
            unlimited = self.table.sandwich(sandwich.hinter).meter
            answers = [trace.answer for trace in replace(sandwich, meter=unlimited).run(rows)]
        return Outcome([score(task, *pair) for pair in zip(rows, answers, strict=True)], calls)

    def _trained(self, method: str, settings: Settings) -> Sandwich:
        has_adapter = method not in ("first-prompt", "best-prompt", "hint-only")
        adapter = None
        if has_adapter:
            adapter = StackingAdapter(self.table, self._edge(settings.edge_c), settings.penalty)
        # The last fit of an adapter needs a reply for every training row.
        reserve = len(self.training) if has_adapter else 0
        is_tuned = method in ("hint-only", "no-cuts", "zocp")
        hinter = self.data.hinter(settings.axes if is_tuned else 0)
        sandwich = self.table.sandwich(hinter, adapter, settings.budget)

        if is_tuned:
            coupling: Coupling = "alternating" if method == "no-cuts" else "cuts"
            sandwich = replace(sandwich, x=self._tuned_x(sandwich, settings, coupling, reserve))
        elif method.startswith("best-prompt"):
            sandwich = replace(sandwich, x=self._best_prompt(sandwich, settings.budget - reserve))
        if adapter:
            examples = self._answered(sandwich, self.training)
            sandwich = replace(sandwich, y=adapter.solve(examples, adapter.start, None, Recipe()))
        return sandwich

    def _tuned_x(
        self, sandwich: Sandwich, settings: Settings, coupling: Coupling, reserve: int
    ) -> Tensor:
        recipe = Recipe(
            rounds=settings.rounds,
            coupling=coupling,
            pairs=settings.pairs,
            gaussian=True,
            radius=settings.radius,
            differing=0,
            hint_rate=settings.rate,
            lower_steps=0,
            y_batch=settings.pairs,
            y_rate=0.1,
            max_cuts=2,
        )
        upper = self.table.examples(self.training[::2])
        lower = self.table.examples(self.training[1::2])
        problem = SandwichProblem(sandwich, upper, lower, recipe, self.table.errors)
        solver = problem.solver(self.seed, ESTIMATORS[settings.estimator])
        for _ in problem.rounds(solver, reserve):
            pass
        return solver.x

    def _best_prompt(self, sandwich: Sandwich, calls: int) -> Tensor:
        """Try every prompt on as many training rows as the calls allow, and return the best's x."""
        one_prompt_each = torch.eye(len(sandwich.hinter.start)).to(sandwich.hinter.start)
        tried = self.training[: max(calls // len(one_prompt_each), 1)]

        def error_rate(x: Tensor) -> float:
            return fmean(self.table.errors(self._answered(replace(sandwich, x=x), tried)))

        return min(one_prompt_each, key=error_rate)

    def _answered(self, sandwich: Sandwich, row_numbers: Sequence[int]) -> list[LabelledTrace]:
        rows = [self.table.rows[number] for number in row_numbers]
        return list(map(LabelledTrace, sandwich.ask(sandwich.hint(sandwich.look(rows))), rows))

    def _edge(self, c: float) -> Tensor:
        """Return the edge's log-probabilities for all rows, out-of-fold on the training rows."""
        if c in self._edges:
            return self._edges[c]
        embeddings = self.data.embeddings.cpu().numpy()
        labels = self.table.task.labels
        truths = np.array([labels.index(row.answer) for row in self.table.rows])
        training = np.array(self.training)
        probabilities = np.zeros((len(truths), len(labels)))

        def predict(fitted: np.ndarray, predicted: np.ndarray) -> None:
            model = LogisticRegression(C=c, max_iter=500).fit(embeddings[fitted], truths[fitted])
            probabilities[np.ix_(predicted, model.classes_)] = model.predict_proba(
                embeddings[predicted]
            )

        predict(training, np.arange(len(truths)))
        for fitted, held_out in KFold(_FOLDS).split(training):
            predict(training[fitted], training[held_out])
        logprobs = np.log(probabilities.clip(min=_LEAST_PROBABILITY))
        self._edges[c] = torch.from_numpy(logprobs).to(self.data.embeddings.device)
        return self._edges[c]
