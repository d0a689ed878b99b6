import json
import os
import subprocess
import sys

import pytest
from sandwiches import CPU

from leap_app.endpoint.connect import connect
from leap_core import InputError

ASKING = """
import json, sys, torch
from leap_app.endpoint.connect import connect
from leap_core.cloud.interface import Request
from leap_app.defaults import DEFAULT_EDGE

things = "a door", "the long road to the coast", "rain", "an old clock", "two cats", "her answer"
asked = [Request(f"Is {thing} rude? Think first.", 8, ("Yes", "No")) for thing in things]
cloud, size = connect(DEFAULT_EDGE, None, torch.device("cpu")), int(sys.argv[1])
parts = [cloud.complete(asked[start : start + size]) for start in range(0, len(asked), size)]
replies = [reply for part in parts for batch in part for reply in batch.values()]
print(json.dumps(sorted((*reply.logprobs, reply.text) for reply in replies)))
"""
OLDER_PROCESSOR = {
    "ATEN_CPU_CAPABILITY": "default",
    "MKL_CBWR": "COMPATIBLE",
    "ONEDNN_MAX_CPU_ISA": "SSE41",
    "CT2_FORCE_CPU_ISA": "GENERIC",
}


@pytest.mark.long
@pytest.mark.real_model
def test_a_float32_cloud_answers_alike_with_other_instructions_and_batches():
    def replies(batch, **forced):
        environment = os.environ | forced | {"LEAP_CLOUD_PRECISION": "float32"}
        command = [sys.executable, "-c", ASKING, str(batch)]
        return json.loads(subprocess.check_output(command, env=environment))

    for here, there in zip(replies(6), replies(2, **OLDER_PROCESSOR), strict=True):
        assert there == pytest.approx(here, abs=1e-3)


def test_the_ledger_tells_the_precisions_apart_and_another_is_refused(tiny, monkeypatch):
    usual = connect(tiny(), None, CPU).identity
    monkeypatch.setenv("LEAP_CLOUD_PRECISION", "float32")
    assert usual["precision"] != connect(tiny(), None, CPU).identity["precision"] == "float32"
    monkeypatch.setenv("LEAP_CLOUD_PRECISION", "float16")
    with pytest.raises(InputError, match=r"LEAP_CLOUD_PRECISION 'float16'.*int8, float32"):
        connect(tiny(), None, CPU)
