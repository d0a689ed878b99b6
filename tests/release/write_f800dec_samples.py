"""How samples/f800dec was written. It is never written again.

From a checkout of commit f800dec, with TESTS for the tests/ of the commit that added this file:

    PYTHONPATH=.:book/src:TESTS python TESTS/release/write_f800dec_samples.py
"""

import json
import lzma
import shutil
from pathlib import Path

from released import (
    CALIBRATION_ROWS,
    F800DEC_NEW_ROWS,
    F800DEC_RUNS,
    PREDICTIONS,
    f800dec_cloud,
    mark,
    surroundings,
    tune_f800dec,
)

SAMPLES = Path(__file__).parent / "samples"
HOME = SAMPLES / "f800dec"
CALIBRATIONS = {"calibrated": {"accuracy": 0.8}, "pool": {"share": 0.3}}

if __name__ == "__main__":
    answers = {}
    with surroundings(SAMPLES) as server:
        server.answer = f800dec_cloud
        for name in F800DEC_RUNS:
            tuned = tune_f800dec(SAMPLES, name)
            if name in CALIBRATIONS:
                tuned.calibrate(CALIBRATION_ROWS, **CALIBRATIONS[name])
            answers[name] = {
                way: list(tuned.stream(F800DEC_NEW_ROWS, **options))
                for way, options in PREDICTIONS.items()
            }
        answers["bought"] = sorted(map(mark, server.answered))
    (HOME / "answers.json").write_text(json.dumps(answers) + "\n")
    shutil.rmtree(SAMPLES / "cache", ignore_errors=True)
    for lock in HOME.glob("*.lock"):
        lock.unlink()
    # Two megabytes each, of which nearly all are empty n-gram buckets.
    for path in HOME.glob("*/edge/weights.safetensors"):
        Path(f"{path}.xz").write_bytes(lzma.compress(path.read_bytes()))
        path.unlink()
