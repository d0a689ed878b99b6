"""The answers to a pool, with simulated clouds and with each part of the model switched off."""

import pytest
from clusters import Clusters
from torch.nn.functional import normalize

from leap_core.selected import pool, pool_runs, propagation

LONG = pytest.mark.long


@pytest.fixture(scope="module")
def no_calls():
    return Clusters().pool_accuracy()


def test_propagation_gains(no_calls, monkeypatch):
    monkeypatch.setattr(propagation, "EDGE_SHARE", 1.0)
    assert no_calls > Clusters().pool_accuracy() + 0.05


def test_the_class_prior_correction_gains(monkeypatch):
    """Some labels have twice as many examples as the others, so the edge favours them."""
    task = Clusters(examples=48, noise=2.1)
    task.examples = [number for number in task.examples if number < 24 or number % 2]
    corrected = task.pool_accuracy()
    monkeypatch.setattr(propagation.Propagation, "_correct_class_prior", lambda run: None)
    assert corrected > task.pool_accuracy() + 0.02


def test_the_labels_names_gain_where_they_are_informative(monkeypatch):
    task = Clusters(noise=2.4)
    task.name_vectors = normalize(task.centres)
    with_names = task.pool_accuracy()
    monkeypatch.setattr(pool_runs, "NAME_WEIGHT", 0.0)
    assert with_names > task.pool_accuracy() + 0.04


def accuracy_without_own_replies(**options):
    """How often the pool's rows would be right from the other rows' replies alone."""
    task = Clusters(**options)
    model = task.pool_model(task.cloud(0.95))
    answers = model.logprobs(model.pool).argmax(dim=1)
    return float((answers == task.truths[task.pool]).float().mean())


def test_replies_teach_other_rows_through_the_graph(monkeypatch):
    monkeypatch.setattr(pool.PoolModel, "_correct", lambda model: None)  # it would teach them too
    propagated = accuracy_without_own_replies(noise=2.4)
    monkeypatch.setattr(pool.PoolModel, "_add_evidence", lambda model, run: run.logits)
    assert propagated > accuracy_without_own_replies(noise=2.4) + 0.03


def test_the_ridge_regression_gains_where_labels_are_broad(monkeypatch):
    broad = {"labels": 3, "examples": 42, "noise": 4.5, "pool": 600}
    with_ridge = accuracy_without_own_replies(**broad)
    monkeypatch.setattr(propagation, "RIDGE_WEIGHT", 0.0)
    assert with_ridge > accuracy_without_own_replies(**broad) + 0.01


@pytest.mark.parametrize("noise", [1.8, pytest.param(3.0, marks=LONG)])
def test_the_posteriors_are_calibrated(noise):
    task = Clusters(noise=noise, examples=120)
    confidences, answers = task.pool_model(task.cloud(0.7)).posteriors().max(dim=1)
    is_right = (answers == task.truths[task.pool]).float()
    assert float(confidences.mean()) == pytest.approx(float(is_right.mean()), abs=0.05)
    assert is_right[confidences >= 0.9].mean() >= 0.9


@pytest.mark.parametrize(
    "accuracy", [pytest.param(0.5, marks=LONG), 0.6, pytest.param(0.75, marks=LONG), 0.9, 1.0]
)
def test_with_independent_errors_it_matches_the_better_of_edge_and_cloud(no_calls, accuracy):
    task = Clusters()
    cloud = task.cloud(accuracy)
    assert task.pool_accuracy(cloud) >= max(no_calls, accuracy - 0.02)
    assert len(set(cloud.asked)) < len(task.pool) / 2


def test_a_guessing_cloud_gets_no_row(no_calls):
    task = Clusters()
    cloud = task.cloud(1 / 12)
    assert task.pool_accuracy(cloud) == pytest.approx(no_calls, abs=0.005) and not cloud.asked


@pytest.mark.parametrize("is_useful", [True, False])
def test_the_surest_rows_test_a_cloud_that_the_examples_leave_in_doubt(is_useful):
    """It is right on 23 of the 40 examples, which a coin or a useful cloud might both be."""
    task = Clusters(labels=2, examples=40, noise=4.0)
    always_the_first = task.believing(0 * task.truths)
    cloud = task.cloud(0.85) if is_useful else always_the_first
    for number in task.examples:
        cloud.beliefs[number] = task.labels[(task.truths[number] + (number >= 23)) % 2]
    model = task.pool_model(cloud)
    assert (model.reply_model.knows > 0) == is_useful
    assert is_useful or len(set(cloud.asked)) == 40


@pytest.mark.parametrize(
    "accuracy", [pytest.param(0.5, marks=LONG), 0.75, pytest.param(0.9, marks=LONG)]
)
def test_a_cloud_that_errs_where_the_edge_does_is_hardly_asked(accuracy):
    """It is wrong on just the rows that are in doubt, so trusting its accuracy would do harm."""
    task = Clusters(examples=120)
    cloud = task.misled_cloud(accuracy)
    assert task.pool_accuracy(cloud) > task.pool_accuracy() - 0.015
    assert len(set(cloud.asked)) < len(task.pool) / 6


def test_replies_that_confuse_two_labels_throughout_do_not_merge_them():
    task = Clusters(noise=1.4)
    cloud = task.believing(task.truths.masked_fill(task.truths == 1, 0))
    answers = task.pool_model(cloud).posteriors().argmax(dim=1)
    assert (answers[task.truths[task.pool] == 1] == 1).float().mean() > 0.8


def test_a_rare_label_is_found_and_not_inflated():
    task = Clusters(labels=2, examples=40, noise=3.0, shares=[0.93, 0.07])
    answers = task.pool_model(task.cloud(0.95)).posteriors().argmax(dim=1)
    is_rare = task.truths[task.pool] == 1
    assert answers[is_rare].float().mean() > 0.7 and answers[~is_rare].float().mean() < 0.04


def test_an_uneven_pool_is_not_forced_even():
    task = Clusters(shares=[2.0**-rank for rank in range(12)], noise=1.5)
    answers = task.pool_model(task.cloud(0.9)).posteriors().argmax(dim=1)
    assert (answers == task.truths[task.pool]).float().mean() > 0.93


def test_examples_of_only_two_labels_do_no_harm():
    task = Clusters(examples=120)
    examples, task.examples = task.examples, []
    from_names = task.pool_accuracy()
    task.examples = [number for number in examples if task.truths[number] < 2]
    assert task.pool_accuracy() >= from_names


def test_with_names_alone_a_good_cloud_is_used_and_a_guessing_one_is_dropped():
    task = Clusters(examples=0)
    from_names = task.pool_accuracy()
    guessing = task.cloud(1 / 12)
    assert task.pool_accuracy(guessing) >= from_names - 0.02 and len(set(guessing.asked)) == 40
    assert task.pool_accuracy(task.cloud(0.9)) > max(0.9, from_names + 0.05)
