"""The default models and the fixed limits of `leap tune`. This module has no heavy imports."""

from typing import Any

# Models
DEFAULT_CLOUD = "google/flan-t5-base"  # the local stand-in for the cloud, with written hints
# The stand-in with selected hints. The smaller model gains nothing from most of them.
SELECTING_CLOUD = "google/flan-t5-large"
DEFAULT_ENCODER = "sentence-transformers/all-mpnet-base-v2"
# Tried as well when many rows do not look English.
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
DEFAULT_EDGE = "google/flan-t5-small"  # the local language model, where text must be written

# Cloud calls
DEFAULT_BUDGET = 2500  # for a whole run, the comparison with the baselines included

# Labelled examples
FEWEST_ROWS = 30  # distinct labelled examples; fewer cannot be cross-validated usefully
MOST_ROWS = 100_000  # in the labelled file, and in the unlabelled pool; limits memory
# With fewer examples for each label, none is spared for a test set, and scores are cross-validated.
FEWEST_TO_HOLD_OUT = 10
# A smaller test set has an interval of more than ±8 points, and is not worth its labels.
FEWEST_TEST_ROWS = 100
MOST_TEST_ROWS = 200  # that are split off, since each costs calls; a test file is used whole
FEWEST_ROWS_FOR_A_VERDICT = 30  # on fewer, a bootstrap interval is too narrow to trust
MOST_SELECTION_ROWS = 80  # in the validation set of written hints, which is sent in every round

# Labels and answers
FEW_LABELS = 50  # up to this many recurring answers are classes, even if they look like free text
MOST_LABELS = 1000  # more distinct answers than this are treated as free text
MOST_DESCRIPTION = 300  # characters in a label's description, which prompts have to hold
MOST_ANSWER_TOKENS = 512  # in a free-text answer

# The unlabelled pool
# Rows times labels, since label propagation keeps a probability for each pair in memory.
MOST_BELIEFS = 20_000_000

# The hyperparameters of written hints, where they differ from the defaults of `Recipe`, which
# describes each. They were chosen in trials on the book's support tickets.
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
