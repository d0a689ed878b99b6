"""What Theorem B promises for a number of pairs, at its best rate."""

import math

import numpy as np

from leap_core.problem import Recipe
from leap_core.selected.hints import KNOBS
from leap_core.selected.search import RECIPE as SELECTED
from proofs import derived
from proofs.parameters import LORA_SIZE

TRIVIAL = 1 / (2 * math.pi)  # no loss in [0, 1] has a larger ‖∇h‖²


def best_rate(pairs: float, N: int, q: float, n: int) -> float:
    """Among the rates that the theorem allows."""
    rates = min(1, N / (n + 2) ** 0.25) * np.geomspace(1e-6, 1, 2000)
    return float(rates[derived.step_loss_bound(rates, pairs / N, N, q, n).argmin()])


def pairs_needed(target: float, N: int, q: float, n: int) -> float:
    """The fewest pairs for which the bound is below `target`."""
    rates = min(1, N / (n + 2) ** 0.25) * np.geomspace(1e-6, 1, 2000)
    floor = derived.step_loss_bound(rates, math.inf, N, q, n)
    one_step = derived.step_loss_bound(rates, 1, N, q, n) - floor
    return float(N * (one_step / (target - floor))[floor < target].min())


def budget_sentence(written_recipes: list[Recipe]) -> str:
    """Compare the pairs that real runs draw with those after which the bound is not trivial."""
    q = Recipe.differing  # the share of differing pairs towards which the radius is steered

    def clause(recipe: Recipe, n: int) -> str:
        needed = float(f"{pairs_needed(TRIVIAL, recipe.pairs, q, n):.2g}")
        return f"draws {_pairs(recipe):,} pairs for {n:,} parameters, and would need {needed:,.0f}"

    sentences = [f"At q = {q}, a run with selected hints {clause(SELECTED, len(KNOBS))}."]
    if written_recipes:
        longest = max(written_recipes, key=_pairs)
        sentences.append(f"Our longest run with written hints {clause(longest, LORA_SIZE)}.")
    return " ".join(sentences)


def _pairs(recipe: Recipe) -> int:
    return recipe.rounds * recipe.steps * recipe.pairs
