"""How samples/ was written. It is never written again: a later release adds samples of its own.

From a checkout of commit 767aefb, with TESTS for this tree's tests/:

    PYTHONPATH=.:TESTS python TESTS/release/write_samples.py
"""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import pandas as pd
import torch
from fake_endpoint import error
from leap_core.experiments import grid
from leap_core.experiments.smoke import tiny_tokenizer
from leap_core.tasks import invented
from released import NEW_ROWS, PREDICTIONS, RECORDED, RUNS, mark, surroundings
from transformers import T5Config, T5ForConditionalGeneration

import leap_core

SAMPLES = Path(__file__).parent / "samples"
LEDGER = SAMPLES / "ledger.sqlite"


def write_model(name, seed):
    tokenizer = tiny_tokenizer(causal=False)
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_heads": 2, "num_layers": 1}
    model = T5ForConditionalGeneration(
        T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes)
    )
    generator = torch.Generator().manual_seed(seed)
    for weight in model.parameters():
        if weight.dim() == 2:
            weight.data.normal_(0, 0.4, generator=generator)
    home, revision = SAMPLES / "hub" / f"models--google--{name}", str(seed) * 40
    model.save_pretrained(home / "snapshots" / revision)
    tokenizer.save_pretrained(home / "snapshots" / revision)
    (home / "refs").mkdir()
    (home / "refs" / "main").write_text(revision)


def tune(name):
    return leap_core.tune(
        SAMPLES / "rows.csv", "text", "mood", SAMPLES / name, ledger=LEDGER, **RUNS[name]
    )


def write_samples(server):
    rows = [(r.fields["sentence"], r.answer) for r in invented.reviews(0, 0, 60, 0).selection]
    pd.DataFrame(rows, columns=["text", "mood"]).to_csv(SAMPLES / "rows.csv", index=False)
    answers = {}
    for name in ("endpoint", "local"):
        tuned = tune(name)
        answers[name] = {
            way: list(tuned.stream(NEW_ROWS, **options)) for way, options in PREDICTIONS.items()
        }
    last = len(server.answered) + 390
    server.rule = lambda body: error(401, "No.") if len(server.answered) >= last else None
    with suppress(leap_core.LeapError):
        tune("stopped")
    answers["bought"] = sorted(map(mark, server.answered))
    (SAMPLES / "answers.json").write_text(json.dumps(answers) + "\n")
    grid.run_all(grid.plan("nlu", **RECORDED), recompute=True)


if __name__ == "__main__":
    write_model("flan-t5-small", 1)
    write_model("flan-t5-base", 2)
    with surroundings(SAMPLES) as server:
        write_samples(server)
    shutil.rmtree(SAMPLES / "cache")
    for lock in SAMPLES.rglob("*.lock"):
        lock.unlink()
