"""The second estimator, which is not the paper's: the score function of sampled hints.

Gradients pass through the edge model alone. The cloud stays a black box.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from leap_core.agent.problem import Batch, SandwichProblem
from leap_core.optim.cuts import Cut

_BACKWARD_ROWS = 16


def sampled_hints(
    problem: SandwichProblem,
    batch: Batch,
    x: Tensor,
    y: Tensor,
    cuts: Sequence[Cut],
    generator: torch.Generator,
) -> Tensor:
    """The gradients in x of the expected F and of each expected G, from as many hints as pairs."""
    writer, samples = problem.sandwich.writer, problem.recipe.samples
    assert writer is not None
    upper = batch.upper[: max(1, 2 * problem.recipe.pairs // samples)]
    lower = [row for row, _ in batch.lower[: max(1, 2 * len(batch.lower) // samples)] if cuts]
    repeated = [row for row in upper + lower for _ in range(samples)]
    ids = writer.write_ids(repeated, x, generator)
    texts = [writer.model.tokens.text(hint) for hint in ids]
    grouped = [texts[i : i + samples] for i in range(0, len(texts), samples)]
    losses = problem.hint_losses(upper + lower, grouped, len(upper), y, cuts)

    # Dividing by samples − 1 undoes the bias of centring on a mean that includes the sample.
    weights = (losses - losses.mean(dim=2, keepdim=True)).flatten(1).to(x) / (samples - 1)
    weights[0] /= len(upper)
    weights[1:] /= max(1, len(lower))
    gradients, point = x.new_zeros(len(weights), len(x)), x.detach().requires_grad_()
    useful = weights.any(dim=0).nonzero()[:, 0].tolist()
    for start in range(0, len(useful), _BACKWARD_ROWS):
        part = useful[start : start + _BACKWARD_ROWS]
        logprobs = writer.log_likelihood([repeated[i] for i in part], [ids[i] for i in part], point)
        for gradient, own in zip(gradients, weights[:, part], strict=True):
            if own.any():
                gradient += torch.autograd.grad(logprobs, point, own, retain_graph=True)[0]
    return gradients
