"""The hyperparameters that the reruns of the paper's tables share, and their form in a record."""

from dataclasses import asdict
from typing import Any

from leap_core.problem import Recipe

# Directions come from the sphere, as the paper's proof assumes. There is one cut, because each is
# as large as the adapter.
RERUN_RECIPE = Recipe(gaussian=False, max_cuts=1)


def recipe_settings(recipe: Recipe) -> dict[str, Any]:
    """The recipe as a record's settings hold it. They name `gaussian` only where it is on."""
    settings = asdict(recipe)
    if not recipe.gaussian:
        del settings["gaussian"]
    return settings
