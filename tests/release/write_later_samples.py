"""How samples/709b345 was written. It is never written again.

From a checkout of commit 709b345, with TESTS for the tests/ of the commit that added this file:

    PYTHONPATH=.:book/src:TESTS python TESTS/release/write_later_samples.py
"""

import json
import shutil
from contextlib import suppress
from pathlib import Path

from fake_endpoint import error
from released import LATER_RUNS, PREDICTIONS, later_cloud, mark, surroundings, tune_later

import leap_core

SAMPLES = Path(__file__).parent / "samples"

if __name__ == "__main__":
    with surroundings(SAMPLES) as server:
        server.answer, answers = later_cloud, {}
        for name in list(LATER_RUNS)[:-1]:
            tuned, new = tune_later(SAMPLES, name), LATER_RUNS[name][0][-4:]
            answers[name] = {
                way: list(tuned.stream(new, **own)) for way, own in PREDICTIONS.items()
            }
        last = len(server.answered) + 60
        server.rule = lambda body: error(401, "No.") if len(server.answered) >= last else None
        with suppress(leap_core.LeapError):
            tune_later(SAMPLES, "stopped")
        answers["bought"] = sorted(map(mark, server.answered))
    (SAMPLES / "709b345" / "answers.json").write_text(json.dumps(answers) + "\n")
    shutil.rmtree(SAMPLES / "cache", ignore_errors=True)
    for lock in (SAMPLES / "709b345").glob("*.lock"):
        lock.unlink()
