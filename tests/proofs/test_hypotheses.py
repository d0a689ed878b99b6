from dataclasses import replace

import pytest

from proofs import hypotheses

WRITTEN, RECORDED = "--hints written", "our runs of Tables 2 and 5"


def cell(row, column):
    return hypotheses.table().set_index("hypothesis").loc[row, column]


def test_the_table_follows_the_shipped_settings(monkeypatch):
    assert cell("A: room for two cuts", "selected hints") == "yes"
    monkeypatch.setattr(hypotheses, "SELECTED", replace(hypotheses.SELECTED, max_cuts=1))
    assert cell("A: room for two cuts", "selected hints") == "no: 1 cut"


def test_sampled_hints_have_neither_directions_nor_a_radius(monkeypatch):
    rows = ("B: Gaussian directions", "One round, B, C: a fixed radius")
    assert [cell(row, WRITTEN) for row in rows] == ["does not apply"] * 2
    monkeypatch.setitem(hypotheses.WRITTEN, "estimator", "two_point")
    assert [cell(row, WRITTEN) for row in rows] == ["yes", "no: it is steered"]


def test_the_books_runs_are_read_from_their_records():
    pairs = [recipe.pairs for recipe in hypotheses.recorded_recipes()]
    assert max(pairs, key=pairs.count) == 12
    expected = f"no: {min(pairs)} to {max(pairs)} random directions"
    assert cell("C: differences along every axis", RECORDED) == expected
    assert cell("B: Gaussian directions", RECORDED) == "no: the sphere"


def test_theorem_a_needs_over_six_steps_for_each_unit_of_the_variance_factor():
    assert hypotheses.fewest_steps() == pytest.approx(6.24, abs=0.01)
