"""The theorems' hypotheses on the solver's settings, against the settings that are really used.

The two forms of `leap tune` are read from the code, and the book's runs from their records.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from leap_app.defaults import RECIPE as WRITTEN
from leap_core.problem import Recipe
from leap_core.selected.hints import KNOBS
from leap_core.selected.search import RECIPE as SELECTED
from leap_core.solver import variance_factor
from leap_paper.records.store import committed_records
from proofs import derived
from proofs.parameters import LORA_SIZE

# The paper's Tables 5 and 2, and the name that each gives to the sandwich with written hints.
_WRITTEN_METHODS = {"understanding": "sandwich-written", "tools": "sandwich"}


class Fact(NamedTuple):
    is_met: bool | None  # None where the hypothesis is about directions that are never drawn
    instead: str | float  # what the run has, if the hypothesis is not met
    unit: str = ""  # follows a number


def fewest_steps() -> float:
    """The least k / γ that Theorem A's sufficient condition allows: at L = β = 1 and the best ρ."""
    penalty = np.geomspace(1e-3, 10, 4000)
    c = derived.round_smoothness(1, penalty, 2, 1)
    sigma = np.minimum(derived.dual_rate(1, penalty, 1), 2 / 3)
    return float(np.min(-c * np.log(derived.share_to_keep(sigma, c))))


def recorded_recipes() -> list[Recipe]:
    """Return the recipe of each committed run with written hints."""
    return [
        # A record names `gaussian` only where it is on.
        Recipe(**{"gaussian": False, **record.settings["recipe"]})
        for record in committed_records(_WRITTEN_METHODS)
        if record.settings["method"] == _WRITTEN_METHODS[record.experiment]
    ]


def table() -> pd.DataFrame:
    columns = {
        "selected hints": _column([SELECTED], len(KNOBS)),
        "--hints written": _column([Recipe(**WRITTEN)], LORA_SIZE),
    }
    if recipes := recorded_recipes():
        columns["our runs of Tables 2 and 5"] = _column(recipes, LORA_SIZE)
    return pd.DataFrame(columns).reset_index(names="hypothesis")


def _column(recipes: list[Recipe], n: int) -> dict[str, str]:
    facts = [_facts(recipe, n) for recipe in recipes]
    return {name: _cell([of_run[name] for of_run in facts]) for name in facts[0]}


def _cell(facts: list[Fact]) -> str:
    """Summarise one hypothesis over several runs."""
    if all(fact.is_met is None for fact in facts):
        return "does not apply"
    unmet = [fact for fact in facts if not fact.is_met]
    if not unmet:
        return "yes"
    values = sorted({fact.instead for fact in unmet})
    ends = [_text(value) for value in (values[0], values[-1])]
    instead = ends[0] if ends[0] == ends[1] else " to ".join(ends)
    verdict = "no" if len(unmet) == len(facts) else f"not in {len(unmet)} of {len(facts)} runs"
    return f"{verdict}: {instead} {unmet[0].unit}".rstrip()


def _text(value: str | float) -> str:
    """A number is rounded to two significant digits."""
    return value if isinstance(value, str) else f"{float(f'{value:.2g}'):,g}"


def _facts(recipe: Recipe, n: int) -> dict[str, Fact]:
    settings = recipe.solver_settings()
    has_directions = recipe.estimator == "two_point"

    def about_directions(is_met: bool, instead: str | float, unit: str = "") -> Fact:
        return Fact(is_met if has_directions else None, instead, unit)

    steps_needed = fewest_steps() * variance_factor(n, settings.directions)
    # Theorem B measures x in units of the radius.
    rate = recipe.hint_rate / recipe.radius**2
    largest_rate = min(1, recipe.pairs / (n + 2) ** 0.25)
    other_estimator = f"{recipe.estimator} hints"
    return {
        "All: plain gradient steps in x": Fact(settings.x_optimizer == "sgd", "AdamW"),
        "One round, A, B: two-point estimates": Fact(has_directions, other_estimator),
        "One round, B, C: a fixed radius": about_directions(not recipe.differing, "it is steered"),
        "One round: directions on the sphere": about_directions(not settings.gaussian, "Gaussian"),
        "A: room for two cuts": Fact(settings.max_cuts >= 2, settings.max_cuts, "cut"),
        "A: no tolerance": Fact(settings.tolerance == 0, f"ε = {settings.tolerance:g}"),
        "A: y rests between rounds": Fact(not settings.carry_y, "it follows φ"),
        "A: enough steps in a round": about_directions(
            settings.steps >= steps_needed,
            math.ceil(steps_needed) / settings.steps,
            "times too few",
        ),
        "A, C: exact lower solves": Fact(recipe.lower_steps == 0, recipe.lower_steps, "steps"),
        "B: Gaussian directions": about_directions(settings.gaussian, "the sphere"),
        "B: a small enough rate": about_directions(
            rate <= largest_rate, rate / largest_rate, "times too large"
        ),
        "B: x alone moves": Fact(not settings.train_y, "y moves too"),
        "C: one cut, which balances ∇yF": Fact(
            settings.coupling == "hypergradient", "cuts along y − φ"
        ),
        "C: one step for each cut": Fact(settings.steps == 1, settings.steps, "steps"),
        # No recipe can ask for this, which only `zocp` does.
        "C: differences along every axis": (
            Fact(False, recipe.pairs, "random directions")
            if has_directions
            else Fact(False, other_estimator)
        ),
    }
