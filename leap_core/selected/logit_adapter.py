"""The training methods that every adapter with a linear softmax shares."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor

from leap_core.problem import Recipe
from leap_core.sandwich import Adapter, LabelledTrace
from leap_core.selected import softmax


class LogitAdapter(Adapter, ABC):
    """A conditional logit model: each candidate answer's logit is its features times y.

    A subclass gives `cases` and `prior`. With its `seen`, it implements `problem.Trainable`.
    """

    prior: softmax.Prior

    @abstractmethod
    def cases(self, examples: Sequence[LabelledTrace]) -> softmax.Cases:
        """The features of the examples' candidates, and which candidate is right."""

    def losses(self, examples: Sequence[LabelledTrace], y: Tensor) -> Tensor:
        return self.cases(examples).losses(y)

    def gradient(self, examples: Sequence[LabelledTrace], y: Tensor) -> Tensor:
        return self.cases(examples).derivatives(y)[0]

    def solve(
        self, examples: Sequence[LabelledTrace], y0: Tensor, tilt: Tensor | None, recipe: Recipe
    ) -> Tensor:
        """Solve the lower problem exactly, by Newton's method."""
        return softmax.fit(self.cases(examples), self.prior, tilt)
