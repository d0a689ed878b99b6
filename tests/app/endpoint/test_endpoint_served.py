"""Against a real `transformers serve` on loopback."""

import http.client
import os
import socket
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

from leap_app.endpoint.access import KEY_VARIABLES
from leap_app.endpoint.chat import Endpoint
from leap_core.cloud.interface import CloudError, Request

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PATIENCE = 900  # seconds, for a first download on a busy machine


def is_up(port):
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port, 30)) as probe:
        probe.request("GET", "/health")
        return probe.getresponse().status == 200
    return False


@pytest.fixture
def url(tmp_path, monkeypatch):
    for variable in KEY_VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", MODEL, "--device", "cpu"]
    command += ["--dtype", "float32", "--host", "127.0.0.1", "--port", str(port)]
    quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    log = tmp_path / "serve.log"
    with log.open("w") as output:
        server = subprocess.Popen(command, env=os.environ | quiet, stdout=output, stderr=output)
    try:
        for _ in range(PATIENCE):
            if is_up(port):
                break
            with suppress(subprocess.TimeoutExpired):
                pytest.fail(f"The server ended with {server.wait(1)}:\n{log.read_text()}")
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


@pytest.mark.long
@pytest.mark.real_model
def test_transformers_serve(url, monkeypatch):
    monkeypatch.setattr("leap_app.endpoint.connection.TIMEOUT_SECONDS", PATIENCE)
    question = "What is the capital of France?"
    requests = [Request(question, 12), Request(question, 12, ("Paris", "Rome"))]
    requests.append(Request("Tell a long story.", 3))
    batches = Endpoint(MODEL, url).complete(requests)
    replies = {i: reply for batch in batches for i, reply in batch.items()}
    assert "Paris" in replies[0].text
    assert replies[0].prompt_tokens > 0
    assert (replies[1].text, replies[1].logprobs) == (replies[0].text, None)
    assert (replies[2].outcome, replies[2].reply_tokens) == ("truncated", 3)
    assert len({reply.model for reply in replies.values()}) == 1
    with pytest.raises(CloudError, match="does not know the model 'other'"):
        next(Endpoint("other", url).complete(requests))
