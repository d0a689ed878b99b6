import json
import shutil
import tracemalloc
from pathlib import Path

import pandas as pd
import pytest
import torch
from fake_endpoint import FakeEndpoint, filter_400, null_content
from peft import PeftModel
from sandwiches import CPU, SPLITS

import leap_core
from leap_app import defaults
from leap_app.defaults import DEFAULT_EDGE
from leap_app.options import Options
from leap_app.storage.weights import load_lora, save_lora
from leap_app.tuning.plan import make_plan
from leap_core import InputError, LeapError
from leap_core.models.loading import model_folder
from leap_core.sandwich import Hinter
from leap_core.written.hints import HintWriter
from leap_paper.datasets import sst2

KEY = "sk-do-not-store-0123456789"
TEXTS = [f"row {i} is dull" for i in range(10)]


@pytest.fixture(scope="module")
def done(reviews, answer, tiny, tmp_path_factory):
    """A finished run: its result, its server, and a way to repeat it with changes."""
    home = tmp_path_factory.mktemp("done")
    with FakeEndpoint(answer, key=KEY) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEAP_API_KEY", KEY)
        options = {"out": home / "out", "ledger": home / "ledger", "edge": tiny(), "budget": 300}
        options |= {"hints": "written"}
        options |= {"cloud": server.model, "base_url": server.url}

        def tune(data=reviews, **changes):
            return leap_core.tune(data, "text", "mood", **options | changes)

        tuned = tune()
        yield tuned, server, tune, home, list(server.prompts)


def test_the_budget_covers_everything_and_nothing_is_asked_twice(done):
    tuned, *_, prompts = done
    assert tuned.report["calls"] == len(prompts) == len(set(prompts)) <= 300
    assert len(tuned.report["methods"]) == 5 and "too few to tell" in tuned.summary()


def test_the_edge_is_served_where_it_won(done):
    tuned, server, *_ = done
    before, lines = len(server.requests), list(tuned.stream(TEXTS))
    assert tuned.report["form"] == "edge" and len(server.requests) == before
    assert {(line["hint"], line["reply"], line["outcome"]) for line in lines} == {
        ("", "", "not_sent")
    }


def test_the_folder_holds_no_key_address_or_pickle(done):
    _, server, _, home, _ = done
    files = [path for path in home.rglob("*") if path.is_file() and path.stat().st_size]
    assert {path.suffix for path in files if path.name != "ledger"} == {".json", ".safetensors"}
    for path in files:
        assert KEY.encode() not in path.read_bytes() and b"127.0.0.1" not in path.read_bytes()
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_a_moved_folder_gives_the_reported_scores(done, reviews, tmp_path):
    tuned, server, _, home, _ = done
    shutil.copytree(home / "out", tmp_path / "moved")
    loaded = leap_core.load(tmp_path / "moved", base_url=server.url, ledger=home / "ledger")

    rows = make_plan(reviews, "text", "mood", Options(hints="written")).splits.test
    for method, options in (
        ("sandwich", {"budget": 0, "cloud_share": 1}),
        ("edge only", {"edge_only": True}),
    ):
        answers = loaded.predict([row.fields["input1"] for row in rows], **options)
        right = sum(answer == row.answer for answer, row in zip(answers, rows, strict=True))
        assert right / 12 == pytest.approx(tuned.report["methods"][method]["score"])


def test_a_folder_cannot_name_an_endpoint(done, tmp_path, monkeypatch):
    _, server, _, home, _ = done
    shutil.copytree(home / "out", tmp_path / "given")
    manifest = json.loads((path := tmp_path / "given" / "leap.json").read_text())
    manifest["settings"] |= {"endpoint": server.url, "base_url": server.url}
    del manifest["checksum"]
    path.write_text(json.dumps(manifest | {"base_url": server.url}))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    before = len(server.requests)
    with pytest.raises(InputError, match="--base-url"):
        leap_core.load(tmp_path / "given").predict(TEXTS, cloud_share=1)
    assert len(leap_core.load(tmp_path / "given").predict(TEXTS, edge_only=True)) == 10
    assert len(server.requests) == before


def test_predict_stops_at_its_budget_and_keeps_what_it_has(done):
    tuned, server, *_ = done
    before, lines = len(server.requests), []
    with pytest.raises(LeapError, match="budget of 4"):
        lines.extend(tuned.stream(TEXTS, budget=4, cloud_share=1))
    assert len(lines) == len(server.requests) - before == 4
    assert len(tuned.predict(pd.DataFrame({" TEXT": TEXTS}), budget=6, cloud_share=1)) == 10


@pytest.mark.parametrize(("share", "calls"), [(0, [0]), (0.29, range(1, 300)), (1, [300])])
def test_a_cloud_share_mixes_the_two_routes_and_keeps_the_order(done, share, calls):
    tuned, server, *_ = done
    texts, before = [f"share {share} of row {i}" for i in range(300)], len(server.requests)
    lines = list(tuned.stream(texts, cloud_share=share))
    sent = [text for text, line in zip(texts, lines, strict=True) if line["route"] == "cloud"]
    assert len(sent) == len(server.requests) - before in calls
    kept = [text for text in texts if text not in sent]
    expected = dict(zip(sent, tuned.predict(sent, budget=0, cloud_share=1), strict=True))
    expected |= zip(kept, tuned.predict(kept, edge_only=True), strict=True)
    assert [line["answer"] for line in lines] == [expected[text] for text in texts]


@pytest.mark.parametrize(
    "options", [{"cloud_share": 30}, {"cloud_share": "0.3"}, {"cloud_share": 1, "edge_only": True}]
)
def test_a_wrong_cloud_share_is_refused(done, options):
    with pytest.raises(InputError, match="cloud_share"):
        done[0].predict(TEXTS, **options)


def test_long_filtered_and_empty_rows_are_outcomes(done):
    tuned, server, *_ = done
    server.faults.extend([filter_400(), null_content()])
    texts = ["one {hint}", "two", "long " * 5000]
    lines = [next(tuned.stream([text], cloud_share=1)) for text in texts]
    assert [line["outcome"] for line in lines] == ["filtered", "empty", "complete"]
    assert [line["shortened"] for line in lines] == [False, False, True]
    assert "one {hint}" in server.prompts[-3]
    assert len(server.prompts[-1]) <= 12_000 and server.prompts[-1].endswith("label only.")


@pytest.mark.long
def test_ten_times_the_rows_need_no_more_memory(done):
    tuned, server, *_ = done

    def held_after(count):
        rows = (f"number {count} and {i}" for i in range(count))
        for _ in tuned.stream(rows, cloud_share=1):
            server.requests.clear()
            server.answered.clear()
        mine = tracemalloc.take_snapshot().filter_traces(
            [tracemalloc.Filter(True, "*/leap_core/*")]
        )
        return sum(trace.size for trace in mine.traces)

    tracemalloc.start()
    try:
        few, many = held_after(64), held_after(640)
    finally:
        tracemalloc.stop()
    assert many < few + 20_000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "other settings .*seed"),
        ({"template": "{text}"}, "template"),
        ({"budget": 299}, "budget of 300"),
    ],
)
def test_other_settings_are_refused_and_the_same_ones_cost_nothing(done, change, message):
    tuned, server, tune, home, _ = done
    manifest, before = (home / "out" / "leap.json").read_bytes(), len(server.requests)
    with pytest.raises(InputError, match=message):
        tune(**change)
    assert tune().report == tuned.report and len(server.requests) == before
    assert (home / "out" / "leap.json").read_bytes() == manifest


def test_someone_elses_folder_is_left_alone(done, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        done[2](out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


@pytest.mark.parametrize(
    ("content", "message"), [('{"format_version": 99}', "newer LEAP"), ("{", "damaged")]
)
def test_a_newer_or_damaged_folder_says_so(tmp_path, content, message):
    (tmp_path / "leap.json").write_text(content)
    with pytest.raises(InputError, match=message):
        leap_core.load(tmp_path)


@pytest.mark.parametrize("causal", [False, True], ids=["t5", "llama"])
@pytest.mark.parametrize("kind", ["choice", "text"])
def test_multiple_choice_and_free_text(kind, causal, server, tiny, tmp_path, monkeypatch):
    monkeypatch.setitem(defaults.RECIPE, "rounds", 2)
    rows = [{"q": f"q{i}", "a": f"x{i}", "b": f"y{i}"} for i in range(40)]
    rows = [
        r | {"right": r["ab"[i % 2]] if kind == "choice" else f"z{i}"} for i, r in enumerate(rows)
    ]
    truth = {row["q"]: row["right"] for row in rows}
    server.answer = lambda prompt: "Answer: " + truth[prompt.rpartition("q: ")[2].split('"')[1]]
    tuned = leap_core.tune(
        rows, ["q", "a", "b"], "right", tmp_path / "out",
        cloud=server.model, base_url=server.url, edge=tiny(causal=causal), hints="written",
    )  # fmt: skip
    assert tuned.predict(rows[:4], cloud_share=1) == [row["right"] for row in rows[:4]]
    assert "too few examples to tell whether tuning helps" in tuned.summary()
    assert not (tmp_path / "out" / "checkpoint.safetensors").exists()


@pytest.mark.parametrize(
    "kind", ["t5", "llama", pytest.param("real", marks=pytest.mark.real_model)]
)
def test_plain_peft_writes_the_same_hints(kind, tiny, tmp_path):
    base = model_folder(DEFAULT_EDGE) if kind == "real" else Path(tiny(causal=kind == "llama"))
    writer, rows = HintWriter(base, Hinter(sst2.TASK), CPU, rank=4), SPLITS.test[:8]
    writer.calibrate(SPLITS.upper)
    x = torch.randn(writer.lora.zeros().shape, generator=torch.Generator().manual_seed(0))
    save_lora(tmp_path / "lora", writer, x, str(base))
    ours = writer.write_ids(rows, x)
    assert ours != writer.write_ids(rows, 0 * x)

    fresh = HintWriter(base, Hinter(sst2.TASK), CPU, rank=4)
    assert fresh.write_ids(rows, load_lora(tmp_path / "lora", fresh)) == ours
    model = PeftModel.from_pretrained(fresh.model.module, tmp_path / "lora")
    for prompt, hint in zip(writer.prompts(rows), ours, strict=True):
        ids = model.generate(input_ids=torch.tensor([prompt]), max_new_tokens=5, do_sample=False)
        assert ids[0, len(prompt) if kind == "llama" else 1 :].tolist() == hint


@pytest.mark.real_model
@pytest.mark.long
def test_the_default_models_tune_and_load(reviews, tmp_path, monkeypatch):
    for name, value in {"rounds": 1, "steps": 1, "lower_steps": 1, "pairs": 4}.items():
        monkeypatch.setitem(defaults.RECIPE, name, value)
    leap_core.tune(reviews, "text", "mood", tmp_path / "out", hints="written")
    texts = ["I loved every minute of it.", "A dreadful, boring waste of time."]
    for edge_only in (False, True):
        answers = leap_core.load(tmp_path / "out").predict(texts, edge_only=edge_only)
        assert answers == ["positive", "negative"]
