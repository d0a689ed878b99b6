"""Each inequality in the proof of our theorem, on the solver's own `step`."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import sympy as sp
import torch
from torch import Tensor

from proofs import derived, printed, symbols
from proofs.comparison import Comparison, exact, numeric, sampled, worst
from proofs.finding import Finding
from proofs.parameters import LORA_SIZE, Parameters
from proofs.testbed import Regime, Testbed

STEPS = 8


def regimes(run: Parameters) -> list[Regime]:
    """The first and the last come near to equality, so that a wrong constant shows."""
    n, d = run.n, run.d
    return [
        Regime("no cuts", n, d, condition=1.0),
        Regime("cuts", n, d, cuts=3),
        Regime("cuts, noise, shared directions", n, d, run.batch, cuts=3, noise=1.0),
        Regime("cuts, noise, own directions", n, d, cuts=3, noise=1.0, own_directions=True),
        Regime("cuts, not quadratic, large radius", 1, 1, cuts=2, M=1.0, radius=0.5),
    ]


def testbeds(run: Parameters) -> list[Testbed]:
    return [Testbed(regime, run.generator("testbed", regime.name)) for regime in regimes(run)]


def _steps(run: Parameters) -> list[tuple[Testbed, Tensor, Tensor]]:
    """Steps from a far w and, where there is noise or bias to see, from the minimiser."""
    generator, count = run.generator("steps"), max(50, run.samples // 150)
    large = Testbed(Regime("", LORA_SIZE, 1, cuts=2), run.generator("large"))
    starts = [(bed, bed.start, count) for bed in run.once(testbeds)] + [(large, large.start, 50)]
    starts += [(bed, bed.minimiser, count) for bed in run.once(testbeds) if bed.s or bed.b]
    return [(bed, w, bed.walk(w, runs, 1, generator)[:, 1] - w) for bed, w, runs in starts]


def _over_steps(
    run: Parameters, compare: Callable[[Testbed, Tensor, Tensor], Comparison], biased: bool
) -> Comparison:
    """`compare(bed, w, steps from w)`. On a quadratic, any radius acts as ν → 0."""
    return worst(compare(*each) for each in run.once(_steps) if biased or not each[0].b)


def below_parabola(run: Parameters) -> Finding:
    def compare(bed: Testbed) -> Comparison:
        generator = run.generator("pairs", bed.regime.name)
        w, step = torch.randn(2, 500, len(bed.start), generator=generator, dtype=torch.float64)
        beyond = bed.Phi(w + step) - bed.Phi(w) - (bed.gradient(w) * step).sum(-1)
        return numeric(beyond, "≤", derived.remainder(1, bed.form(step)))

    statement = "Step 1: Φ lies below its tangent plus ½ δᵀHδ"
    return Finding(None, statement, worst(compare(bed) for bed in run.once(testbeds)))


def mean_step(run: Parameters) -> Finding:
    def mean(bed: Testbed, w: Tensor, steps: Tensor) -> Comparison:
        shown = [0, -1]  # a coordinate of x and one of y
        return sampled(steps[:, shown], "=", (-bed.rates * bed.gradient(w))[shown])

    statement = "Step 2: as ν → 0 the mean step is −D∇Φ, with x and y read at the same point"
    return Finding(None, statement, _over_steps(run, mean, biased=False))


def step_moment(run: Parameters) -> Finding:
    def moment(bed: Testbed, w: Tensor, steps: Tensor) -> Comparison:
        claimed = derived.step_moment(bed.theta, bed.gradient2(w), bed.s)
        return sampled(bed.form(steps), "≤", claimed)

    statement = "Step 3: as ν → 0, E δᵀHδ ≤ θ(gᵀDg + s)"
    return Finding(None, statement, _over_steps(run, moment, biased=False))


def radius_bias(run: Parameters) -> Finding:
    def compare(n: int) -> Comparison:
        regime = replace(regimes(run)[-1], n=n)
        wide, narrow = (
            Testbed(replace(regime, radius=radius), run.generator("bias")) for radius in (0.5, 1e-4)
        )
        # The third derivative is largest at x = 0. Both solvers draw the same directions.
        far, near = (
            bed.walk(0 * bed.start, 30, 1, run.generator("z"))[:, 1] for bed in (wide, narrow)
        )
        return numeric((far - near).norm(dim=1) / wide.x_rate, "≤", wide.beta)

    statement = "Step 4: a radius ν moves every estimate by at most β = Mν²n²/6"
    return Finding(None, statement, worst([compare(1), compare(run.n)]))


def _after_young(theta: sp.Expr, gradient2: sp.Expr, s: sp.Expr, b: sp.Expr) -> sp.Expr:
    """The bound on the change of Φ that the two uses of Young's inequality in step 5 give."""
    tau = (2 - theta) / 8
    moment = (1 + tau) * derived.step_moment(theta, gradient2, s) + (1 + 1 / tau) * theta * b
    return -gradient2 + tau * gradient2 + b / (4 * tau) + moment / 2


def young_constants() -> Finding:
    s, b, gradient2 = sp.symbols("s b gᵀDg", nonnegative=True)
    theta = 2 * symbols.slack[0] / (1 + symbols.slack[0])  # every θ in [0, 2)
    total = _after_young(theta, gradient2, s, b)
    statement = "Step 5: Young's inequality leaves these constants, for every θ < 2"
    return Finding(None, statement, exact(total, "≤", derived.one_step(theta, gradient2, s, b)))


def constants_are_attained() -> Finding:
    """A looser constant would keep every inequality true, so each is held to an equality."""
    theta, g, sigma, M, nu, delta = sp.symbols("θ g σ M ν δ", positive=True)
    comparisons = [exact(symbols.L * delta**2 / 2, "=", derived.remainder(delta, symbols.L))]

    # Steps 3 and 5 on w²/2 at the rate θ, with a batch gradient of g ± σ.
    steps = [-theta * (g + sign * sigma) for sign in (1, -1)]
    terms = theta, theta * g**2, theta * sigma**2
    mean_square = sum(step**2 for step in steps) / 2
    mean_change = sum((g + step) ** 2 / 2 - g**2 / 2 for step in steps) / 2
    comparisons.append(exact(mean_square, "=", derived.step_moment(*terms)))
    comparisons.append(exact(mean_change, "=", derived.unbiased_step(*terms)))

    # Step 4 on Mx₁³/6 at 0, along z = √n e₁.
    z = sp.sqrt(symbols.n)
    error = printed.two_point(M * (nu * z) ** 3 / 6, M * (-nu * z) ** 3 / 6, nu, z)
    comparisons.append(exact(error, "=", derived.bias_bound(M, nu, symbols.n)))

    # Step 5 with a bias: as θ tends to 2, the factors on gᵀDg and on b are used up.
    for unit in ((1, 0, 0), (0, 0, 1)):
        used_share = _after_young(theta, *unit) / derived.one_step(theta, *unit)
        comparisons.append(exact(sp.cancel(used_share).subs(theta, 2), "=", 1))
    return Finding(None, "Steps 1 to 5: the constants are attained", worst(comparisons))


def one_step(run: Parameters) -> Finding:
    def change(bed: Testbed, w: Tensor, steps: Tensor) -> Comparison:
        terms = (bed.theta, bed.gradient2(w), bed.s)
        bound = derived.one_step(*terms, bed.b) if bed.b else derived.unbiased_step(*terms)
        return sampled(bed.Phi(w + steps) - bed.Phi(w), "≤", bound)

    statement = "Step 5: the bound on the expected change of Φ, in its sharper form where β = 0"
    return Finding(None, statement, _over_steps(run, change, biased=True))


def joint_pl(run: Parameters) -> Finding:
    def compare(bed: Testbed) -> Comparison:
        generator = run.generator("points", bed.regime.name)
        points = torch.randn(500, len(bed.start), generator=generator, dtype=torch.float64)
        claimed = 2 * bed.mu * min(bed.x_rate, bed.y_rate) * bed.gap(points)
        return numeric(bed.gradient(points).square() @ bed.rates, "≥", claimed)

    statement = "Step 6: gᵀDg ≥ 2μ min(ηx, ηy)(Φ − Φ*)"
    return Finding(None, statement, worst(compare(bed) for bed in run.once(testbeds)))


def recursion() -> Finding:
    t = sp.Symbol("t", integer=True, nonnegative=True)
    gap, theta, rate, s, b = sp.symbols("Δ θ μη s b", positive=True)
    pairs: list[tuple[Callable, Callable, tuple]] = [
        (derived.gap_bound, derived.one_step, (s, b)),
        (derived.unbiased_gap_bound, derived.unbiased_step, (s,)),
    ]
    stepped, following = [], []
    for bound, step, noise in pairs:
        now, after = (bound(k, gap, theta, rate, *noise) for k in (0, 1))
        stepped.append(now + step(theta, 2 * rate * now, *noise))
        following.append(after)
        # The floor is a fixed point and the rest is geometric, so one step stands for every t.
        stepped.append(bound(t, bound(1, gap, theta, rate, *[0] * len(noise)), theta, rate, *noise))
        following.append(sp.expand_power_exp(bound(t + 1, gap, theta, rate, *noise)))
    statement = "Step 6: the theorem's bound solves the recursion of steps 5 and 6 exactly"
    return Finding(None, statement, exact(stepped, "=", following))


def theorem(run: Parameters) -> Finding:
    def compare(bed: Testbed) -> Comparison:
        generator = run.generator("history", bed.regime.name)
        gaps = bed.gap(bed.walk(bed.start, max(20, run.samples // 800), STEPS, generator))
        return sampled(gaps[:, 1:], "≤", bed.bound(STEPS)[1:])

    statement = "The theorem: the mean gap stays below the bound at every step"
    return Finding(None, statement, worst(map(compare, run.once(testbeds))))


def rate_is_attained(run: Parameters) -> Finding:
    bed = Testbed(Regime("", 12, 4, condition=1.0), run.generator("attained"))
    bed.start[bed.n :] = bed.centre[bed.n :]
    walks = bed.walk(bed.start, max(20, run.samples // 800), STEPS, run.generator("kept"))
    gaps, bound = bed.gap(walks), bed.bound(1)
    return Finding(
        None,
        "The rate cannot be improved: on one problem a step keeps exactly the promised share",
        sampled((gaps[:, 1:] / gaps[:, :-1]).flatten(), "=", bound[1] / bound[0]),
        "‖w − a‖²/2 with y at its optimum, where by symmetry the steps' shares are independent",
    )


def default_rates_qualify(run: Parameters) -> Finding:
    thetas = []
    for n, d, cuts, parallel in product((1, run.n), (1, run.d), (0, 1, 3, 30), (False, True)):
        bed = Testbed(Regime("", n, d, cuts=cuts, condition=1.0), run.generator("theta", n, d))
        # Copies of one cut are the worst case, since their curvatures add up.
        bed.A = bed.A[:1].expand_as(bed.A) if parallel else bed.A
        thetas.append(bed.theta)
    statement = "The solver's default rates give θ < 2, once its estimates of L and a² are right"
    return Finding(None, statement, numeric(thetas, "≤", 2 - 1e-6))


CHECKS = (
    below_parabola,
    mean_step,
    step_moment,
    radius_bias,
    young_constants,
    constants_are_attained,
    one_step,
    joint_pl,
    recursion,
    theorem,
    rate_is_attained,
    default_rates_qualify,
)
