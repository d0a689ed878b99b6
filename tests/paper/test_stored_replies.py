"""The local clouds' replies that are committed beside the records."""

import gzip
import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leap_core import InputError
from leap_core.cloud.interface import Reply, Request
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_paper.harness.run import Run
from leap_paper.harness.setup import Setup
from leap_paper.records import replies, store
from leap_paper.records.record import read_record
from leap_paper.records.spending import counted
from leap_paper.records.verify import verify_named

PROMPTS = ["Is the Zebra striped?", "Is the okapi shy?"]


class Model:
    """A local cloud that quotes its prompt, and whose last word depends on the processor."""

    remote = False

    def __init__(self):
        self.identity = {"revision": "abc"}
        self.processor = "first"
        self.prompts = []

    def complete(self, requests):
        self.prompts += [request.prompt for request in requests]
        texts = [f"{request.prompt.lower()} {self.processor}" for request in requests]
        yield {place: Reply(text, (-0.25,), prompt_tokens=5) for place, text in enumerate(texts)}


def asking(model, prompts, version=1, ledger=None):
    def compute():
        meter = counted(Meter(model, Ledger(ledger)))
        answered = meter.ask([Request(prompt, 8) for prompt in prompts])
        return {"ends": [reply.text.split()[-1] for reply in answered], "calls": meter.paid_calls}

    return store.Job("demo", "run", version, {"scale": "laptop"}, compute, "make it")


@pytest.fixture
def model(tmp_path, monkeypatch):
    """On a second machine, after the first has committed a record of `PROMPTS`."""
    monkeypatch.setattr(store, "committed_dir", lambda: tmp_path / "committed")
    model = Model()
    for machine in ("first", "second"):
        monkeypatch.setenv("LEAP_RUNS_DIR", str(tmp_path / machine / "runs"))
        monkeypatch.setenv("LEAP_CACHE_DIR", str(tmp_path / machine / "cache"))
        if machine == "first":
            store.obtain(asking(model, PROMPTS))
            store.promote("demo")
    model.processor = "second"
    model.prompts.clear()
    return model


def committed_files():
    return sorted(store.committed_dir().glob(f"*/*{replies.SUFFIX}"))


def test_a_rerun_on_another_processor_gets_our_results_and_counts_with_no_call(model):
    (ours,) = store.committed_records(["demo"])
    again = store.obtain(asking(model, PROMPTS), "resume")
    assert model.prompts == [] and again.results == ours.results
    assert again.provenance["spent"] == ours.provenance["spent"] | {"cloud_seconds": 0}
    assert replies.replies_path(again.path).read_bytes() == committed_files()[0].read_bytes()


def test_only_new_prompts_are_asked_and_promotion_keeps_just_the_replies_in_use(model):
    record = store.obtain(asking(model, [PROMPTS[0], "New?"], version=2), "resume")
    assert model.prompts == ["New?"] and record.results["ends"] == ["first", "second"]
    store.promote("demo")
    (path,) = committed_files()
    assert record.key in path.name and len(replies.read_replies(path).replies) == 2


def test_asking_afresh_repeats_a_run_that_used_our_replies_and_then_resumes(model, monkeypatch):
    job = asking(model, PROMPTS)
    store.obtain(job, "resume")
    monkeypatch.setenv(replies.AFRESH_VARIABLE, "1")
    assert store.obtain(job, "resume").results["ends"] == ["second", "second"]
    assert store.obtain(replace(job, compute=None), "resume").results["ends"][0] == "second"
    monkeypatch.delenv(replies.AFRESH_VARIABLE)
    # The ledger now has this processor's replies, and ours still come first.
    assert store.obtain(job, recompute=True).results["ends"] == ["first", "first"]


def test_verify_asks_the_model_again(model):
    (check,) = verify_named([asking(model, PROMPTS)], ["demo/run"])
    assert model.prompts == PROMPTS and check.verdict != "skipped"


def test_a_ledger_of_its_own_bypasses_them_as_a_timing_needs(model, tmp_path):
    store.obtain(asking(model, PROMPTS, ledger=tmp_path / "scratch.sqlite"), "resume")
    assert model.prompts == PROMPTS


def test_no_word_of_a_prompt_is_committed(model):
    content = gzip.decompress(committed_files()[0].read_bytes()).decode()
    assert "first" in content and not re.search("zebra|okapi|striped", content, re.IGNORECASE)


def test_an_endpoints_replies_are_not_stored(model):
    model.identity = {"model": "gpt-4"}
    record = store.obtain(asking(model, PROMPTS), "resume")
    assert model.prompts == PROMPTS and not replies.replies_path(record.path).exists()


def test_a_damaged_file_is_named(model):
    committed_files()[0].write_bytes(b"version https://git-lfs")
    with pytest.raises(InputError, match=r"replies\.json\.gz is not a file of stored replies"):
        store.obtain(asking(model, PROMPTS), "resume")


@pytest.mark.parametrize(
    ("text", "prompt", "stored"),
    [
        ("The CAT sat, maybe.", "the cat sat", "{6} {10} {2}, maybe."),
        ("小明有12个", "问:小明有12个苹果", "{1}{2}{3}{4}{5}"),
        ("{0} {{", "a", "{{0} {{{{"),
    ],
)
def test_a_quotation_becomes_word_numbers(text, prompt, stored):
    assert replies.masked(text, prompt) == stored


@given(*[st.text("aAb 01{}ßé小٣_", max_size=12)] * 2)
def test_masking_loses_nothing(text, prompt):
    assert replies.unmasked(replies.masked(text, prompt), prompt) == text


def test_a_runs_results_do_not_depend_on_what_the_ledger_held(tiny, tmp_path, monkeypatch):
    job = Run.named("sst2", "manual", 0, Setup("smoke", cloud=tiny("cloud"))).job()
    monkeypatch.setenv("LEAP_CACHE_DIR", str(tmp_path))
    cold, warm = (job.compute() | {"seconds_by_part": None} for _ in range(2))
    assert cold == warm and cold["test_calls"]


def test_each_committed_file_has_its_record_whose_key_covers_its_clouds():
    for path in committed_files():
        record = read_record(path.with_name(path.name.replace(replies.SUFFIX, ".json")))
        for cloud in replies.read_replies(path).clouds:
            assert cloud["revision"] in json.dumps(record.inputs), path
