"""The recordings' download, from a server on loopback with files of the same layout."""

from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from leap_core.errors import Unavailable
from leap_paper.datasets import benchmark_sets, prompt_recordings, recordings

FILES = {
    f"{recordings._OCATS}/processed/banking77/train.csv": "label,label_name\n0,fees\n1,cards\n",
    f"{recordings._OCATS}/raw/banking77/test.csv": 'text,label,gpt-label\n"Why, a fee?",0,1\n',
    recordings._ISEAR: 'ID|Field1|SIT|\n1|joy|A "sunny á day.|\n',
    recordings._ISEAR_REPLIES: "fear \n",
}
HEALTH = f"{prompt_recordings._HEALTH}/test_outputs"
FILES[f"{HEALTH}/pubmed_0shot/pubmed_0shot_gpt4.csv"] = (
    "label,context,output\n3,It cures. ,Unsure\n"
)
FILES[f"{HEALTH}/gpt4_3cot/pubmed_yy_3cot_gpt4.csv"] = (
    'label,context,output\n3,It cures. ,"No mere correlation.\nAnswer: 4 - causation"\n'
)
BIAS = prompt_recordings._BIAS
FILES[f"{BIAS}/reannotation/gpt_4_babe_mismatch/mismatched-reannotation/christoph_.csv"] = (
    "text,label\nRelabelled.,0\n"
)
for folder in prompt_recordings._BIAS_FOLDERS.values():
    FILES[f"{BIAS}/benchmark/{folder}/all_runs_with_errors.csv"] = (
        "text,label,gpt_4_label\nRelabelled. ,1,1\nKept.,1,?\n"
    )
for wording in prompt_recordings._WIC_WORDINGS:
    for split in ("train", "dev", "test"):
        FILES[f"{prompt_recordings._WIC}/zs_tsv/gpt-4o-2024-05-13_{wording}_{split}_323.tsv"] = (
            f"w\tl\tc1\tc2\tpred\nbank\tF\tA bank .\tTo bank .\t{'FT'[wording == 'the same']}\n"
        )
TEXTCLASS = benchmark_sets._TEXTCLASS
FILES[f"{TEXTCLASS}/policy_DA_cycle_11/gpt-4o-2024-11-20.csv"] = (
    'text,annotation\n"Om skat,\nog told",18\nOm skoler,11\n'
)
FILES[f"{TEXTCLASS}/comparative_agendas_project/DK/y_test.csv"] = "majortopic\n1\n6\n"
for split in ("train", "test"):
    FILES[f"{benchmark_sets._PHRASEBANK}/df_{split}_HF_2024-02-06-21-57_mixtral.csv"] = (
        f"label_llm_cot,label_llm,label_experts,text\nnegative,neutral,positive,A {split} row\n"
    )
FILES[f"{benchmark_sets._CSS}/ibc/test.json"] = '{"context": {"9": "Cut tax.", "4": "It rains."}}'
FILES[f"{benchmark_sets._CSS}/ibc/answer-chatgpt"] = "0\tConservative\t&&&A\n1\tNeutral\tC\n"


@pytest.fixture
def served(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(recordings, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.delenv("LEAP_DATA_DIR", raising=False)
        yield
        server.shutdown()


def test_each_row_gets_its_label_and_its_reply(served):
    assert recordings.recorded("banking77", "test") == [
        {"text": "Why, a fee?", "label": "fees", "reply": "cards"}
    ]
    assert recordings.recorded("isear", "all") == [
        {"text": 'A "sunny day.', "label": "joy", "reply": "fear"}
    ]


def test_a_file_that_cannot_be_had_says_what_to_do(served):
    with pytest.raises(Unavailable, match="LEAP_DATA_DIR"):
        recordings.recorded("banking77", "dev")


def test_a_reply_that_reasons_is_read_by_its_last_label(served):
    assert prompt_recordings.recorded("causal") == [
        {
            "text": "It cures.",
            "label": "direct causation",
            "gpt-4/zero": None,
            "gpt-4/4shot-cot": "direct causation",
        }
    ]


def test_labels_that_were_changed_to_agree_with_the_model_are_restored(served):
    records = prompt_recordings.recorded("mediabias")
    assert [(record["label"], record["gpt-4-turbo/8shot"]) for record in records] == [
        ("not biased", "biased"),
        ("biased", None),
    ]


def test_each_wording_of_wic_is_a_column(served):
    record = prompt_recordings.recorded("wic")[0]
    assert record["text"] == "Word: bank\n1: A bank .\n2: To bank ."
    assert (record["gpt-4o/same"], record["gpt-4o/related"]) == ("same", "different")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "policy_da",
            [
                ("Om skat,\nog told", "macroeconomics", "foreign trade"),
                ("Om skoler", "education", ""),
            ],
        ),
        (
            "phrasebank",
            [("A train row", "positive", "neutral"), ("A test row", "positive", "neutral")],
        ),
        (
            "ideology",
            [("Cut tax.", "conservative", "liberal"), ("It rains.", "neutral", "neutral")],
        ),
    ],
)
def test_a_benchmark_set_has_its_labels_and_replies_by_name(served, name, expected):
    rows = benchmark_sets.read_set(name)
    assert [(row["text"], row["label"], row["reply"]) for row in rows] == expected


def test_a_local_copy_of_a_benchmark_set_comes_before_the_download(served, tmp_path, monkeypatch):
    (tmp_path / "recorded").mkdir()
    line = '{"text": "A copy.", "label": "neutral", "gpt-3.5/zero": null}\n'
    (tmp_path / "recorded" / "ideology.jsonl").write_text(line)
    monkeypatch.setenv("LEAP_DATA_DIR", str(tmp_path))
    rows = benchmark_sets.read_set("ideology")
    assert rows == [{"text": "A copy.", "label": "neutral", "reply": ""}]
