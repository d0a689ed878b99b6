import json
import re
from collections import Counter

import pandas as pd
import pytest

from leap_core import InputError
from leap_core.agent.tools import run_call
from leap_core.errors import Unavailable
from leap_core.tasks import float_comparison, sst2
from leap_core.tasks.tickets import tickets

RECORDS = {
    "train": [
        {
            "sentence": f"phrase {i} "
            if i % 2
            else f"this is whole sentence number {i} of ours . ",
            "label": i % 3 % 2,
        }
        for i in range(40)
    ],
    "test": [{"sentence": f"phrase {i}", "label": 1} for i in range(1, 11, 2)],
}


def hashes(splits):
    return [row.hash for rows in vars(splits).values() for row in rows]


def test_float_comparison_is_exact_and_its_test_wordings_are_unseen():
    splits = float_comparison.splits(0, 400, 60, 100)

    def wordings(rows):
        return {re.sub(r"\d+\.\d+", "#", row.fields["question"]) for row in rows}

    assert len(set(hashes(splits))) == 560
    assert not wordings(splits.test) & wordings(splits.upper + splits.lower + splits.selection)
    for row in splits.test + splits.lower:
        numbers = re.findall(r"\d+\.\d+", row.fields["question"])
        assert row.answer == max(numbers, key=float) == run_call(row.call)
    other = float_comparison.splits(1, 400, 60, 100)
    assert other.test == splits.test and other.upper != splits.upper


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "sst2").mkdir()
    for split, records in RECORDS.items():
        (tmp_path / "sst2" / f"{split}.jsonl").write_text("\n".join(map(json.dumps, records)))
    monkeypatch.setenv("LEAP_DATA_DIR", str(tmp_path))
    return tmp_path / "sst2"


def test_sst2_splits_are_disjoint_and_select_on_sentences(folder):
    splits = sst2.splits(0, 24, 10, 5)
    sentences = [row.fields["sentence"] for rows in vars(splits).values() for row in rows]
    assert len(set(sentences)) == 39
    assert all(row.fields["sentence"].endswith(".") for row in splits.selection)
    with pytest.raises(InputError, match="needs 60 training"):
        sst2.splits(0, 50, 10, 5)


def test_the_hub_layout_gives_the_same_rows(folder, monkeypatch):
    expected = sst2.splits(0, 24, 10, 5)
    monkeypatch.delenv("LEAP_DATA_DIR")

    def download(repository, name, repo_type):
        assert (repository, repo_type) == ("stanfordnlp/sst2", "dataset")
        records = RECORDS["test" if "validation" in name else "train"]
        pd.DataFrame(records[::-1]).assign(idx=0).to_parquet(folder / "hub.parquet")
        return folder / "hub.parquet"

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert sst2.splits(0, 24, 10, 5) == expected


def test_no_hub_says_what_to_set(monkeypatch):
    def refuse(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(Unavailable, match="Set LEAP_DATA_DIR"):
        sst2.splits(0, 24, 10, 5)


def test_a_broken_line_is_named(folder):
    (folder / "test.jsonl").write_text('{"sentence": "a", "label": 1}\n{"text": "b"}\n')
    with pytest.raises(InputError, match="line 2"):
        sst2.splits(0, 24, 10, 1)


def test_tickets_have_many_uneven_labels_of_several_words():
    counts = Counter(record["topic"] for record in tickets(600))
    assert len(counts) >= 12 and all(" " in label for label in counts)
    assert max(counts.values()) > 5 * min(counts.values())
