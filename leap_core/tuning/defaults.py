"""The fixed choices of `leap tune`. This module stays free of heavy imports."""

from typing import Any

DEFAULT_BUDGET = 2500
FEWEST_ROWS = 30  # distinct ones
MOST_LABELS = 50  # more distinct answers than this are treated as free text
MOST_TRAINING_ROWS = 5000
MOST_SELECTION_ROWS = 80
MOST_TEST_ROWS = 200  # when they are split off; a test file is scored whole
CALLS_PER_TEST_ROW = 3  # the plain cloud, the few-shot cloud and the sandwich

# Where it differs from the book's. The manual's tickets case has the measurements behind it.
RECIPE: dict[str, Any] = {
    "estimator": "sampled",
    "rounds": 8,
    "steps": 4,
    "pairs": 16,
    "cut_rows": 4,
    "hint_rate": 0.03,
    "lower_steps": 8,
    "adapter_rate": 5e-4,
}
