"""The data sets of the main tables, in the tables' order. A new one gets a line here."""

from leap_paper.datasets import (
    ape210k,
    character_counting,
    copa,
    float_arithmetic,
    float_comparison,
    reading,
    sst2,
    swag,
    yes_no,
)

_ALL = (
    sst2.DATASET,
    yes_no.MRPC,
    yes_no.TWEETS_HATE,
    yes_no.WIKI_TOXIC,
    yes_no.FELM,
    yes_no.BOOLQ,
    yes_no.WIC,
    copa.DATASET,
    swag.DATASET,
    reading.SQUAD,
    reading.DROP,
    ape210k.DATASET,
    float_arithmetic.DATASET,
    float_comparison.DATASET,
    character_counting.DATASET,
)
DATASETS = {data.name: data for data in _ALL}

# The sets that get every ablation. They were named before their test runs.
IN_DEPTH = ("sst2", "copa", "mrpc", "tweets_hate")
