"""Each hypothesis of Theorems A and B against each default that we ship, read from the code."""

import math

import numpy as np
import pandas as pd

from leap_app.defaults import RECIPE as WRITTEN
from leap_core.problem import Recipe
from leap_core.selected.hints import KNOBS
from leap_core.selected.search import RECIPE as SELECTED
from leap_core.solver import variance_factor
from leap_paper.recipes import RERUN_RECIPE
from proofs import derived
from proofs.parameters import LORA_SIZE


def fewest_steps() -> float:
    """The least k / γ that Theorem A's sufficient condition allows: at L = β = 1 and the best ρ."""
    penalty = np.geomspace(1e-3, 10, 4000)
    c, sigma = derived.round_smoothness(1, penalty, 2, 1), derived.dual_rate(1, penalty, 1)
    return float(np.min(-c * np.log(derived.share_to_keep(np.minimum(sigma, 2 / 3), c))))


def table() -> pd.DataFrame:
    shipped = {
        "selected hints": (SELECTED, len(KNOBS)),
        "written, by leap tune": (Recipe(**WRITTEN), LORA_SIZE),
        "written, in the book": (RERUN_RECIPE, LORA_SIZE),
    }
    found = pd.DataFrame({name: _met(*each) for name, each in shipped.items()})
    return found.reset_index(names="hypothesis")


def _met(recipe: Recipe, n: int) -> dict[str, str]:
    own, N = recipe.solver_settings(), recipe.pairs
    steps = math.ceil(fewest_steps() * variance_factor(n, own.directions))
    rate, most = recipe.hint_rate / recipe.radius**2, min(1, N / (n + 2) ** 0.25)
    facts = {
        "A: room for two cuts": (own.max_cuts >= 2, own.max_cuts),
        "A: exact lower solves": (not recipe.lower_steps, f"{recipe.lower_steps} steps"),
        "A: no tolerance": (not own.tolerance, f"ε = {own.tolerance:g}"),
        "A: y rests between rounds": (not own.carry_y, "carry_y"),
        "A: enough steps in a round": (own.steps >= steps, f"{own.steps} of at least {steps:,}"),
        "A and B: two-point estimates": (recipe.estimator == "two_point", recipe.estimator),
        "A and B: plain steps in x": (own.x_optimizer == "sgd", "AdamW"),
        "B: Gaussian directions": (own.gaussian, "the sphere"),
        "B: a fixed radius": (not recipe.differing, "it is steered"),
        "B: a small enough rate": (rate <= most, f"{rate:.2g} against {most:.2g}"),
        "B: x alone moves": (not own.train_y, "y moves too"),
    }
    return {name: "yes" if holds else f"no: {fact}" for name, (holds, fact) in facts.items()}
