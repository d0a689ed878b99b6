"""A researcher's own hinter and black box, starting from the method chapter's example."""

import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest
import torch

from leap_core import InputError, parts

NOTEBOOK = Path(__file__).parents[3] / "book" / "method.ipynb"


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    cells = nbformat.read(NOTEBOOK, 4).cells
    (cell,) = (cell for cell in cells if "example" in cell.metadata.get("tags", []))
    script = tmp_path_factory.mktemp("example") / "example.py"
    script.write_text(cell.source)
    return SimpleNamespace(**runpy.run_path(str(script)))


def accuracy(sandwich, rows):
    traces = sandwich.run(rows)
    return sum(t.answer == row.answer for t, row in zip(traces, rows, strict=True)) / len(rows)


def test_the_example_needs_both_of_its_tuned_ends(example):
    tuned, test = example.tuned, example.rows[400:]
    assert accuracy(tuned, test) >= 0.95
    assert accuracy(replace(tuned, x=None), test) < 0.7
    assert accuracy(replace(tuned, y=None), test) < 0.5


def test_its_parts_pass_the_common_checks(example):
    parts.check(example.tuned, example.rows[:5])


def test_the_lower_solve_reaches_the_tilted_minimum(example):
    adapter, rows = example.tuned.adapter, example.rows[:30]
    examples = list(zip(example.tuned.run(rows), rows, strict=True))
    tilt = 1e-3 * torch.randn(len(adapter.start), generator=torch.Generator().manual_seed(0))
    y = adapter.solve(examples, adapter.start, tilt.double(), recipe=None)
    assert (adapter.gradient(examples, y) - tilt).norm() < 1e-3 * tilt.norm()


def test_weights_keep_their_shape_and_a_hinter_is_tuned_without_an_adapter(example):
    def hint(row, x):
        assert x.shape == (2, 3)
        return example.hint(row, x.flatten())

    def names_the_team(prompt):
        return next(team for thing, team in example.teams.items() if thing in prompt)

    task, meter = example.task, parts.Meter(parts.FunctionCloud(names_the_team))
    hinter = parts.FunctionHinter(task, hint, torch.zeros(2, 3))
    sandwich = parts.Sandwich(task, hinter, meter, parts.Adapter(task))
    assert accuracy(parts.train(sandwich, example.rows[:200], rounds=4), example.rows[400:]) > 0.95


@pytest.mark.parametrize(
    ("write", "weights", "message"),
    [
        (None, None, "nothing to train"),
        (lambda row, x: "the same", torch.zeros(2), "changed none of 64 hints"),
        (lambda row, x: str(x.argmax()), torch.tensor([0.0, 100.0]), "larger `radius`"),
        (lambda row, x: str(x), torch.tensor([1, 2]), "tensor of floats"),
        (lambda row, x: x.argmax(), torch.zeros(2), "must be a str"),
    ],
)
def test_a_run_that_could_take_no_step_is_refused_before_any_call(example, write, weights, message):
    task, meter = example.task, parts.Meter(parts.FunctionCloud(example.black_box))
    hinter = parts.FunctionHinter(task, write, weights) if write else parts.Hinter(task)
    with pytest.raises(InputError, match=message):
        parts.train(parts.Sandwich(task, hinter, meter, parts.Adapter(task)), example.rows)
    assert meter.paid_calls == 0


def test_a_wrong_label_or_a_budget_that_allows_no_step_is_named(example):
    with pytest.raises(InputError, match="the label 'sales'"):
        parts.train(example.untuned, [*example.rows, parts.Row({"ticket": "Hello."}, "sales")])
    meter = parts.Meter(parts.FunctionCloud(example.black_box), budget=18)
    with pytest.raises(InputError, match="before the first step"):
        parts.train(replace(example.untuned, meter=meter), example.rows, example.rows[:17])
