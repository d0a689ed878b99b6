import pytest
import torch

from leap_paper.chapters.zocp import real_hints
from leap_paper.harness.smoke import tiny_model
from proofs import on_real_hints
from proofs.parameters import Parameters
from proofs.sampling import origin


@pytest.fixture(scope="module")
def record():
    return on_real_hints.record("smoke", False)


def test_on_the_real_head_two_cuts_contract_as_promised_and_one_does_not(record):
    two, one = (
        on_real_hints.contraction(record.results["loops"][name]["distance"][-18:])
        for name in ("x held, every row", "x held, every row, one cut")
    )
    assert two < on_real_hints.Promise.of(record).factor < 1
    assert one == pytest.approx(1, abs=0.01)


def test_the_smoothed_table_is_the_mean_of_its_losses(record):
    loss, generator = on_real_hints.step_loss(record), torch.Generator().manual_seed(0)
    x = origin(loss.n) + torch.tensor([0.7, -0.4, 1.2, 0.1])
    points = x + torch.randn(2000, loss.rows, loss.n, generator=generator)
    sampled = loss.losses(torch.arange(loss.rows), points).mean()
    assert sampled.item() == pytest.approx(loss.smoothed(x).item(), abs=0.005)


def test_theorem_b_holds_on_the_recorded_replies(record):
    table = on_real_hints.replays(record, Parameters())
    start, _ = on_real_hints.start_of(on_real_hints.step_loss(record))
    assert (table["mean ‖∇h‖²"] < table["bound"]).all() and table["bound"].iloc[-1] < 0.01
    assert table["h at the end"].iloc[-1] < start - 0.1


def test_the_measurement_runs_on_tiny_models(record):
    found = real_hints.measure(40, 2, 1, tiny_model(causal=True), tiny_model("cloud"))
    assert found.keys() == record.results.keys()
    assert [len(row) for row in found["wrong"]] == [3 ** len(found["knobs"])] * 2
