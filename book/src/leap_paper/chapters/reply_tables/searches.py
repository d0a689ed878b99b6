"""Ways to train a `CandidateHinter` from the cloud's replies, and one that sees the whole table.

Cost is counted in *pairs*, each of which is two evaluations of the loss on one row, and in
distinct calls. Every search gets its losses from `SandwichProblem`, so none pays for a row on
which the hints that it compares are the same.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Generator, Tensor

from leap_core.candidates import CandidateHinter
from leap_core.problem import Batch, HintEstimator, Recipe, SandwichProblem
from leap_core.solver import Cut, gaussian, two_point
from leap_paper.chapters.reply_tables.table import ReplyTable

_POPULATION = 12  # of CMA-ES: its default of 4 + 3 ln n, to the even number below
_LBFGS_STEPS = 60


@dataclass(frozen=True)
class Search:
    """The settings of one run. Choices depend on x / radius alone, so only rate / radius counts."""

    estimator: str = "two_point"  # one of `SEARCHES`
    rate: float = 0.1  # AdamW's learning rate; CMA-ES has none
    radius: float = 1.0  # ν, REINFORCE's temperature, or the first step size of CMA-ES
    batch: int = 12  # rows in a step or a generation
    pairs: int = 2880  # in the whole run


class Progress(NamedTuple):
    pairs: int
    calls: int
    x: Tensor


def one_direction(
    problem: SandwichProblem,
    batch: Batch,
    x: Tensor,
    y: Tensor,
    cuts: Sequence[Cut],
    generator: Generator,
) -> Tensor:
    """The paper's estimator as printed (Eq. 12): one Gaussian direction for the whole batch."""
    directions = gaussian(1, x, generator).expand(problem.recipe.pairs, -1)
    losses = problem.paired_losses(batch, x, problem.radius * directions, y, cuts)
    return two_point(directions, losses, problem.radius)


def reinforce(
    problem: SandwichProblem,
    batch: Batch,
    x: Tensor,
    y: Tensor,
    cuts: Sequence[Cut],
    generator: Generator,
) -> Tensor:
    """REINFORCE (Williams 1992) on a softmax over the candidates, for a sandwich with no y.

    It samples two hints for each row, and each is the other's baseline.
    """
    hinter = cast(CandidateHinter, problem.sandwich.hinter)
    rows = batch.upper[: problem.recipe.pairs]
    numbers = hinter.row_numbers([trace.row for trace, _ in rows])
    policy = (hinter.scores(numbers, x) / problem.radius).softmax(dim=1)
    choices = torch.multinomial(policy, 2, replacement=True, generator=generator)
    hinted = [
        [replace(trace, hint=hinter.hints[number][choice]) for choice in pair]
        for (trace, _), number, pair in zip(rows, numbers, choices.tolist(), strict=True)
    ]
    losses = problem.hint_losses(rows, hinted, len(rows), y, cuts).to(x)
    features = hinter.features[choices.new_tensor(numbers)[:, None], choices]
    # The mean features cancel in the difference of the two log-probabilities' gradients.
    score_gaps = (features[:, 0] - features[:, 1]) / problem.radius
    advantages = (losses[..., 0] - losses[..., 1]) / 2
    return advantages @ score_gaps / len(rows)


# "two_point" is the solver's own: the paper's estimator with a new direction for each row.
ESTIMATORS: dict[str, HintEstimator | None] = {
    "two_point": None,
    "one_direction": one_direction,
    "reinforce": reinforce,
}
SEARCHES = (*ESTIMATORS, "cma")


def train(
    table: ReplyTable,
    hinter: CandidateHinter,
    row_numbers: Sequence[int],
    search: Search,
    seed: int,
    start: Tensor | None = None,
) -> Iterator[Progress]:
    """Train on the given rows, and yield the weights at the start and after every step."""
    sandwich = replace(table.sandwich(hinter), x=start)
    recipe = Recipe(
        steps=1,
        pairs=search.batch,
        y_batch=0,
        gaussian=True,
        radius=search.radius,
        differing=0,
        hint_rate=search.rate,
    )
    problem = SandwichProblem(sandwich, table.examples(row_numbers), [], recipe, table.errors)
    if search.estimator == "cma":
        steps, step_pairs = _cma_generations(problem, seed), search.batch * _POPULATION // 2
    else:
        steps, step_pairs = _solver_steps(problem, search.estimator, seed), search.batch

    assert sandwich.meter
    yield Progress(0, 0, sandwich.weights[0])
    for step, x in enumerate(itertools.islice(steps, search.pairs // step_pairs), start=1):
        yield Progress(step * step_pairs, sandwich.meter.paid_calls, x)


def supervised(
    table: ReplyTable, hinter: CandidateHinter, row_numbers: Sequence[int], penalty: float
) -> Tensor:
    """Maximise the expected score of a softmax over the candidates, minus penalty · ‖x‖² / 2.

    It reads every cell of the given rows, and has exact gradients.
    """
    cell_scores = table.scores[list(row_numbers)].to(hinter.features)
    x = hinter.start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([x], max_iter=_LBFGS_STEPS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        policy = hinter.scores(row_numbers, x).softmax(dim=1)
        value = penalty * x.square().sum() / 2 - (policy * cell_scores).sum(dim=1).mean()
        value.backward()
        return value

    optimizer.step(loss)
    return x.detach()


def chosen_scores(
    table: ReplyTable, hinter: CandidateHinter, row_numbers: Sequence[int], x: Tensor
) -> Tensor:
    """Return the score that each row gets with the hint that x chooses. It costs no call."""
    choices = hinter.scores(row_numbers, x).argmax(dim=1).cpu()
    return table.scores[list(row_numbers), choices]


def _solver_steps(problem: SandwichProblem, estimator: str, seed: int) -> Iterator[Tensor]:
    solver = problem.solver(seed, ESTIMATORS[estimator])
    while True:
        solver.run_round()
        yield solver.x.clone()


def _cma_generations(problem: SandwichProblem, seed: int) -> Iterator[Tensor]:
    """CMA-ES (Hansen 2016). All members of a generation are scored on the same rows."""
    import cma

    start, _ = problem.sandwich.weights
    normal = np.random.default_rng(seed)
    options = {
        "popsize": _POPULATION,
        "randn": lambda *shape: normal.standard_normal(shape),
        "seed": np.nan,  # leaves numpy's global generator alone
        "verbose": -9,
    }
    strategy = cma.CMAEvolutionStrategy(start.tolist(), problem.radius, options)
    row_generator = Generator().manual_seed(seed)
    while True:
        population = strategy.ask()
        rows = problem.draw(row_generator).upper
        weights = start.new_tensor(np.array(population)).repeat(len(rows), 1)
        traces = problem.sandwich.hint([trace for trace, _ in rows for _ in population], weights)
        hinted = [traces[i : i + _POPULATION] for i in range(0, len(traces), _POPULATION)]
        losses = problem.hint_losses(rows, hinted, len(rows), Tensor(), [])
        strategy.tell(population, losses[0].mean(dim=0).tolist())
        yield start.new_tensor(strategy.mean)
