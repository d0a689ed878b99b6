from dataclasses import replace

import pytest

from leap_app.serving.attempts import next_attempt, read_history, write_history

A, B, C = ["a"] * 100, ["b"] * 50, ["c"] * 70


def tried(*steps):
    """Each step is the rows, or the rows with a target and a model."""
    history = []
    for step in steps:
        rows, accuracy, model = step if isinstance(step, tuple) else (step, 0.9, "first")
        history.append(next_attempt(history, model, accuracy, rows))
    return history


@pytest.mark.parametrize(
    ("steps", "series", "batch_ends"),
    [
        pytest.param([A, A], 0, [100], id="the same again"),
        pytest.param([A, A + B, A + B + C], 0, [100, 150, 220], id="rows added"),
        pytest.param([A, B], 1, [50], id="a fresh file"),
        pytest.param([A, B + A], 1, [150], id="rows added at the top"),
        pytest.param([A, A + B, (A + B, 0.8, "first")], 1, [100, 150], id="another target"),
        pytest.param([A, (A, 0.8, "first"), A + B], 0, [100, 150], id="back to the first target"),
        pytest.param([A, A + B, A + C], 1, [170], id="an unlucky batch is replaced"),
        pytest.param([A, A + B, A], 1, [100], id="an unlucky batch is removed"),
        pytest.param([A, B, A + B], 2, [150], id="a batch is tried alone, and then added"),
        pytest.param([A, (A, 0.9, "second")], 1, [100], id="a new model on the same rows"),
        pytest.param([A, B, (C, 0.9, "second")], 0, [70], id="a new model on new rows"),
    ],
)
def test_an_attempt_finds_its_series(steps, series, batch_ends):
    last = tried(*steps)[-1]
    assert (last.series, last.batch_ends) == (series, batch_ends)


def test_all_series_together_have_a_risk_of_5_percent():
    (first,) = tried(A)
    assert 0.0499 < sum(replace(first, series=series).risk for series in range(1000)) <= 0.05


def test_the_history_is_read_as_it_was_written(tmp_path):
    write_history(tmp_path, history := tried(A, A + B, C))
    assert read_history(tmp_path) == history
