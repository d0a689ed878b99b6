"""The regression that corrects label propagation, alone and in a pool."""

import pytest
import torch
from clusters import Clusters

from leap_core.selected import pool
from leap_core.selected.correction import NOISE, Correction, regression_features
from leap_core.task import Row


def problem():
    generator = torch.Generator().manual_seed(0)
    features = torch.randn(30, 5, generator=generator, dtype=torch.float64)
    residuals = torch.randn(12, 3, generator=generator, dtype=torch.float64)
    reliability = torch.rand(12, generator=generator, dtype=torch.float64)
    return features, torch.arange(0, 24, 2), reliability, residuals


def test_each_row_is_predicted_by_a_regression_on_the_other_rows():
    features, observed, reliability, residuals = problem()
    errors = Correction(features, observed, reliability)(residuals)
    for row in range(len(features)):
        is_other = observed != row
        design = (reliability[:, None] * features[observed])[is_other]
        precision = design.T @ design + NOISE**2 * torch.eye(5)
        weights = torch.linalg.solve(precision, design.T @ residuals[is_other])
        assert torch.allclose(errors[row], features[row] @ weights)


def test_replies_of_a_cloud_that_knows_nothing_correct_nothing():
    features, observed, reliability, residuals = problem()
    assert not Correction(features, observed, 0 * reliability)(residuals).any()


@pytest.mark.parametrize("texts", [["a"], ["same", "same"], ["?", "日本語のテキスト", "x " * 5000]])
def test_any_texts_have_finite_features(texts):
    features = regression_features(torch.zeros(len(texts), 4), texts)
    assert len(features) == len(texts) and features.isfinite().all()


def test_the_ngrams_are_those_of_the_message_behind_long_markup():
    style = "<style>" + "p { margin: 0 } " * 200 + "</style>"
    texts = [f"<html>{style}<p>{message}</p></html>" for message in ("a refund", "my password")]
    first, second = regression_features(torch.zeros(2, 4), texts)
    assert (first - second).norm() > 0.1


class WordyClusters(Clusters):
    """A word in each row of the pool tells its label. The encoder and the examples lack it."""

    words = ("perhaps", "certainly", "never")

    def __init__(self):
        super().__init__(labels=3, examples=42, noise=7.0)
        self.texts = [
            f"{number} {self.words[truth]}" if number in self.pool else str(number)
            for number, truth in enumerate(self.truths.tolist())
        ]

    def rows(self, numbers):
        return [Row({"text": self.texts[number]}) for number in numbers]


def accuracy_of_unasked_rows(task):
    model = task.pool_model(task.cloud(0.9), budget=100)
    is_right = model.posteriors().argmax(dim=1) == task.truths[task.pool]
    return float(is_right[~model.has_reply[model.pool]].float().mean())


def test_replies_teach_words_that_the_encoder_misses(monkeypatch):
    corrected = accuracy_of_unasked_rows(WordyClusters())
    monkeypatch.setattr(pool.PoolModel, "_correct", lambda model: None)
    assert corrected > accuracy_of_unasked_rows(WordyClusters()) + 0.15
