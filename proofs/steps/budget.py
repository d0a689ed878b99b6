"""What Theorem B promises for a number of pairs, at its best rate."""

import math

import numpy as np

from proofs import derived

TRIVIAL = 1 / (2 * math.pi)  # no loss in [0, 1] has a larger ‖∇h‖²


def best_rate(pairs: float, N: int, q: float, n: int) -> float:
    """Among the rates that the theorem allows."""
    rates = min(1, N / (n + 2) ** 0.25) * np.geomspace(1e-6, 1, 2000)
    return float(rates[derived.step_loss_bound(rates, pairs / N, N, q, n).argmin()])


def best_bound(pairs: float, N: int, q: float, n: int) -> float:
    return float(derived.step_loss_bound(best_rate(pairs, N, q, n), pairs / N, N, q, n))


def pairs_needed(target: float, N: int, q: float, n: int) -> float:
    """The fewest pairs for which the bound is below `target`."""
    rates = min(1, N / (n + 2) ** 0.25) * np.geomspace(1e-6, 1, 2000)
    floor = derived.step_loss_bound(rates, math.inf, N, q, n)
    one_step = derived.step_loss_bound(rates, 1, N, q, n) - floor
    return float(N * (one_step / (target - floor))[floor < target].min())
