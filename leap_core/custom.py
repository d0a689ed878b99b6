"""Tune a hint model of your own around a black box: two ready-made parts, and `train`."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from sklearn.feature_extraction.text import HashingVectorizer
from torch import Tensor
from torch.nn.functional import cross_entropy

from leap_core.errors import InputError, whole_number
from leap_core.problem import Recipe
from leap_core.sandwich import Adapter, Fits, Hint, Hinter, LabelledTrace, Sandwich, Trace
from leap_core.task import Row, Splits, Task
from leap_core.training import Trainer

_HASHED_WORDS = 4096  # features of a reply; replies are short, so few words collide
_CLOUD_ANSWER_LOGIT = 1.0  # so that an untrained adapter passes the cloud's answer on
_RIDGE = 1e-2  # an L2 penalty, which gives the lower problem exactly one solution
_FEWEST_ROWS = 4  # one each for the upper and lower loss and for validation, and one to spare
_PROBED_ROWS = 64  # on which `train` first checks, with no call, that the weights move a hint


class FunctionHinter(Hinter):
    """A hinter made from a function `write(row, x) -> str` and its starting weights.

    The function gets x in the shape of `weights`. It needs no gradient, so it may take an argmax
    or run any model, but the same row and x must always give the same hint.
    """

    def __init__(
        self,
        task: Task,
        write: Callable[[Row, Tensor], str],
        weights: Tensor,
        fits: Fits = lambda _: True,
    ) -> None:
        super().__init__(task, fits)
        self.write = write
        weights = torch.as_tensor(weights).detach()
        self.shape = weights.shape
        self.start = weights.flatten().clone()

    def __call__(self, traces: Sequence[Trace], x: Tensor) -> list[Hint]:
        hints = []
        for trace, row_x in zip(traces, x.expand(len(traces), -1), strict=True):
            # A copy, so that a function that edits its argument cannot change the solver's x.
            text = self.write(trace.row, row_x.reshape(self.shape).clone())
            if not isinstance(text, str):
                raise InputError(f"A hint must be a str, not {type(text).__name__}.")
            hints.append(self.noted(trace.row, text))
        return hints


class LinearAdapter(Adapter):
    """Logistic regression from the words of the cloud's reply to the task's labels.

    It learns what the cloud's own wording means. y is its weight matrix, flattened.
    """

    def __init__(self, task: Task) -> None:
        if not task.classifies or len(task.labels) < 2:
            raise InputError("LinearAdapter needs a task of the kind 'choice', with its `labels`.")
        super().__init__(task)
        self.start = torch.zeros(_HASHED_WORDS * len(task.labels), dtype=torch.float64)
        self._vectoriser = HashingVectorizer(n_features=_HASHED_WORDS, token_pattern=r"\w+")

    def conclude(self, traces: Sequence[Trace], y: Tensor) -> list[Trace]:
        """Answer each row with its likeliest label."""
        confidences, best = self._model(traces)(y).softmax(dim=1).max(dim=1)
        return [
            replace(trace, answer=self.task.labels[index], confidence=confidence)
            for trace, index, confidence in zip(
                traces, best.tolist(), confidences.tolist(), strict=True
            )
        ]

    def seen(self, trace: Trace) -> str:
        return trace.reply.text

    def losses(self, examples: Sequence[LabelledTrace], y: Tensor) -> Tensor:
        """Each example's cross-entropy, plus the L2 penalty."""
        return self._loss_function(examples)(y)

    @torch.enable_grad()
    def gradient(self, examples: Sequence[LabelledTrace], y: Tensor) -> Tensor:
        """The gradient in y of the mean of `losses`."""
        y = y.detach().requires_grad_()
        return torch.autograd.grad(self.losses(examples, y).mean(), y)[0]

    def solve(
        self, examples: Sequence[LabelledTrace], y0: Tensor, tilt: Tensor | None, recipe: Recipe
    ) -> Tensor:
        """The lower solve: minimise the mean loss minus tilt·y to convergence, by L-BFGS."""
        losses = self._loss_function(examples)
        y = y0.clone().requires_grad_()
        # A cut is the difference between two solutions, so each must be precise.
        optimizer = torch.optim.LBFGS(
            [y], max_iter=200, tolerance_change=1e-14, line_search_fn="strong_wolfe"
        )

        def objective() -> Tensor:
            optimizer.zero_grad()
            loss = losses(y).mean()
            if tilt is not None:
                loss = loss - tilt @ y
            loss.backward()
            return loss

        optimizer.step(objective)
        return y.detach()

    def _model(self, traces: Sequence[Trace]) -> Callable[[Tensor], Tensor]:
        """Featurise the replies once, and return the function from y to (rows, labels) logits."""
        counts = self._vectoriser.transform([trace.reply.text for trace in traces])
        features = torch.from_numpy(counts.toarray()).to_sparse()
        is_cloud_answer = [[label == trace.read for label in self.task.labels] for trace in traces]
        offsets = _CLOUD_ANSWER_LOGIT * torch.tensor(is_cloud_answer, dtype=torch.float64)
        return lambda y: features @ y.view(_HASHED_WORDS, -1) + offsets

    def _loss_function(self, examples: Sequence[LabelledTrace]) -> Callable[[Tensor], Tensor]:
        """Return the function from y to each example's loss."""
        logits = self._model([trace for trace, _ in examples])
        labels = torch.tensor([self.task.labels.index(truth.answer) for _, truth in examples])
        return lambda y: cross_entropy(logits(y), labels, reduction="none") + _RIDGE / 2 * y @ y


def train(
    sandwich: Sandwich,
    rows: Sequence[Row],
    validation: Sequence[Row] | None = None,
    *,
    rounds: int = 10,
    steps: int = 5,
    pairs: int = 32,
    radius: float = 1.0,
    rate: float = 0.2,
    seed: int = 0,
    after_round: Callable[[Trainer], None] = lambda trainer: None,
) -> Sandwich:
    """Tune the weights of the sandwich's hinter and adapter with ZoCP.

    Args:
        rows: labelled training rows. They are split in half, for the upper and the lower loss.
        validation: labelled rows that choose the round to keep; by default a quarter of `rows`.
        rounds, steps, pairs: the number of rounds, steps in a round, and two-point estimates in a
            step. A pair costs at most two calls.
        radius: the standard deviation of the Gaussian perturbations of the hinter's weights.
        rate: AdamW's learning rate for those weights.
        after_round: called after each round with the trainer, whose `curve` has the scores.

    Returns:
        The sandwich with the weights `x` and `y` that scored best on the validation rows. They are
        the starting weights if no round beat those. The meter's budget may end the run early.
    """
    if not (radius > 0 and rate > 0):
        raise InputError("`radius` and `rate` must be above 0.")
    recipe = Recipe(
        rounds=whole_number("rounds", rounds, least=1),
        steps=whole_number("steps", steps, least=1),
        pairs=whole_number("pairs", pairs, least=1),
        gaussian=True,  # only Gaussian directions smooth a loss that is a step function
        radius=radius,
        differing=0,  # a fixed radius, so that hints settle as the weights outgrow it
        hint_rate=rate,
        lower_steps=0,
        y_rate=0.1,
        max_cuts=2,
    )
    splits = _split(sandwich.task, rows, validation, seed)
    _check_trainable(sandwich, splits.training[:_PROBED_ROWS], radius)
    trainer = Trainer(sandwich, splits, recipe, seed)
    best = trainer.train(after_round)
    if trainer.solver.steps == 0:
        raise InputError("The budget ran out before the first step. Raise it, or lower `pairs`.")
    x, y = best.weights
    return replace(best, x=x, y=y)


def _split(task: Task, rows: Sequence[Row], validation: Sequence[Row] | None, seed: int) -> Splits:
    """Check the labels, and split the shuffled rows for the two losses and for validation."""
    for row in [*rows, *(validation or [])]:
        if not row.answer or (task.kind == "choice" and row.answer not in task.options(row)):
            raise InputError(f"A row has the label {row.answer!r}, which the task does not allow.")
    if len(rows) < _FEWEST_ROWS:
        raise InputError(f"Training needs at least {_FEWEST_ROWS} rows, not {len(rows)}.")
    training = random.Random(seed).sample(list(rows), len(rows))
    if not validation:
        held_out = len(training) // 4
        validation = training[:held_out]
        training = training[held_out:]
    return Splits(upper=training[::2], lower=training[1::2], selection=list(validation), test=[])


def _check_trainable(sandwich: Sandwich, rows: Sequence[Row], radius: float) -> None:
    """Refuse, before any call, a sandwich on which ZoCP could take no step."""
    x, y = sandwich.weights
    if x is None and y is None:
        raise InputError(
            "Neither the hinter nor the adapter has weights, so there is nothing to train. Use "
            "FunctionHinter, or set `start` on your hinter to a flat tensor."
        )
    if x is None:
        return
    if not (isinstance(x, Tensor) and x.dim() == 1 and len(x) and x.is_floating_point()):
        raise InputError("A hinter's weights, `start`, must be a flat tensor of floats.")
    # Repeat the rows, so that even a few of them are tried with many perturbations.
    traces = sandwich.look([rows[i % len(rows)] for i in range(_PROBED_ROWS)])
    generator = torch.Generator().manual_seed(0)
    offsets = radius * torch.randn(len(traces), len(x), generator=generator).to(x)
    above = [trace.hint for trace in sandwich.hint(traces, x + offsets)]
    below = [trace.hint for trace in sandwich.hint(traces, x - offsets)]
    if above == below:
        raise InputError(
            f"Perturbing the hinter's weights by the radius {radius:g} changed none of "
            f"{len(traces)} hints, so they would get no gradient. Give a larger `radius`, and "
            "check that the hint depends on x."
        )
