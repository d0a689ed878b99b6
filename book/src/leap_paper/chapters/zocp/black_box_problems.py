"""Bilevel problems whose losses are step functions or noisy, which is what ZoCP is meant for.

The defaults of `CuttingPlanes` and of the CMA-ES baseline were chosen on `DEVELOPMENT`. The
problems in `HELD_OUT` were written at the same time, and not run until those defaults were fixed.
Each function draws one problem, data included, from the generator that it is given.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Generator, Tensor
from torch.nn.functional import cross_entropy, softplus

from leap_core.functions.losses import Loss

TEST_ROWS = 2000
WEIGHT_DECAY = 0.01  # of every linear classifier, so that its lower problem has one solution


@dataclass(frozen=True)
class BlackBoxProblem:
    upper: Loss
    lower: Loss
    x0: Tensor
    y0: Tensor
    test_score: Callable[[Tensor, Tensor], float]  # accuracy or R² on rows that no loss sees
    is_noisy: bool = False


def _normal(generator: Generator, *shape: int) -> Tensor:
    return torch.randn(shape, generator=generator, dtype=torch.float64)


def _zeros(*shape: int) -> Tensor:
    return torch.zeros(shape, dtype=torch.float64)


def _accuracy(logits: Tensor, labels: Tensor) -> float:
    return float((logits.argmax(dim=1) == labels).double().mean())


def _r_squared(predictions: Tensor, targets: Tensor) -> float:
    return float(1 - (predictions - targets).square().mean() / targets.var())


def _toy_sandwich(
    splits: list[tuple[Tensor, Tensor]],
    reply: Callable[[Tensor, Tensor], Tensor],
    x0: Tensor,
    y0: Tensor,
    is_noisy: bool = False,
    uses_error_rate: bool = False,
) -> BlackBoxProblem:
    """A hint model x, a black box, and an adapter y with one row of logits for each reply.

    `splits` has the features and labels of the lower, the upper and the test rows.
    `reply(features, x)` is the index of the word that the black box returns for each row.
    """
    lower_rows, upper_rows, test_rows = splits

    def logits(x: Tensor, y: Tensor, rows: tuple[Tensor, Tensor]) -> Tensor:
        return y[reply(rows[0], x)]

    def lower(x: Tensor, y: Tensor) -> Tensor:
        penalty = WEIGHT_DECAY * y.square().sum()
        return cross_entropy(logits(x, y, lower_rows), lower_rows[1]) + penalty

    def upper(x: Tensor, y: Tensor) -> Tensor:
        if uses_error_rate:
            return (logits(x, y, upper_rows).argmax(dim=1) != upper_rows[1]).double().mean()
        return cross_entropy(logits(x, y, upper_rows), upper_rows[1])

    def test_score(x: Tensor, y: Tensor) -> float:
        return _accuracy(logits(x, y, test_rows), test_rows[1])

    return BlackBoxProblem(upper, lower, x0, y0, test_score, is_noisy)


def _linear_classes(
    generator: Generator, features: int, classes: int, sizes: tuple[int, ...]
) -> list[tuple[Tensor, Tensor]]:
    """Normal features and their labels under one random linear rule, for each of `sizes`."""
    rule = _normal(generator, features, classes)
    inputs = [_normal(generator, size, features) for size in sizes]
    return [(rows, (rows @ rule).argmax(dim=1)) for rows in inputs]


def word_hints(generator: Generator) -> BlackBoxProblem:
    """12 weights choose one of three hints, and the black box replies with another word."""
    splits = _linear_classes(generator, 4, 3, (100, 100, TEST_ROWS))
    replies = torch.tensor([2, 0, 1])

    def reply(features: Tensor, x: Tensor) -> Tensor:
        return replies[(features @ x).argmax(dim=1)]

    return _toy_sandwich(splits, reply, _normal(generator, 4, 3), _zeros(3, 3))


def sampled_replies(generator: Generator) -> BlackBoxProblem:
    """As `word_hints`, but one reply in ten is a random word, drawn anew in every call."""
    splits = _linear_classes(generator, 4, 3, (100, 100, TEST_ROWS))

    def reply(features: Tensor, x: Tensor) -> Tensor:
        words = (features @ x).argmax(dim=1)
        if len(words) == TEST_ROWS:  # scoring must not use up the run's random numbers
            return words
        is_random = torch.rand(len(words), generator=generator) < 0.1
        return torch.where(is_random, torch.randint(3, words.shape, generator=generator), words)

    return _toy_sandwich(splits, reply, _normal(generator, 4, 3), _zeros(3, 3), is_noisy=True)


def bit_hints(generator: Generator) -> BlackBoxProblem:
    """18 weights write three bits, the black box scrambles them, and F is an error rate."""
    splits = _linear_classes(generator, 6, 3, (200, 200, TEST_ROWS))
    replies = torch.randperm(8, generator=generator)
    place_values = torch.tensor([1, 2, 4])

    def reply(features: Tensor, x: Tensor) -> Tensor:
        return replies[((features @ x > 0) * place_values).sum(dim=1)]

    x0 = 0.1 * _normal(generator, 6, 3)
    return _toy_sandwich(splits, reply, x0, _zeros(8, 3), uses_error_rate=True)


def _row_weights(
    generator: Generator, features: int, classes: int, rows: int, mislabelled: int
) -> BlackBoxProblem:
    """Data hyper-cleaning: x weights the training rows, and F is the error rate on 300 others."""
    training, validation, test = _linear_classes(
        generator, features, classes, (rows, 300, TEST_ROWS)
    )
    labels = training[1].clone()
    shifts = torch.randint(1, classes, (mislabelled,), generator=generator)
    labels[:mislabelled] = (labels[:mislabelled] + shifts) % classes

    def lower(x: Tensor, y: Tensor) -> Tensor:
        losses = cross_entropy(training[0] @ y, labels, reduction="none")
        return (x.sigmoid() * losses).mean() + WEIGHT_DECAY * y.square().sum()

    def upper(x: Tensor, y: Tensor) -> Tensor:
        return ((validation[0] @ y).argmax(dim=1) != validation[1]).double().mean()

    def test_score(x: Tensor, y: Tensor) -> float:
        return _accuracy(test[0] @ y, test[1])

    return BlackBoxProblem(upper, lower, _zeros(rows), _zeros(features, classes), test_score)


def row_weights(generator: Generator) -> BlackBoxProblem:
    """A weight for each of 100 rows of two classes, of which 30 are mislabelled."""
    return _row_weights(generator, features=10, classes=2, rows=100, mislabelled=30)


def row_weights_of_four_classes(generator: Generator) -> BlackBoxProblem:
    """A weight for each of 150 rows of four classes, of which 60 are mislabelled."""
    return _row_weights(generator, features=8, classes=4, rows=150, mislabelled=60)


def _sparse_regression(
    generator: Generator, features: int, useful: int, sizes: tuple[int, ...]
) -> list[tuple[Tensor, Tensor]]:
    """Normal features and noisy targets that depend on the first `useful`, for each of `sizes`."""
    coefficients = _normal(generator, useful).sign()
    inputs = [_normal(generator, size, features) for size in sizes]
    return [
        (rows, rows[:, :useful] @ coefficients + _normal(generator, len(rows))) for rows in inputs
    ]


def noisy_validation(generator: Generator) -> BlackBoxProblem:
    """A log ridge penalty for each of 20 features. F has noise, and no gradient in y."""
    training, validation, test = _sparse_regression(generator, 20, 4, (30, 300, TEST_ROWS))

    def lower(x: Tensor, y: Tensor) -> Tensor:
        return (training[0] @ y - training[1]).square().mean() + (x.exp() * y.square()).sum()

    def upper(x: Tensor, y: Tensor) -> Tensor:
        error = (validation[0] @ y.detach() - validation[1]).square().mean()
        return error + 0.1 * _normal(generator, 1)[0]

    def test_score(x: Tensor, y: Tensor) -> float:
        return _r_squared(test[0] @ y, test[1])

    return BlackBoxProblem(upper, lower, _zeros(20) - 2, _zeros(20), test_score, is_noisy=True)


def feature_gates(generator: Generator) -> BlackBoxProblem:
    """Feature selection: each of 30 features is used if its x is above 50. All start at 60."""
    training, validation, test = _sparse_regression(generator, 30, 5, (40, 200, TEST_ROWS))

    def predict(x: Tensor, y: Tensor, features: Tensor) -> Tensor:
        return features @ (y * (x > 50))

    def lower(x: Tensor, y: Tensor) -> Tensor:
        return (predict(x, y, training[0]) - training[1]).square().mean() + 0.05 * y.square().sum()

    def upper(x: Tensor, y: Tensor) -> Tensor:
        return (predict(x, y, validation[0]) - validation[1]).square().mean()

    def test_score(x: Tensor, y: Tensor) -> float:
        return _r_squared(predict(x, y, test[0]), test[1])

    return BlackBoxProblem(upper, lower, _zeros(30) + 60, _zeros(30), test_score)


def minibatch_validation(generator: Generator) -> BlackBoxProblem:
    """A scale for each of 25 features of a logistic model. F sees 64 random rows of 500."""
    splits = _sparse_regression(generator, 25, 3, (50, 500, TEST_ROWS))
    training, validation, test = ((features, targets.sign()) for features, targets in splits)

    def margins(x: Tensor, y: Tensor, features: Tensor, signs: Tensor) -> Tensor:
        return signs * (features @ (x * y))

    def lower(x: Tensor, y: Tensor) -> Tensor:
        return softplus(-margins(x, y, *training)).mean() + WEIGHT_DECAY * y.square().sum()

    def upper(x: Tensor, y: Tensor) -> Tensor:
        batch = torch.randint(500, (64,), generator=generator)
        return softplus(-margins(x, y, validation[0][batch], validation[1][batch])).mean()

    def test_score(x: Tensor, y: Tensor) -> float:
        return float((margins(x, y, *test) > 0).double().mean())

    return BlackBoxProblem(upper, lower, _zeros(25) + 1, _zeros(25), test_score, is_noisy=True)


DEVELOPMENT = {
    "word_hints": word_hints,
    "sampled_replies": sampled_replies,
    "row_weights": row_weights,
    "noisy_validation": noisy_validation,
}
HELD_OUT = {
    "bit_hints": bit_hints,
    "feature_gates": feature_gates,
    "row_weights_of_four_classes": row_weights_of_four_classes,
    "minibatch_validation": minibatch_validation,
}
PROBLEMS = DEVELOPMENT | HELD_OUT
