from dataclasses import replace

import pytest

from leap_core import InputError
from leap_core.cloud.ledger import Ledger
from leap_core.experiments import store
from leap_core.experiments.records import write_record
from leap_core.experiments.runs import Run
from leap_core.experiments.verify import book_runs, verify

RUN = Run("sst2", "hint-only", scale="smoke")


@pytest.fixture(scope="module")
def record(private_folders):
    return store.make_record(RUN.job())


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "committed_dir", lambda: tmp_path)

    def against(committed):
        write_record(committed, tmp_path / "nlu" / f"run-{committed.key}.json")
        (found,) = verify([RUN], sample=1, minutes=5, seed=0)
        return found

    return against


def test_a_true_record_is_made_again_without_the_ledger(record, check, monkeypatch):
    usual, look_up, opened = Ledger().path, Ledger.look_up, set()
    monkeypatch.setattr(Ledger, "look_up", lambda s, keys: opened.add(s.path) or look_up(s, keys))
    found = check(record)
    assert found.agrees and "identical" in found.line
    assert opened and usual not in opened and Ledger().path == usual


def test_a_flattered_record_is_caught(record, check):
    found = check(replace(record, results=record.results | {"test_scores": [1.0] * 12}))
    assert found.recomputed and not found.agrees and "DIFFERENT" in found.line


def test_other_rows_are_reported_and_not_compared(record, check):
    found = check(replace(record, inputs=record.inputs | {"rows": "others"}))
    assert not found.recomputed and "different rows" in found.line


def test_no_time_is_refused():
    with pytest.raises(InputError, match="No committed record can be made in 0 minutes"):
        verify(book_runs(), 1, 0, None)
