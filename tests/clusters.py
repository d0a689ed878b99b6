"""Classification tasks on synthetic sentence vectors, and clouds whose errors are known."""

import re
from dataclasses import dataclass, field, replace

import torch
from torch.nn.functional import normalize, one_hot

from leap_core.cloud.interface import Reply
from leap_core.cloud.meter import Meter
from leap_core.selected.asking import query_pool
from leap_core.selected.fit import fit
from leap_core.selected.label_edge import LabelEdge
from leap_core.selected.observations import Observation, row_key
from leap_core.selected.pool import PoolModel
from leap_core.selected.search import START
from leap_core.selected.trials import TrialRunner
from leap_core.task import Row, Task

WIDTH = 48


class TableEncoder:
    """An encoder that looks each text's vector up."""

    device = torch.device("cpu")

    def __init__(self, vectors):
        self.vectors = vectors

    def __call__(self, texts):
        return torch.stack([self.vectors[text] for text in texts])

    encode = __call__

    def readable(self, text):
        return text

    def fits(self, text):
        return True


@dataclass
class BelievingCloud:
    """It has one belief about each row, and declines a shortlist that lacks it."""

    beliefs: list[str]
    declines: bool = True  # otherwise it takes the first option
    asked: list[int] = field(default_factory=list)
    remote = False
    identity = "believing"

    def fits(self, prompt):
        return True

    def complete(self, requests):
        yield {position: Reply(self._answer(r.prompt)) for position, r in enumerate(requests)}

    def _answer(self, prompt):
        number = int(re.search(r"Row: (\d+)", prompt)[1])
        self.asked.append(number)
        letters = {name: letter for letter, name in re.findall(r"^([A-Z])\. (.*)", prompt, re.M)}
        if not letters:
            return self.beliefs[number]
        return letters.get(self.beliefs[number], letters["none of these"] if self.declines else "A")


class Clusters:
    """Rows around one centre for each label: first the examples, then the pool, then new rows.

    A row's text is its number. A label's name lies near its centre, but no nearer than a row does.
    """

    def __init__(self, labels=12, examples=36, pool=400, noise=1.8, shares=None, seed=0):
        self.generator = torch.Generator().manual_seed(seed)
        self.labels = [f"topic{chr(97 + index)}" for index in range(labels)]
        shares = torch.tensor(shares or [1.0] * labels)
        others = shares.multinomial(pool + 300, replacement=True, generator=self.generator)
        self.truths = torch.cat([torch.arange(examples) % labels, others])
        self.centres = self._normal(labels, WIDTH)
        self.vectors = normalize(
            self.centres[self.truths] + noise * self._normal(len(self.truths), WIDTH)
        )
        self.name_vectors = normalize(self.centres + noise * self._normal(labels, WIDTH))
        self.examples = list(range(examples))
        self.pool = list(range(examples, examples + pool))
        self.new = list(range(examples + pool, len(self.truths)))
        self.task = Task(
            "choice",
            "accuracy",
            cloud_template="{examples}Row: {text}\n{hint}",
            manual_template="Row: {text}\nLabels: {labels}",
            hint_template="{text}",
            labels=self.labels,
            reading="conclusion",
            structured=True,
        )

    def cloud(self, accuracy):
        """A cloud that errs on random rows, towards random labels."""
        count = len(self.truths)
        shifts = torch.randint(1, len(self.labels), [count], generator=self.generator)
        is_wrong = torch.rand(count, generator=self.generator) >= accuracy
        return self.believing((self.truths + is_wrong * shifts) % len(self.labels))

    def misled_cloud(self, accuracy):
        """A cloud that errs as an edge does: on the rows nearest to another label, towards it."""
        similarity = self.vectors @ normalize(self.centres).T
        to_truth = similarity.gather(1, self.truths[:, None])[:, 0]
        runner_up = (similarity - 9 * one_hot(self.truths)).max(dim=1)
        margins = to_truth - runner_up.values
        is_wrong = margins < margins.quantile(1 - accuracy)
        return self.believing(torch.where(is_wrong, runner_up.indices, self.truths))

    def believing(self, label_indices):
        return BelievingCloud([self.labels[index] for index in label_indices.tolist()])

    def rows(self, numbers):
        return [Row({"text": str(number)}) for number in numbers]

    def accuracy(self, answers, numbers):
        """The share of `answers`, which are traces or labels, that are right for these rows."""
        labels = [getattr(answer, "answer", answer) for answer in answers]
        truths = [self.labels[index] for index in self.truths[numbers].tolist()]
        return sum(a == b for a, b in zip(labels, truths, strict=True)) / len(truths)

    def unfitted(self):
        """A new edge, the labelled examples, and their out-of-fold predictions if they suffice."""
        texts = [*map(str, range(len(self.vectors))), *self.labels]
        vectors = dict(zip(texts, [*self.vectors, *self.name_vectors], strict=True))
        edge = LabelEdge(self.task, TableEncoder(vectors), examples=True)
        labels = [self.labels[index] for index in self.truths[self.examples].tolist()]
        examples = [
            replace(row, answer=label)
            for row, label in zip(self.rows(self.examples), labels, strict=True)
        ]
        can_validate = len(examples) >= 30 and 2 * len(set(labels)) >= len(self.labels)
        return edge, examples, edge.predict_out_of_fold(examples, 0) if can_validate else []

    def fit(self, cloud=None, budget=None, **options):
        """Run `fit`, and return its result and the sandwich for new rows."""
        edge, examples, out_of_fold = self.unfitted()
        meter = Meter(cloud, budget=budget) if cloud else None
        pool = self.rows(self.pool), self.vectors[self.pool]
        result = fit(edge, examples, out_of_fold, meter, 0, *pool, **options)
        return result, result.policy.sandwich(edge, cloud and Meter(replace(cloud, asked=[])))

    def pool_model(self, cloud=None, budget=None):
        """The model of the pool after active learning, without the slower distillation."""
        edge, examples, out_of_fold = self.unfitted()
        edge.fit(examples, 0)
        pool = self.rows(self.pool), self.vectors[self.pool]
        model = PoolModel(edge, examples, *pool, seed=0, can_validate=bool(out_of_fold))
        observations = {}
        if cloud and out_of_fold:
            replies = [Observation(cloud.beliefs[number]) for number in self.examples]
            observations = dict(zip(map(row_key, examples), replies, strict=True))
        model.update(observations)
        if cloud:
            sandwich = TrialRunner(edge, Meter(cloud, budget=budget)).sandwich(START)
            query_pool(model, sandwich, observations, 0)
        return model

    def pool_accuracy(self, cloud=None):
        answers = self.pool_model(cloud).posteriors().argmax(dim=1)
        return float((answers == self.truths[self.pool]).float().mean())

    def _normal(self, *shape):
        return torch.randn(shape, generator=self.generator)
