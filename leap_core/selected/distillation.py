"""Distilling the pool's posteriors into the edge, which then answers new rows without the pool.

The posteriors are soft pseudo-labels. Each fold of the labelled examples is distilled too, without
a share of the pool. Its predictions for the rows that it left out fit the weights of the edge's
scores, so the edge is as well calibrated as the posteriors are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, one_hot

from leap_core.sandwich import LabelledTrace, Opinion
from leap_core.selected import softmax
from leap_core.selected.edge import labelled_traces
from leap_core.selected.label_edge import chunks
from leap_core.selected.label_scorer import REGRESSION_C, Scorer
from leap_core.selected.pool import PoolModel
from leap_core.selected.pool_runs import Run
from leap_core.selected.sizes import FOLDS

# These bound the time. Rows that have a reply come first.
_MOST_ROWS = 6000  # of the pool that the edge learns from, unless that is under 30 a label
_MOST_NGRAM_ROWS = 1000  # of those for the n-gram model, whose fit takes quadratic time
_MOST_HELD_OUT = 200  # rows of the pool that a fold predicts
_STEPS = 30  # of L-BFGS, from the regression on the examples alone
_LABEL_WEIGHT = 4.0  # of a known label against a pseudo-label, which may repeat the cloud's errors


@dataclass(frozen=True)
class _HeldOut:
    """Rows that a distilled fold did not learn from, and its scores for them."""

    scorer: Scorer
    rows: list[int]  # indices in the pool model's rows
    scores: Tensor  # (rows, labels, 5)


def distil(model: PoolModel, seed: int) -> tuple[list[LabelledTrace], list[Opinion]]:
    """Refit the model's edge in place, on the examples and the pool.

    Returns its out-of-fold predictions for the examples, and for a sample of the pool.
    """
    edge = model.edge
    pool_rows = _shuffled_pool(model, seed)
    examples: list[_HeldOut] = []
    samples: list[_HeldOut] = []
    for number, fold in enumerate(model.folds or [model.full]):
        sample = pool_rows[number::FOLDS][:_MOST_HELD_OUT]
        scorer = _distilled(model, fold, _without(pool_rows, sample))
        examples += _scored(model, scorer, fold.held_out)
        samples += _scored(model, scorer, sample)

    held_out = examples + samples
    cases = _cases(model, held_out)
    edge.weights = softmax.fit(cases, edge.prior)
    edge.scorer = _distilled(model, model.full, pool_rows)

    # Those weights have seen every held-out row, so the predictions come from cross-fitted ones.
    logprobs = softmax.cross_fitted(cases, edge.prior).split([len(part.rows) for part in held_out])
    opinions = []
    for part, part_logprobs in zip(held_out, logprobs, strict=True):
        rows = [model.rows[index] for index in part.rows]
        opinions += edge.opinions_of(part.scorer, rows, model.vectors[part.rows], part_logprobs)
    example_rows = [model.rows[index] for index in model.held_out.tolist()]
    out_of_fold = labelled_traces(example_rows, opinions[: len(example_rows)])
    return out_of_fold, opinions[len(example_rows) :]


def _shuffled_pool(model: PoolModel, seed: int) -> list[int]:
    order = torch.randperm(len(model.is_ood), generator=torch.Generator().manual_seed(seed))
    return (order + len(model.examples)).tolist()


def _without(rows: list[int], left_out: list[int]) -> list[int]:
    excluded = set(left_out)
    return [row for row in rows if row not in excluded]


def _scored(model: PoolModel, scorer: Scorer, indices: Sequence[int]) -> list[_HeldOut]:
    parts = []
    for part in chunks(indices):
        scores = scorer.scores([model.rows[index] for index in part], model.vectors[part])
        parts.append(_HeldOut(scorer, list(part), scores))
    return parts


def _cases(model: PoolModel, held_out: Sequence[_HeldOut]) -> softmax.Cases:
    """The training set of the edge's weights: true labels for examples, posteriors for the pool."""
    label_count = len(model.edge.names)
    posteriors = model.posteriors()
    targets = torch.cat([one_hot(model.labels, label_count).to(posteriors), posteriors])
    importance = torch.ones_like(targets[:, 0])
    importance[model.held_out] = model.importance
    rows = [index for part in held_out for index in part.rows]
    weighted = targets[rows] * model.edge.class_weights
    features = torch.cat([part.scores for part in held_out])
    soft_truths = normalize(weighted, p=1, dim=1)
    return softmax.Cases.stacked(features, soft_truths, importance[rows] * weighted.sum(dim=1))


def _distilled(model: PoolModel, run: Run, pool_rows: list[int]) -> Scorer:
    """Fit the run's classifiers again, on its examples, the labels' names and rows of the pool."""
    edge = model.edge
    scorer = run.scorer
    label_count = len(edge.names)
    pool_start = len(model.examples)
    has_reply = model.has_reply.tolist()
    # The edge cannot read a row that is out of distribution, so it would only learn noise.
    rows = [row for row in pool_rows if not model.is_ood[row - pool_start]]
    rows.sort(key=lambda row: not has_reply[row])
    rows = rows[: max(_MOST_ROWS, 30 * label_count)]

    known = torch.cat([scorer.labels, torch.arange(label_count, device=scorer.labels.device)])
    pseudo_labels = model.posteriors(run)[[row - pool_start for row in rows]]
    targets = torch.cat([one_hot(known, label_count).to(pseudo_labels), pseudo_labels])
    vectors = torch.cat([scorer.library.vectors, scorer.names, model.vectors[rows]])
    texts = [row.text for row in run.training] + edge.names
    texts += [model.rows[row].text for row in rows[:_MOST_NGRAM_ROWS]]
    weighted_targets = targets * edge.class_weights
    weighted_targets[: len(known)] *= _LABEL_WEIGHT
    return replace(
        scorer,
        means=normalize(targets.T @ vectors),
        regression=_soft_regression(vectors, weighted_targets, scorer.regression),
        ngrams=edge.fit_ngrams(texts, targets[: len(texts)], len(run.training)),
    )


@torch.enable_grad()
def _soft_regression(vectors: Tensor, targets: Tensor, start: Tensor) -> Tensor:
    """Fit a logistic regression to soft, weighted targets, which scikit-learn's does not take."""
    weights = start.clone().contiguous().requires_grad_()
    optimizer = torch.optim.LBFGS(
        [weights], max_iter=_STEPS, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        penalty = weights[:-1].square().sum() / (2 * REGRESSION_C * len(vectors))
        total = cross_entropy(vectors @ weights[:-1] + weights[-1], targets) + penalty
        total.backward()
        return total.detach()

    optimizer.step(loss)
    return weights.detach()
