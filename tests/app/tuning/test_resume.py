"""However a run stops, the same command ends with the weights of an unbroken one."""

import resource
import signal
import subprocess
import sys
import threading

import pytest
import torch
from fake_endpoint import FakeEndpoint, outage
from safetensors.torch import load_file

import leap_core
from leap_app.endpoint.chat import CONCURRENCY

BUDGET = 450


class Tuning:
    def __init__(self, reviews, server, edge, home):
        self.reviews, self.server, self.out = reviews, server, home / "out"
        self.options = {"out": self.out, "ledger": home / "ledger", "edge": edge, "budget": BUDGET}
        self.options |= {"hints": "written", "cloud": server.model, "base_url": server.url}

    def run(self, **changes):
        return leap_core.tune(self.reviews, "text", "mood", **self.options | changes)

    def start(self, **popen):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in self.options.items()]
        command = ["tune", self.reviews, "--input=text", "--label=mood", *flags]
        return subprocess.Popen(
            [sys.executable, "-m", "leap_app", *command],
            stderr=subprocess.PIPE,
            text=True,
            **popen,
        )

    def weights(self):
        """The kept state, and the last whole round's: the kept one may be early."""
        return {
            (path.relative_to(self.out), name): tensor
            for path in self.out.rglob("*.safetensors")
            for name, tensor in load_file(path).items()
        }


@pytest.fixture(scope="module")
def unbroken(reviews, answer, tiny, tmp_path_factory):
    with FakeEndpoint(answer) as server:
        tuning = Tuning(reviews, server, tiny(), tmp_path_factory.mktemp("unbroken"))
        report = tuning.run().report
    assert report["out_of_budget"] and len(report["curve"]) >= 3
    return tuning


@pytest.fixture
def tuning(reviews, server, tiny, tmp_path):
    return Tuning(reviews, server, tiny(), tmp_path)


def assert_resumes(tuning, unbroken, lost):
    tuning.run()
    torch.testing.assert_close(tuning.weights(), unbroken.weights(), rtol=0, atol=0)
    answered = tuning.server.answered
    assert set(unbroken.server.answered) <= set(answered)
    assert len(answered) - len(set(answered)) <= lost


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_signal(tuning, unbroken, answer, stop, status):
    reached, stopped = threading.Event(), threading.Event()

    def pausing(prompt):
        if len(tuning.server.requests) > 330:
            reached.set()
            stopped.wait(120)
        return answer(prompt)

    tuning.server.answer = pausing
    # A shell's background jobs ignore SIGINT, and hand that down.
    with tuning.start(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        try:
            assert reached.wait(300)
            process.send_signal(stop)
            assert "Traceback" not in process.communicate(timeout=120)[1]
        finally:
            process.kill()
    stopped.set()
    assert process.returncode == status
    with pytest.raises(leap_core.InputError, match="has not finished"):
        leap_core.load(tuning.out)
    assert_resumes(tuning, unbroken, lost=CONCURRENCY)


@pytest.mark.parametrize(
    "after", [5, 250, -10], ids=["at the start", "midway", "in the comparison"]
)
def test_an_outage(tuning, unbroken, after):
    after %= len(unbroken.server.requests)
    tuning.server.rule = lambda body: outage() if len(tuning.server.answered) >= after else None
    with pytest.raises(leap_core.LeapError, match="503"):
        tuning.run()
    tuning.server.rule = None
    assert_resumes(tuning, unbroken, lost=0)


def test_a_disk_that_takes_no_more(tuning, unbroken):
    # Room for the first checkpoint, which holds the adapter once, and not for the second.
    room = (unbroken.out / "adapter" / "model.safetensors").stat().st_size * 3 // 2

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    with tuning.start(preexec_fn=limit) as process:
        errors = process.communicate()[1]
    assert process.returncode == 1 and "disk full" in errors and "Traceback" not in errors
    assert_resumes(tuning, unbroken, lost=0)


def test_a_larger_budget_continues(tuning, unbroken):
    assert tuning.run(budget=300).report["out_of_budget"]
    assert_resumes(tuning, unbroken, lost=0)


def test_a_mistyped_model_does_not_claim_the_folder(tuning):
    with pytest.raises(leap_core.LeapError, match="no-such-model"):
        tuning.run(cloud="no-such-model")
    assert tuning.run(budget=60).report["calls"] <= 60
