from pathlib import Path

import pytest
import torch
from sandwiches import CPU, SPLITS

from leap_core.agent.adapter import Adapter, Opinion
from leap_core.agent.blend import Blend, fit_blend
from leap_core.agent.hint_writer import HintWriter
from leap_core.optim.estimators import sphere
from leap_core.tasks.task import Row
from leap_paper.datasets import float_comparison, sst2

ROWS = SPLITS.upper[:12]


@pytest.fixture(params=[False, True], ids=["t5", "llama"])
def edge(request, tiny):
    return Path(tiny(causal=request.param))


def test_a_direction_for_each_row_writes_what_one_at_a_time_does(edge):
    writer = HintWriter(edge, sst2.TASK, CPU, rank=4)
    writer.calibrate(ROWS)
    weights = [weight.clone() for weight in writer.model.module.parameters()]
    points = sphere(len(ROWS), writer.lora.zeros(), torch.Generator().manual_seed(0))
    together = writer.write(ROWS, points)
    assert together == [writer.write([row], x)[0] for row, x in zip(ROWS, points, strict=True)]
    assert together != writer.write(ROWS, writer.lora.zeros())
    assert all(map(torch.equal, weights, writer.model.module.parameters()))


def test_the_adapters_gradient_is_that_of_its_losses(edge):
    adapter = Adapter(edge, sst2.TASK, CPU)
    examples, y = [(row, "Great") for row in ROWS], adapter.start
    gradient = adapter.gradient(examples, y)
    step = 1e-4 * gradient / gradient.norm()
    rise = (adapter.losses(examples, y + step) - adapter.losses(examples, y - step)).mean()
    assert float(rise) / 2e-4 == pytest.approx(float(gradient.norm()), rel=0.02)


def leaning(label):
    return Opinion(label, label, [-0.1, -2.4] if label == "negative" else [-2.4, -0.1])


@pytest.mark.parametrize("sound", ["cloud", "adapter"])
def test_the_blend_follows_the_side_that_is_right(sound):
    rows = SPLITS.upper + SPLITS.lower
    truths, noise = [row.answer for row in rows], ["negative", "positive"] * (len(rows) // 2)
    reads, opinions = (truths, noise) if sound == "cloud" else (noise, truths)
    opinions = list(map(leaning, opinions))
    blend = fit_blend(sst2.TASK, rows, reads, opinions)
    cases = list(zip(rows, reads, opinions, strict=True))
    assert [blend.answer(sst2.TASK, *case) for case in cases] == truths
    assert [Blend().answer(sst2.TASK, *case) for case in cases] == reads


def test_a_written_answer_is_used_only_where_the_adapter_is_sure():
    rows = [Row({}, "1")] * 10
    reads = ["2"] * 5 + ["1"] * 5
    opinions = [Opinion("", "1", [-0.1])] * 5 + [Opinion("", "2", [-5.0])] * 5
    task = float_comparison.TASK
    blend = fit_blend(task, rows, reads, opinions)
    assert {blend.answer(task, *case) for case in zip(rows, reads, opinions, strict=True)} == {"1"}
    assert blend.answer(task, rows[0], "7", Opinion("Compare(", None, [0.0])) == "7"
