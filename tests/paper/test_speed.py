import json
import subprocess
import sys
from itertools import islice
from types import SimpleNamespace

import pytest
import torch
from sandwiches import CPU, SPLITS, RuleCloud, build
from transformers import Qwen2ForCausalLM

from leap_core.task import Row
from leap_paper.baselines.mezo import cloud_scores, mezo_steps
from leap_paper.chapters.speed import gpu
from leap_paper.chapters.speed.call_savings import compared, savings
from leap_paper.chapters.speed.gauges import median_ratio, peak_bytes
from leap_paper.chapters.speed.suite import MEANINGS, headline, summary


def test_the_peak_counts_what_is_held_at_once_and_nothing_older():
    older = torch.zeros(1_000_000)

    def work():
        for _ in range(3):
            held = [torch.empty_like(older) for _ in range(2)]
            del held

    assert peak_bytes(work, CPU) == 2 * older.nbytes


def test_one_slow_repeat_does_not_move_a_ratio():
    assert median_ratio([2, 4, 90], [1, 2, 1]) == 2


@pytest.mark.long
def test_the_command_prints_every_key():
    command = [sys.executable, "-m", "leap_app", "bench", "--json", "--scale", "smoke"]
    done = subprocess.run([*command, "--device", "cpu"], capture_output=True, text=True, check=True)
    figures = json.loads(done.stdout)
    assert all(figures[key] > 0 and key in summary(figures) for key in MEANINGS)
    calls = figures["details"]["calls"]
    assert figures["call_savings"] == round(calls["yardstick"] / calls["ours"], 1)
    assert f"sends {calls['yardstick']} distinct prompts" in summary(figures)
    written = figures["details"]["perturbation"]
    assert written["identical_hints"] == written["hints"] == 64 and written["changed_hints"]


def test_the_gpus_benchmark_writes_a_record_at_tiny_size():
    record = gpu.measure("smoke", "cpu")
    assert record.path.parent.name == "gpu" and record.inputs == {"device": "cpu"}
    assert all(ratio is None or ratio > 0 for ratio in headline(record, []).values())
    assert record.results["perturbation"]["changed_hints"]


def test_the_gpus_edge_model_has_the_papers_size():
    with torch.device("meta"):
        model = Qwen2ForCausalLM(gpu.edge_configuration("laptop"))
    assert round(model.num_parameters() / 1e9, 1) == 0.5


def loops(measure=savings, **curves):
    def record(loop, by_rate):
        points = {
            rate: [{"paid_calls": calls, "selection": score} for calls, score in curve]
            for rate, curve in by_rate.items()
        }
        settings = {"loop": loop, "mezo_calls": 5000}
        return SimpleNamespace(settings=settings, results={"curves": points})

    return measure([record(*each) for each in curves.items()])


def test_savings_are_against_the_best_rate_of_the_yardstick():
    found = loops(
        mezo={"1": [(0, 0.5), (5000, 0.6)], "2": [(0, 0.5), (2000, 0.8), (5000, 0.7)]},
        two_point={"1": [(5, 0.5), (50, 0.7), (400, 0.9)], "2": [(5, 0.5), (250, 0.8)]},
        sampled={"1": [(5, 0.5), (100, 0.79)]},
    )
    assert [each["rate"] for each in found.values()] == [2, 2, 1]
    assert found["two_point"]["reached"]["paid_calls"] == 250 and not found["sampled"]["reached"]


def test_a_yardstick_that_learns_nothing_gives_no_savings():
    curves = {"mezo": {"1": [(0, 0.5), (5000, 0.4)]}, "two_point": {"1": [(5, 0.5), (9, 0.9)]}}
    assert loops(compared, **curves) is None


def test_the_yardstick_learns(tiny, tmp_path):
    cloud = RuleCloud(lambda prompt: "Great" if "positive" in prompt else "Terrible")
    sandwich = build(tiny(), tmp_path / "ledger", cloud, adapter=False)
    rows = [Row(row.fields, "positive") for row in SPLITS.upper]
    sandwich.hinter.calibrate(rows)
    *_, x = islice(mezo_steps(sandwich, rows, 0.1, 0.3, 16, seed=0), 100)
    before, after = (sum(cloud_scores(sandwich, rows, point)) for point in (0 * x, x))
    assert after > before + len(rows) / 4
