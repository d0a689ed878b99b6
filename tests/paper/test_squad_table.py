import gzip
import json
import re

import pytest
import torch

from leap_core.cloud.meter import Meter
from leap_core.cloud.table import TableCloud
from leap_core.metrics import score
from leap_core.task import Row
from leap_paper.chapters.reply_tables import learning, learning_report, squad, squad_features
from leap_paper.chapters.reply_tables.searches import Search
from leap_paper.harness.setup import Setup
from leap_paper.records import store

CPU = torch.device("cpu")


def test_a_passage_is_split_at_sentences_and_not_at_initials():
    passage = 'Dr. Ann B. Lee left in 1931. "It rained." 40 cm fell, i.e. a lot.'
    assert squad.sentences(passage) == [
        "Dr. Ann B. Lee left in 1931.",
        '"It rained."',
        "40 cm fell, i.e. a lot.",
    ]


@pytest.mark.parametrize(
    ("answer", "truth"),
    [("The red, red fox", "a red Fox"), ("owl", "fox"), ("The", "the"), ("a", "the"), (None, "x")],
)
def test_numbering_the_words_keeps_the_score(answer, truth):
    vocabulary = {}
    numbered_truth, numbered_answer = (squad.numbered(t, vocabulary) for t in (truth, answer))
    after = score(squad.TASK, Row({}, numbered_truth), numbered_answer or None)
    assert after == score(squad.TASK, Row({}, truth), answer)


def test_the_lexical_features_point_at_the_sentence_with_the_answer():
    hints = ["The valley is wide.", "The dam was built in 1931.", "It holds a lake."]
    features = squad_features.lexical_features("When was the dam built?", hints, lambda _: 1.0)
    assert features["word overlap"].tolist() == [0, 1, 0]
    assert features["asks for a date, and has one"].tolist() == [False, True, False]
    assert features["pronoun after overlap"].tolist() == [0, 0, 1]


def test_a_table_that_is_built_and_loaded_scores_as_its_cloud_did(tmp_path):
    passage = "The valley is wide. The dam was built in 1931. It holds Lake Ash."
    dam = Row({"passage": passage, "question": "When was it built?"}, "1931")
    lake = Row({"passage": passage, "question": "What does it hold?"}, "Lake Ash", also=("Ash",))
    replies = ["wide", "in 1931", "", "valley", "dam", "Ash"]
    prompts = [
        f"{s}\n{r.fields['question']}" for r in (dam, lake) for s in squad.sentences(passage)
    ]
    meter = Meter(TableCloud(dict(zip(prompts, replies, strict=True))))
    squad.build({"train": [dam], "test": [lake]}, meter, Setup("smoke").embedder(), tmp_path)
    loaded = squad.load(tmp_path)
    assert loaded.table.scores.flatten().tolist() == pytest.approx([0, 2 / 3, 0, 0, 0, 1])
    assert loaded.splits["test"] == [1] and meter.paid_calls == 6
    assert loaded.features.shape == (2, 3, len(loaded.feature_names))


def test_the_committed_table_is_small_and_holds_no_text():
    folder = squad.committed_folder()
    assert all(path.stat().st_size < 1_000_000 for path in folder.iterdir())
    rows = json.loads(gzip.decompress((folder / "replies.json.gz").read_bytes()))["rows"]
    for key, entry in rows.items():
        assert entry.keys() == {"split", "answers", "replies"}
        assert re.fullmatch("[0-9a-f]+", "".join([key, *entry["replies"]]))
        assert re.fullmatch("[0-9 ]+", "".join([*entry["answers"], *entry["replies"].values()]))


def test_the_committed_record_is_of_the_committed_table_and_the_estimator_learns_on_it():
    job = learning.job(Setup())
    assert store.committed_record(job).inputs == job.inputs()
    study = learning.Study(squad.load(squad.committed_folder()), CPU)
    curve = study.curve(learning.Arm(Search(pairs=360)), seed=0, split="validation")
    assert curve.f1[-1] > curve.f1[0] + 20


def test_the_cost_of_a_gain_is_read_off_the_mean_curve():
    arm = {"pairs": [0, 100, 400], "calls": [[0, 50, 110]], "f1": [[30, 30, 60], [30, 50, 60]]}
    assert learning_report.cost_of({"arm": arm}, "arm", 20) == (250, 80)
    assert learning_report.cost_of({"arm": arm}, "arm", 5) == (100, 50)
    assert learning_report.cost_of({"arm": arm}, "arm", 31) is None
