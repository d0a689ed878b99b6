from pathlib import Path

import pytest
import torch
from sandwiches import CPU, SPLITS, judged, replied

from leap_core.sandwich import Hinter
from leap_core.solver import sphere
from leap_core.task import Row
from leap_core.written.adapter import LanguageAdapter
from leap_core.written.blend import Blend, fit_blend
from leap_core.written.hints import HintWriter
from leap_paper.datasets import float_comparison, sst2

ROWS = SPLITS.upper[:12]


@pytest.fixture(params=[False, True], ids=["t5", "llama"])
def edge(request, tiny):
    return Path(tiny(causal=request.param))


def test_a_direction_for_each_row_writes_what_one_at_a_time_does(edge):
    writer = HintWriter(edge, Hinter(sst2.TASK), CPU, rank=4)
    writer.calibrate(ROWS)
    weights = [weight.clone() for weight in writer.model.module.parameters()]
    points = sphere(len(ROWS), writer.lora.zeros(), torch.Generator().manual_seed(0))
    together = writer.write(ROWS, points)
    assert together == [writer.write([row], x)[0] for row, x in zip(ROWS, points, strict=True)]
    assert together != writer.write(ROWS, writer.lora.zeros())
    assert all(map(torch.equal, weights, writer.model.module.parameters()))


def test_the_adapters_gradient_is_that_of_its_losses(edge):
    adapter = LanguageAdapter(edge, sst2.TASK, CPU, Blend())
    examples, y = replied(ROWS), adapter.start
    gradient = adapter.gradient(examples, y)
    step = 1e-4 * gradient / gradient.norm()
    rise = (adapter.losses(examples, y + step) - adapter.losses(examples, y - step)).mean()
    assert float(rise) / 2e-4 == pytest.approx(float(gradient.norm()), rel=0.02)


@pytest.mark.parametrize("sound", ["cloud", "adapter"])
def test_the_blend_follows_the_side_that_is_right(sound):
    rows, leaning = SPLITS.training, {"negative": [-0.1, -2.4], "positive": [-2.4, -0.1]}
    truths, noise = [row.answer for row in rows], ["negative", "positive"] * (len(rows) // 2)
    reads, opinions = (truths, noise) if sound == "cloud" else (noise, truths)
    cases = zip(rows, reads, opinions, strict=True)
    traces = [judged(row, read, list(leaning), leaning[own]) for row, read, own in cases]
    blend = fit_blend(sst2.TASK, rows, traces)
    assert [blend.verdict(sst2.TASK, trace)[0] for trace in traces] == truths
    assert [Blend().verdict(sst2.TASK, trace)[0] for trace in traces] == reads


def test_a_written_answer_is_used_only_where_the_adapter_is_sure():
    row, task = Row({}, "1"), float_comparison.TASK
    traces = [judged(row, "2", ["1"], [-0.1])] * 5 + [judged(row, "1", ["2"], [-5.0])] * 5
    blend = fit_blend(task, [row] * 10, traces)
    assert {blend.verdict(task, trace)[0] for trace in traces} == {"1"}
    assert blend.verdict(task, judged(row, "7", [None], [0.0]))[0] == "7"
