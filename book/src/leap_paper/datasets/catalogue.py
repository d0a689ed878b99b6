"""The data sets of the main tables, in the tables' order. A new one is a file, and a line here."""

from importlib import import_module

from leap_paper.datasets.dataset import Dataset

_MODULES = (
    "sst2",
    "mrpc",
    "tweets_hate",
    "wiki_toxic",
    "felm",
    "boolq",
    "wic",
    "copa",
    "swag",
    "squad",
    "drop",
    "ape210k",
    "float_arithmetic",
    "float_comparison",
    "character_counting",
)
DATASETS: dict[str, Dataset] = {
    name: import_module(f"leap_paper.datasets.{name}").DATASET for name in _MODULES
}

# The sets that get every ablation, variant and peer. They were named before their test runs.
IN_DEPTH = ("sst2", "copa", "mrpc", "tweets_hate")
