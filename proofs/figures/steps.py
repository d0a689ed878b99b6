"""The tables and the figure for the chapter on Theorem B."""

import pandas as pd

from leap_core.problem import Recipe
from leap_core.selected import sizes
from leap_core.selected.hints import KNOBS
from proofs.parameters import LORA_SIZE
from proofs.steps.budget import TRIVIAL, pairs_needed

SHARE = Recipe.differing  # the q towards which written hints steer their radius


def budget_table() -> pd.DataFrame:
    cases = [
        (len(KNOBS), sizes.PAIRS),
        (50, sizes.PAIRS),
        (LORA_SIZE, 1),
        (LORA_SIZE, Recipe.pairs),
    ]
    targets = {"the trivial 0.16": TRIVIAL, "a tenth of it": TRIVIAL / 10}
    return pd.DataFrame(
        {"n": f"{n:,}", "pairs in a step": N}
        | {name: _rounded(_calls(target, N, n)) for name, target in targets.items()}
        for n, N in cases
    )


def budget_sentence() -> str:
    written = Recipe.rounds * Recipe.steps * Recipe.pairs
    selected = sizes.ROUNDS * sizes.STEPS * sizes.PAIRS
    return (
        f"A run with written hints tunes {LORA_SIZE:,} numbers with {written:,} pairs by default, "
        f"and the bound needs {_rounded(pairs_needed(TRIVIAL, Recipe.pairs, SHARE, LORA_SIZE))}. "
        f"A run with selected hints tunes {len(KNOBS)} numbers with {selected:,} pairs, and the "
        f"bound needs {_rounded(pairs_needed(TRIVIAL, sizes.PAIRS, SHARE, len(KNOBS)))}."
    )


def _calls(target: float, N: int, n: int) -> float:
    return 2 * SHARE * pairs_needed(target, N, SHARE, n)


def _rounded(count: float) -> str:
    return f"{float(f'{count:.2g}'):,.0f}"
