"""ZoCP, the paper's zeroth-order cutting-plane method, with the repairs that make it converge.

It solves the bilevel problem

    minimise F(x, y)  subject to  y = φ(x) = argmin_y g(x, y),

using only loss values in x, and gradients in y. The constraint is relaxed to ‖y − φ(x)‖² ≤ ε
(Eq. 2 and 5), and then approximated by a few cuts (Eq. 6 and 7). Each round fixes an anchor x̄ and
solves for φ = φ(x̄). A cut with unit normal u is then

    c(x, y) = u·(y − φ) + G(x) − G(x̄) − √ε ≤ 0,    G(x) = [g(x, φ + v) − g(x, φ − v)] / 2δ,

where v is how far φ moves when the lower loss is tilted to g − δu·y. The gradient of G is −Jφᵀu,
so c equals u·(y − φ(x)) − √ε to first order, although it needs only values in x.

Equation numbers are the paper's. `printed.py` has the algorithm exactly as the paper states it.
The repairs are the term G, cuts on the distance and not on its square, cuts that are rebuilt and
merged in each round, and an augmented Lagrangian whose multipliers stay at 0 or above.

In shapes, n is the size of x, m the size of y, d the number of directions and p that of the cuts.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import torch
from torch import Tensor

from leap_core.errors import LeapError
from leap_core.seeds import derive_seed

# Elements that `dot` converts at a time: within the cache on a CPU, few kernel launches on a GPU.
_CHUNK_SIZE = {"cpu": 1 << 15, "cuda": 1 << 24}
# A cut is dropped after this many rounds with a zero multiplier. One such round may be noise.
_MAX_IDLE_ROUNDS = 2
# Applied to `Solver.steepness` in each round, so that one outlier does not slow x for ever.
_STEEPNESS_DECAY = 0.7


def sphere(count: int, like: Tensor, generator: torch.Generator) -> Tensor:
    """Draw directions uniformly from the sphere of radius √n, so that E[zzᵀ] = I.

    `like` gives n, the dtype and the device. Returns shape (count, n).
    """
    n = like.numel()
    normal = torch.randn(count, n, generator=generator, dtype=like.dtype, device=like.device)
    # One in 2²⁴ float32 draws is exactly zero, and at n = 1 that cannot be normalised.
    is_zero = (normal == 0).all(dim=1)
    normal[is_zero, 0] = 1
    return normal * (math.sqrt(n) / normal.norm(dim=1, keepdim=True))


def gaussian(count: int, like: Tensor, generator: torch.Generator) -> Tensor:
    """Draw standard normal directions, of shape (count, n), as in Eq. 4.

    Use these for a piecewise constant loss: its Gaussian average is smooth, unlike a sphere's.
    """
    shape = (count, like.numel())
    return torch.randn(shape, generator=generator, dtype=like.dtype, device=like.device)


def slopes(pairs: Tensor, radius: float) -> Tensor:
    """Return the central differences (f(x + νz) − f(x − νz)) / 2ν of `pairs`, shape (..., 2)."""
    return (pairs[..., 0] - pairs[..., 1]) / (2 * radius)


def two_point(directions: Tensor, pairs: Tensor, radius: float) -> Tensor:
    """Estimate a gradient from values: (1/d) Σᵢ zᵢ (f(x + νzᵢ) − f(x − νzᵢ)) / 2ν (Eq. 4 and 12).

    Args:
        directions: the zᵢ, shape (..., d, n).
        pairs: the values at x + νzᵢ and x − νzᵢ, shape (..., d, 2). In the paper each value is
            the mean over one batch. When tuning a sandwich, each pair comes from its own row.
        radius: ν.

    Returns:
        The estimate, shape (..., n).
    """
    weights = slopes(pairs, radius).to(directions)
    weighted_sum = (weights.unsqueeze(-2) @ directions).squeeze(-2)
    return weighted_sum / directions.shape[-2]


def variance_factor(n: int, d: int) -> float:
    """Return E‖estimate‖² / ‖gradient‖² for d directions on the sphere in n dimensions (Eq. 25)."""
    return (n + d - 1) / d


def dot(a: Tensor, b: Tensor) -> float:
    """Return a·b, summed in float64, because float32 loses the answer over millions of weights."""
    if a.dtype == torch.float64:
        return float(a @ b)
    size = _CHUNK_SIZE.get(a.device.type, _CHUNK_SIZE["cuda"])
    chunks = zip(a.split(size), b.split(size), strict=True)
    partial_sums = [a_chunk.double() @ b_chunk.double() for a_chunk, b_chunk in chunks]
    return float(torch.stack(partial_sums).sum())


def norm(a: Tensor) -> float:
    """Return the Euclidean norm of a flat tensor, summed in float64."""
    return math.sqrt(dot(a, a))


@dataclass
class Cut:
    """One cutting plane c(x, y) ≤ 0, as defined at the top of this file, and its multiplier."""

    normal: Tensor  # u, a unit vector of shape (m,)
    multiplier: float = 0.0  # λ
    idle_rounds: int = 0  # consecutive rounds that ended with λ = 0
    ends: tuple[Tensor, Tensor] | None = None  # φ + v and φ − v; None while x is held fixed
    tilt: float = 1.0  # δ

    def term(self, lower_loss: Callable[[Tensor], Tensor]) -> Tensor:
        """Return G, the part of the cut that depends on x.

        `lower_loss` maps y to g(x, y), at one x or at many. The result has the shape of its value.
        """
        assert self.ends is not None, "the cut has not been linearised"
        ahead, behind = self.ends
        return (lower_loss(ahead) - lower_loss(behind)) / (2 * self.tilt)


def ascend(multipliers: Tensor, values: Tensor, penalty: float) -> Tensor:
    """Return max(0, λ + ρc), a projected ascent step on the multipliers (Eq. 11).

    Within a round these are the cuts' weights in the gradient of the augmented Lagrangian. At the
    end of the round they become the new multipliers. All shapes are (p,).
    """
    return (multipliers + penalty * values).clamp(min=0)


def revise(cuts: list[Cut], gap: Tensor, tolerance: float, max_cuts: int) -> list[Cut]:
    """Drop idle cuts, and add one along `gap` = y − φ if ‖gap‖² exceeds ε (Eq. 13 to 16)."""
    kept = [cut for cut in cuts if cut.idle_rounds < _MAX_IDLE_ROUNDS]
    distance = norm(gap)
    if distance**2 <= tolerance:
        return kept
    normal = gap / distance
    if max_cuts == 1:
        # There is no room for a second cut, so the new one inherits the multiplier.
        return [Cut(normal, sum(cut.multiplier for cut in kept))]
    if len(kept) == max_cuts:
        # Dropping the oldest cut would lose its multiplier, and the loop would not converge.
        kept = _merged(kept[0], kept[1]) + kept[2:]
    return [*kept, Cut(normal)]


def _merged(first: Cut, second: Cut) -> list[Cut]:
    """Aggregate two cuts into one with λu = λ₁u₁ + λ₂u₂, or into none if that sum is zero."""
    return _cuts_with_force(first.multiplier * first.normal + second.multiplier * second.normal)


def _cuts_with_force(force: Tensor) -> list[Cut]:
    """Return the one cut whose λu equals `force`, or no cut if `force` is zero."""
    multiplier = norm(force)
    if multiplier > 0:
        return [Cut(force / multiplier, multiplier)]
    return []


class Problem(Protocol):
    """What `Solver` needs from a bilevel problem. x has shape (n,), and y has shape (m,)."""

    radius: float  # ν of the two-point estimate; a problem may change it between steps

    def begin_round(self, x: Tensor, generator: torch.Generator) -> None:
        """Fix the anchor x̄ = x, and the lower rows that this round's solves and cuts share."""

    def lower_solve(self, y0: Tensor, tilt: Tensor | None) -> Tensor:
        """Minimise g(x̄, y) − tilt·y over y from y0, exactly or by a few gradient steps."""

    def draw(self, generator: torch.Generator) -> Any:
        """Sample a batch. The solver only passes it back to the methods below."""

    def paired_losses(
        self, batch: Any, x: Tensor, offsets: Tensor, y: Tensor, cuts: Sequence[Cut]
    ) -> Tensor:
        """Evaluate F and each cut's G at x ± offsets[i]. Returns shape (1 + p, d, 2).

        Only the difference within a pair matters, so a pair known to be equal may be left at 0.
        """

    def cut_drift(self, batch: Any, x: Tensor, cuts: Sequence[Cut]) -> Tensor:
        """Return G(x) − G(x̄) for each cut, shape (p,)."""

    def upper_gradient(self, batch: Any, x: Tensor, y: Tensor) -> Tensor:
        """Return the gradient of F in y as a new tensor, which the solver may overwrite."""


class NonFiniteError(LeapError, FloatingPointError):
    """A loss or an iterate is NaN or infinite."""


def require_finite(value: Tensor, what: str) -> Tensor:
    """Return `value`, or raise a `NonFiniteError` that calls it `what`."""
    # One NaN or infinity spoils the sum, which is far cheaper than a mask over every weight.
    if not torch.isfinite(value.sum()):
        raise NonFiniteError(
            f"{what} is not finite (NaN or infinity). Check that the loss is defined around the "
            "current point; if it is, the steps are too large."
        )
    return value


# How the step in x accounts for the dependence of y on x. The last two are baselines.
#   "cuts": through the cutting planes, which is ZoCP.
#   "alternating": not at all. y is set to φ in every round.
#   "hypergradient": y is set to φ, and one tilted solve along ∇yF gives the implicit gradient.
Coupling = Literal["cuts", "alternating", "hypergradient"]
# (batch, x, y, cuts, generator) -> the gradients in x of F and of each G, shape (1 + p, n).
Estimator = Callable[[Any, Tensor, Tensor, Sequence[Cut], torch.Generator], Tensor]


@dataclass(frozen=True)
class Settings:
    """The hyperparameters of `Solver`.

    A rate or penalty left at None is derived from `smoothness` and the measured slope of the cuts.
    """

    directions: int  # d, in each two-point estimate
    steps: int  # k, in each round
    tilt: float  # δ
    tolerance: float = 1e-8  # ε
    # A lone cut turns in every round, so its multiplier never settles. Convergence takes two.
    max_cuts: int = 3
    gaussian: bool = False  # draw directions from the normal distribution instead of the sphere
    coupling: Coupling = "cuts"
    smoothness: float = 1.0  # L, the Lipschitz constant of ∇F
    x_rate: float | None = None
    y_rate: float | None = None
    penalty: float | None = None  # ρ of the augmented Lagrangian
    x_optimizer: Literal["sgd", "adamw"] = "sgd"
    train_x: bool = True
    train_y: bool = True
    # Move y as far as φ moved since the last round. An inexact solve improves φ in every round.
    # If y stayed behind, the cuts could be met by an x that makes φ worse again.
    carry_y: bool = False


@dataclass(frozen=True)
class Round:
    """The state of the constraint at the end of a round."""

    number: int  # from 1
    distance: float  # ‖y − φ‖
    cut_values: list[float]  # c(x, y) for each cut
    multipliers: list[float]  # λ for each cut


class Solver:
    """The cutting-plane loop on any `Problem`. Call `run_round` until `x` and `y` are good enough.

    A problem may raise from any of its methods, as when a budget runs out. No step is then left
    half done. `x` is updated in place, whereas `y` and `phi` are always replaced.

    Args:
        problem: the two losses.
        x0, y0: the starting point, of shapes (n,) and (m,).
        settings: the hyperparameters. Their rates may be changed between rounds.
        seed: fixes the batches and the directions of every round.
        estimator: replaces the two-point estimate of the gradients in x.
    """

    def __init__(
        self,
        problem: Problem,
        x0: Tensor,
        y0: Tensor,
        settings: Settings,
        seed: int,
        estimator: Estimator | None = None,
    ) -> None:
        self.problem = problem
        self.settings = settings
        self.seed = seed
        self.estimator = estimator or self._two_point
        self.x = x0.clone()
        self.y = y0
        self.phi = y0  # the lower solution at the last anchor
        self.cuts: list[Cut] = []
        self.rounds = 0
        self.steps = 0
        self.steepness = 0.0  # the largest recent ‖∇G‖² that `_two_point` has measured
        optimizer = torch.optim.AdamW if settings.x_optimizer == "adamw" else torch.optim.SGD
        self.x_optimizer = optimizer([self.x], weight_decay=0.0)

    def run_round(self) -> Round:
        """Rebuild the cuts at the current x, take k steps, and then update the multipliers."""
        batch_generator = self._generator("rows", "cpu")
        direction_generator = self._generator("x", self.x.device)

        self.problem.begin_round(self.x.clone(), batch_generator)
        if self.settings.train_y:
            self._linearise(batch_generator)
        self.steepness *= _STEEPNESS_DECAY

        for _ in range(self.settings.steps):
            self.step(self.problem.draw(batch_generator), direction_generator)

        values = self.cut_values(self.problem.draw(batch_generator))
        multipliers = self._weights(values)  # Eq. 11
        for cut, multiplier in zip(self.cuts, multipliers, strict=True):
            cut.multiplier = multiplier
            cut.idle_rounds = 0 if multiplier > 0 else cut.idle_rounds + 1
        self.rounds += 1
        return Round(self.rounds, norm(self.y - self.phi), values.tolist(), multipliers)

    def step(self, batch: Any, generator: torch.Generator) -> None:
        """Move x and y down the augmented Lagrangian F + ‖max(0, λ + ρc)‖² / 2ρ (Eq. 8 to 10)."""
        settings = self.settings
        if settings.train_x:
            x_gradients = self.estimator(batch, self.x, self.y, self.cuts, generator)  # Eq. 12
            require_finite(x_gradients, "The loss near x")
        weights = self._weights(self.cut_values(batch))
        x_rate, y_rate = self._rates()

        if settings.train_y and settings.coupling == "cuts":  # Eq. 10
            # In place, because y may be a whole language model.
            y_gradient = self.problem.upper_gradient(batch, self.x, self.y)
            for cut, weight in zip(self.cuts, weights, strict=True):
                y_gradient.add_(cut.normal, alpha=weight)
            new_y = y_gradient.mul_(-y_rate).add_(self.y)
            self.y = require_finite(new_y, "The upper step in y")

        if settings.train_x:  # Eq. 9
            self.x.grad = x_gradients.new_tensor([1.0, *weights]) @ x_gradients
            self.x_optimizer.param_groups[0]["lr"] = x_rate
            self.x_optimizer.step()
        self.steps += 1

    def cut_values(self, batch: Any) -> Tensor:
        """Return c(x, y) for each cut, shape (p,). A positive value means a violated cut."""
        if not self.cuts:
            return torch.zeros(0, dtype=torch.float64)
        gap = self.y - self.phi
        values = torch.tensor([dot(cut.normal, gap) for cut in self.cuts], dtype=torch.float64)
        if self.settings.train_x:
            values += self.problem.cut_drift(batch, self.x, self.cuts).cpu()
        return require_finite(values - math.sqrt(self.settings.tolerance), "The lower loss")

    def _linearise(self, batch_generator: torch.Generator) -> None:
        """Solve the lower problem at the anchor (Eq. 3), and rebuild every cut around φ."""
        settings = self.settings
        previous_phi = self.phi
        phi = self.problem.lower_solve(previous_phi, None)
        self.phi = require_finite(phi, "The lower solution")
        if settings.carry_y:
            self.y = (self.y - previous_phi).add_(self.phi)

        if settings.coupling == "cuts":
            self.cuts = revise(self.cuts, self.y - self.phi, settings.tolerance, settings.max_cuts)
        else:
            self.y = self.phi
        if settings.coupling == "hypergradient":
            batch = self.problem.draw(batch_generator)
            y_gradient = self.problem.upper_gradient(batch, self.x, self.y)
            # Implicit differentiation gives Jφᵀ∇yF. A cut with λu = −∇yF has that gradient in x.
            self.cuts = _cuts_with_force(-require_finite(y_gradient, "The upper gradient"))

        if settings.train_x:
            for cut in self.cuts:
                # From the same start and rows as φ, so that an inexact solve errs alike in both.
                tilted = self.problem.lower_solve(previous_phi, settings.tilt * cut.normal)
                cut.ends = (tilted, 2 * self.phi - tilted)
                cut.tilt = settings.tilt

    def _two_point(
        self, batch: Any, x: Tensor, y: Tensor, cuts: Sequence[Cut], generator: torch.Generator
    ) -> Tensor:
        """The default `Estimator`. It also updates `steepness` from the slopes that it sees."""
        radius = self.problem.radius
        draw_directions = gaussian if self.settings.gaussian else sphere
        directions = draw_directions(self.settings.directions, x, generator)
        pairs = self.problem.paired_losses(batch, x, radius * directions, y, cuts)
        mean_squared_slopes = slopes(pairs[1:], radius).square().mean(dim=1)
        self.steepness = max([self.steepness, *mean_squared_slopes.tolist()])
        return two_point(directions, pairs, radius)

    def _weights(self, values: Tensor) -> list[float]:
        """Return each cut's weight in the gradient, given its value c(x, y)."""
        multipliers = values.new_tensor([cut.multiplier for cut in self.cuts])
        if self.settings.coupling == "hypergradient":
            return multipliers.tolist()
        return ascend(multipliers, values, self._penalty()).tolist()

    def _penalty(self) -> float:
        """Return ρ. By default a cut adds as much curvature as F has: ρ‖∇c‖² = L."""
        return self.settings.penalty or self.settings.smoothness / (1 + self.steepness)

    def _rates(self) -> tuple[float, float]:
        """Return the step sizes in x and y: by default, 1 / the Lagrangian's curvature in each.

        The default step in x is also divided by the variance factor for the sphere.
        """
        settings = self.settings
        total_penalty = self._penalty() * len(self.cuts)
        x_curvature = settings.smoothness + total_penalty * self.steepness
        y_curvature = settings.smoothness + total_penalty
        gamma = variance_factor(self.x.numel(), settings.directions)
        x_rate = settings.x_rate or 1 / (gamma * x_curvature)
        y_rate = settings.y_rate or 1 / y_curvature
        return x_rate, y_rate

    def _generator(self, purpose: str, device: torch.device | str) -> torch.Generator:
        """Seed a generator from the round's number, so that a resumed run draws the same."""
        return torch.Generator(device).manual_seed(derive_seed(self.seed, purpose, self.rounds))
