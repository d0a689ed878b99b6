"""Every public set's loader, on invented records in the published layout."""

import json
import shutil

import pandas as pd
import pytest

from leap_core import InputError
from leap_core.errors import Unavailable
from leap_core.metrics import score
from leap_core.tools import run_call
from leap_paper.datasets.catalogue import DATASETS
from leap_paper.datasets.row_lists import listed
from leap_paper.records.store import committed_dir, records_in

PUBLIC = {name: data.public for name, data in DATASETS.items() if data.public}


def record(name, i):
    text, label = f"text  number {i} " + "and more " * (i % 4), int(i % 5 == 0)
    pair = {"sentence1": text, "sentence2": "other", "label": label}
    return {
        "sst2": {"sentence": text + "is a whole sentence of ours ." * (i % 2), "label": label},
        "mrpc": pair,
        "tweets_hate": {"tweet": text, "label": label},
        "wiki_toxic": {"comment_text": text, "label": label},
        "felm": {"prompt": text, "response": "so", "labels": [True, bool(label)]},
        "boolq": {"question": "is it", "passage": text, "label": label},
        "wic": pair | {"word": "text"},
        "copa": {
            "premise": text, "question": "cause", "choice1": "a", "choice2": "b", "label": label,
        },
        "swag": {"startphrase": text, "label": i % 4} | {f"ending{k}": f"e{k}" for k in range(4)},
        "squad": {"context": text, "question": "which", "answers": {"text": ["x", "the y", "x"]}},
        "drop": {"passage": text, "question": "which", "answers_spans": {"spans": ["2"]}},
        "ape210k": {"original_text": text, "ans": "3(1/2)", "equation": "x=7*50%"},
    }[name]  # fmt: skip


def records(name, split):
    return [record(name, i) for i in (range(60) if split == "train" else range(55, 70))]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in PUBLIC:
        (tmp_path / name).mkdir()
        for split in ("train", "test"):
            lines = map(json.dumps, records(name, split))
            (tmp_path / name / f"{split}.jsonl").write_text("\n".join(lines))
    monkeypatch.setenv("LEAP_DATA_DIR", str(tmp_path))
    return tmp_path


def use_a_hub(name, folder, monkeypatch):
    """It has the folder's rows in another order, among others, and further columns."""
    source = PUBLIC[name].source
    shutil.rmtree(folder / name)  # the other sets stay in the folder

    def download(repository, file, repo_type, revision):
        assert (repository, repo_type, revision) == (source.hub_id, "dataset", source.revision)
        numbers = [
            *(range(60) if file in source.hub_files["train"] else []),
            *(range(55, 99) if file in source.hub_files["test"] else []),
        ]
        table = pd.DataFrame([record(name, i) for i in reversed(numbers)]).assign(idx=0)
        names = dict(zip(source.columns, source.hub_columns, strict=False))
        table.rename(columns=names).to_parquet(folder / "hub.parquet")
        return folder / "hub.parquet"

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)


def texts(splits):
    return [tuple(row.fields.values()) for rows in vars(splits).values() for row in rows]


@pytest.mark.parametrize("name", PUBLIC)
def test_splits_are_disjoint_and_a_seed_leaves_the_test_rows(folder, name):
    splits, other = (PUBLIC[name].splits(seed, 24, 10, 15) for seed in (0, 1))
    assert len(set(texts(splits))) == 49
    assert other.test == splits.test and other.selection != splits.selection
    assert list(splits.test[0].fields) == list(DATASETS[name].examples[0].fields)
    with pytest.raises(InputError, match="needs 56 training"):
        PUBLIC[name].splits(0, 46, 10, 15)


@pytest.mark.parametrize("name", PUBLIC)
def test_the_listed_rows_are_picked_from_the_hub(folder, monkeypatch, name):
    public = PUBLIC[name]
    expected = public.splits(0, 24, 10, 15)
    hashes = {split: [row.hash for row in rows] for split, rows in public.pools().items()}
    use_a_hub(name, folder, monkeypatch)
    assert public.splits(0, 24, 10, 15, listed=hashes) == expected
    others = public.splits(0, 24, 10, 15, listed=hashes | {"test": ["not there"]})
    assert others.test != expected.test and len(set(texts(others))) == 49


def test_the_lists_hold_every_committed_test_row():
    checked = set()
    for made in records_in(committed_dir()):
        if (name := made.settings.get("dataset")) in PUBLIC and "test_hashes" in made.results:
            assert set(made.results["test_hashes"]) <= set(listed(name)["test"])
            checked.add(name)
    assert checked


def test_sst2_selects_on_whole_sentences(folder):
    selection = PUBLIC["sst2"].splits(0, 24, 10, 5).selection
    assert all(row.fields["sentence"].endswith(".") for row in selection)


def test_long_rows_are_only_tested_on(folder):
    splits = PUBLIC["boolq"].splits(0, 16, 8, 15, longest=30)
    lengths = [sum(map(len, text)) for text in texts(splits)]
    assert max(lengths[:24]) <= 30 < max(lengths[24:])


def test_a_rare_label_is_enriched_in_both_halves_of_training(folder):
    splits = PUBLIC["tweets_hate"].splits(0, 20, 5, 15)
    assert [sum(r.answer == "yes" for r in rows) for rows in (splits.upper, splits.lower)] == [3, 3]


def test_any_reference_answer_counts(folder):
    public = PUBLIC["squad"]
    row = public.pools()["test"][0]
    assert [score(public.task, row, answer) for answer in ("x", "Y", "z")] == [1, 1, 0]


@pytest.mark.parametrize(
    ("answer", "equation", "value"),
    [
        ("3(1/2)", "x=1(1/2)+2", "3.5"),
        ("(1/3)", "x=(2/6)", "0.333333"),
        ("80%", "x=4/5", "0.8"),
        ("100", "x=10**2", "100"),
    ],
)
def test_an_ape_answer_is_what_its_call_gives(answer, equation, value):
    public = PUBLIC["ape210k"]
    row = public.row({"original_text": "题", "ans": answer, "equation": equation})
    assert row.answer == value and score(public.task, row, run_call(row.call)) == 1


def test_a_data_folder_that_is_not_there_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAP_DATA_DIR", str(tmp_path / "typo"))
    with pytest.raises(InputError, match="typo, which is no folder"):
        PUBLIC["copa"].splits(0, 24, 10, 5)


def test_no_hub_says_what_to_set(monkeypatch):
    def refuse(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(Unavailable, match="Set LEAP_DATA_DIR"):
        PUBLIC["copa"].splits(0, 24, 10, 5)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"text": "b"}', "line 2"),
        ('{"sentence": "b", "label": -1}', "row 2: a label runs from 0 to 1"),
        ('{"sentence": null, "label": 1}', "row 2: a text was expected"),
    ],
)
def test_a_broken_record_is_named(folder, line, cause):
    (folder / "sst2" / "test.jsonl").write_text('{"sentence": "a", "label": 1}\n' + line)
    with pytest.raises(InputError, match=cause):
        PUBLIC["sst2"].splits(0, 24, 10, 1)
