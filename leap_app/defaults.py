"""The fixed choices of `leap tune`. This module stays free of heavy imports."""

from typing import Any

DEFAULT_CLOUD = "google/flan-t5-base"
# Selected hints need a cloud that can use them, and the smaller one gains nothing from most.
SELECTING_CLOUD = "google/flan-t5-large"
DEFAULT_ENCODER = "sentence-transformers/all-mpnet-base-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
DEFAULT_EDGE = "google/flan-t5-small"

DEFAULT_BUDGET = 2500
FEWEST_ROWS = 30  # distinct ones
FEW_LABELS = 50
MOST_LABELS = 1000  # more distinct answers than this are treated as free text
FEWEST_TO_HOLD_OUT = 10  # rows a label; with fewer, selected hints are cross-validated
FEWEST_CALLS = 24  # for tuning with selected hints
MOST_ROWS = 100_000
MOST_BELIEFS = 20_000_000  # a pile's rows times the labels
MOST_DESCRIPTION = 300  # characters
MOST_COMPARED_WITH_POOL = 100  # cross-validated rows
MOST_ANSWER_TOKENS = 512
MOST_SELECTION_ROWS = 80
MOST_TEST_ROWS = 200  # when they are split off; a test file is scored whole

# Of written hints, where it differs from the book's. The tickets case has the trials behind it.
RECIPE: dict[str, Any] = {
    "estimator": "sampled",
    "rounds": 8,
    "steps": 4,
    "pairs": 16,
    "cut_rows": 4,
    "hint_rate": 0.03,
    "lower_steps": 8,
    "adapter_rate": 5e-4,
    "max_cuts": 2,
    "gaussian": True,
}
