"""The reply model against its definition, and its fit against clouds that follow it."""

import numpy as np
import pytest
import torch
from torch.nn.functional import one_hot

from leap_core.selected.reply_model import NO_REPLY, Replies, ReplyModel

MODEL = ReplyModel(knows=0.55, follows=0.7, bias=[0.9, 0.0, -0.3, -0.6], readable=1.0)


def edge_logprobs(rows):
    logits = torch.randn(rows, 4, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return (2 * logits).log_softmax(dim=1)


def joint(model, logprobs):
    """p(y) P(r | y) from the definition, with shape (rows, y, r)."""
    guesses = (model.follows * logprobs + torch.tensor(model.bias)).softmax(dim=1)
    likelihood = model.knows * torch.eye(4) + (1 - model.knows) * guesses[:, None]
    return logprobs.exp()[..., None] * likelihood


def simulated(model, rows):
    logprobs = edge_logprobs(rows)
    generator = torch.Generator().manual_seed(1)
    pairs = joint(model, logprobs).flatten(1).multinomial(1, generator=generator)[:, 0]
    truths, replies = pairs // 4, pairs % 4
    return Replies.of(logprobs, replies, replies == truths, torch.ones(rows))


@pytest.mark.parametrize("reply", range(4))
def test_adding_the_evidence_is_bayes_rule(reply):
    logprobs = edge_logprobs(50)
    posterior = joint(MODEL, logprobs)[:, :, reply]
    evidence = MODEL.evidence(logprobs) * one_hot(torch.tensor(reply), 4)
    expected = posterior / posterior.sum(dim=1, keepdim=True)
    assert torch.allclose((logprobs + evidence).softmax(dim=1), expected, atol=1e-6)


@pytest.mark.parametrize("class_weights", [[1.0] * 4, [0.5, 1.0, 3.0, 0.8]])
def test_a_calls_value_is_the_value_of_information(class_weights):
    logprobs, weights = edge_logprobs(200), torch.tensor(class_weights)
    with_reply = (joint(MODEL, logprobs) * weights[:, None]).amax(dim=1).sum(dim=1)
    without_reply = (logprobs.exp() * weights).amax(dim=1)
    values = MODEL.call_values(logprobs, weights)
    assert torch.allclose(values, with_reply - without_reply, atol=1e-6)


def test_edge_only_and_cloud_only_are_the_limits_of_the_rule():
    logprobs, weights = edge_logprobs(200), torch.ones(4)
    guessing = ReplyModel(0.0, 0.5, [0.0] * 4, 1.0)
    perfect = ReplyModel(1.0, 0.5, [0.0] * 4, 1.0)
    assert not guessing.call_values(logprobs, weights).any()
    assert torch.allclose(perfect.call_values(logprobs, weights), 1 - logprobs.exp().amax(dim=1))
    assert MODEL.call_values(logprobs, weights).max() <= MODEL.highest_value


def test_the_fit_recovers_the_clouds_parameters():
    fitted = ReplyModel.fit(simulated(MODEL, 5000))
    assert fitted.knows == pytest.approx(MODEL.knows, abs=0.04)
    assert fitted.follows == pytest.approx(MODEL.follows, abs=0.08)
    assert np.subtract(fitted.bias, np.mean(fitted.bias)) == pytest.approx(MODEL.bias, abs=0.2)
    true_accuracy = joint(MODEL, edge_logprobs(5000)).diagonal(dim1=1, dim2=2).sum(dim=1).mean()
    assert fitted.accuracy(edge_logprobs(5000)) == pytest.approx(float(true_accuracy), abs=0.02)


@pytest.mark.parametrize(
    "cloud",
    [
        ReplyModel(0.0, 0.0, [0.0] * 4, 1.0),
        ReplyModel(0.0, 0.0, [9.0, 0.0, 0.0, 0.0], 1.0),
        ReplyModel(0.0, 1.0, [0.0] * 4, 1.0),
    ],
    ids=["at random", "always the first", "as the edge does"],
)
def test_a_cloud_that_only_guesses_is_worth_nothing(cloud):
    assert ReplyModel.fit(simulated(cloud, 240)).highest_value == 0


def test_unreadable_replies_lower_a_calls_value_but_not_the_trust_in_the_others():
    readable = simulated(MODEL, 100)
    unreadable = Replies(readable.logprobs, np.full(100, NO_REPLY), np.zeros(100), np.ones(100))
    alone = ReplyModel.fit(readable)
    mixed = ReplyModel.fit(Replies.joined([readable, unreadable]))
    assert mixed.knows == alone.knows
    assert mixed.highest_value == pytest.approx(alone.highest_value / 2, rel=0.01)
