"""The edge of a multiple choice, in which each row brings its own options."""

from collections.abc import Sequence

import torch
from torch import Tensor

from leap_core.metrics import token_f1
from leap_core.models.embeddings import Embedder
from leap_core.sandwich import LabelledTrace, Opinion
from leap_core.selected import softmax
from leap_core.selected.edge import (
    LearningEdge,
    Library,
    choose_answers,
    correct_candidate,
    labelled_traces,
    shortlists,
)
from leap_core.selected.sizes import MOST_OUT_OF_FOLD
from leap_core.task import Row, Task

_SIMILARITY_SCALE = 10  # cosines differ little, and the prior expects weights of about 1
_SURFACE_FEATURES = 2  # word overlap and length


class OptionEdge(LearningEdge):
    """A softmax over each row's options, on features that need no training themselves.

    An option's features are its cosine similarity to the question, the words that it shares with
    the question, its relative length, and its position as a one-hot vector.
    """

    def __init__(self, task: Task, embed: Embedder, examples: bool) -> None:
        # Similarity can only count for an option. The other features may tell either way.
        others = _SURFACE_FEATURES + len(task.option_fields)
        prior = softmax.Prior(start=[1.0] + [0.0] * others, floor=[0.0] + [softmax.FREE] * others)
        super().__init__(task, embed, examples, prior)

    def predict_out_of_fold(self, rows: Sequence[Row], seed: int) -> list[LabelledTrace]:
        """Fit the weights on all the rows, and predict the first ones with cross-fitted weights."""
        vectors, features = self._features(rows)
        correct = [correct_candidate(self.task, row, self.task.options(row)) for row in rows]
        cases = softmax.Cases.of(list(features), correct, [1.0] * len(rows))
        self.weights = softmax.fit(cases, self.prior)
        self.library = Library(rows if self.examples else [], vectors)

        # A row's examples must include neither itself nor a duplicate, which would show its answer.
        first_index: dict[tuple[str, ...], int] = {}
        for index, row in enumerate(rows):
            first_index.setdefault(row.identity, index)
        text_ids = cases.truths.new_tensor([first_index[row.identity] for row in rows])
        predicted = slice(MOST_OUT_OF_FOLD)
        is_same_text = text_ids[predicted, None] == text_ids
        similarity = (vectors[predicted] @ vectors.T).masked_fill_(is_same_text, -torch.inf)

        logprobs = softmax.cross_fitted(cases, self.prior)[predicted]
        opinions = self._opinions(rows[predicted], logprobs, similarity)
        return labelled_traces(rows[predicted], opinions)

    def fit(self, rows: Sequence[Row], seed: int) -> None:
        """Do nothing: `predict_out_of_fold` has fitted the weights, and there is no other model."""

    def opinions(self, rows: Sequence[Row]) -> list[Opinion]:
        vectors, features = self._features(rows)
        logprobs = (features.double() @ self.weights).log_softmax(dim=1)
        return self._opinions(rows, logprobs, vectors @ self.library.vectors.T)

    def _features(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        """Return the questions' vectors (rows, width), and features (rows, options, weights)."""
        option_fields = self.task.option_fields
        questions = [
            " ".join(text for field, text in row.fields.items() if field not in option_fields)
            for row in rows
        ]
        options = [[row.fields[field] for field in option_fields] for row in rows]
        question_vectors = self.embed.encode(questions)
        option_vectors = self.embed.encode([text for texts in options for text in texts])
        option_vectors = option_vectors.view(len(rows), len(option_fields), -1)

        similarity = _SIMILARITY_SCALE * option_vectors @ question_vectors[..., None]
        surface = question_vectors.new_tensor(list(map(_surface_features, questions, options)))
        one_hot = torch.eye(len(option_fields), device=question_vectors.device)
        positions = one_hot.expand(len(rows), -1, -1)
        return question_vectors, torch.cat([similarity, surface, positions], dim=2)

    def _opinions(self, rows: Sequence[Row], logprobs: Tensor, similarity: Tensor) -> list[Opinion]:
        """Make opinions from `logprobs` (rows, options) and `similarity` (rows, examples)."""
        options = [self.task.options(row) for row in rows]
        choices = choose_answers(options, logprobs, class_weights={})
        shortlist = shortlists(logprobs).tolist()
        examples = self.library.nearest(similarity)
        return [
            Opinion(
                answer,
                confidence,
                answers=options[row],
                logprobs=logprobs[row],
                candidates=[options[row][index] for index in shortlist[row]],
                examples=[examples[row]],
            )
            for row, (answer, confidence) in enumerate(choices)
        ]


def _surface_features(question: str, options: list[str]) -> list[list[float]]:
    """Each option's token F1 with the question, and its length relative to the longest option."""
    longest = max(len(option) for option in options)
    return [[token_f1(option, question), len(option) / (1 + longest)] for option in options]
