"""Table 4 on a reply table, with clouds whose use of the examples is known."""

import numpy as np
import pytest
import torch
from sandwiches import RuleCloud

from leap_core.cloud.meter import Meter
from leap_core.errors import InputError
from leap_core.models.embeddings import Embedder
from leap_paper.chapters.dialogue import reply_table
from leap_paper.chapters.dialogue.reply_table import Protocol, compare, method_scores
from leap_paper.datasets.dialogue import COMPANIES, Dialogue

PROTOCOL = Protocol(folds=12, steps=12, pairs=8, rate=0.3)


class WordCounts(Embedder):
    """Embeds a text by its words, so that the tests need no model."""

    def __init__(self):
        self._known = {}

    def encode(self, texts):
        words = ["good", "bad", *map(str, range(8))]
        counts = torch.tensor([[text.split().count(word) for word in words] for text in texts])
        return torch.nn.functional.normalize(counts.float())


def dialogues():
    """Every real reply says "good", and a quarter of them say it at length."""
    return [
        Dialogue(company, (f"Customer: {topic} {company}",), "good" if topic % 4 else "good indeed")
        for company in COMPANIES[:3]
        for topic in range(8)
    ]


def win_rates(rule):
    results = compare(dialogues(), Meter(RuleCloud(rule)), WordCounts(), PROTOCOL, seeds=[0])
    return {method: wins.mean() for method, wins in method_scores(results, "wins").items()}


def test_tuning_beats_both_baselines_if_the_examples_matter():
    rates = win_rates(lambda prompt: "good" if "indeed" in prompt else "bad")
    assert rates["hint-only"] > max(rates["icl"], rates["random"]) + 0.1


def test_no_method_gains_if_the_cloud_ignores_the_examples():
    assert set(win_rates(lambda prompt: "good").values()) == {0.5}


def test_icl_is_the_mean_of_the_ten_pairs_and_random_that_of_the_other_cells():
    results = {"wins": [[1] * 3 + [0] * 7 + [1, 0.5]], "choices": [[2], [3]]}
    scores = {name: wins.tolist() for name, wins in method_scores(results, "wins").items()}
    assert np.allclose(scores.pop("icl"), 0.3)
    assert scores == {"random": [[0.75]], "retrieved": [[1]], "hint-only": [[1], [0]]}


def test_no_training_row_is_shown_a_held_out_reply():
    neighbours = [{1}, {2}, {0, 3}, {1}]
    assert reply_table.training_rows(neighbours, held_out=[0]) == [1, 3]


def test_a_company_needs_enough_threads_for_five_candidates():
    with pytest.raises(InputError, match="6 threads of each company"):
        compare(dialogues()[:5], Meter(RuleCloud(str)), WordCounts(), PROTOCOL, [0])
