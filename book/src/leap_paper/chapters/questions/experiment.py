"""Each question is asked of SST-2, with one seed."""

import re
from collections.abc import Callable
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from statistics import fmean
from typing import Any

from leap_core.metrics import score
from leap_core.models.loading import model_revision
from leap_core.sandwich import Sandwich
from leap_core.task import Filler, fill
from leap_core.training import Trainer
from leap_paper.harness.measures import metrics, untuned
from leap_paper.harness.parameters import as_list
from leap_paper.harness.run import Run
from leap_paper.harness.setup import Setup
from leap_paper.records.job import Calls, Job

RADII = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
DIRECTIONS = (2, 4, 8, 16, 32, 64)
OTHER_CLOUDS = "google/flan-t5-large,HuggingFaceTB/SmolLM2-360M-Instruct"
_ROUNDS, _STEPS = 3, 6
_TEST_ROWS = 200
_OWN_CLOUD = "the cloud it was tuned on"


def sensitivity_jobs(setup: Setup, seed: int) -> list[Job]:
    """One setting changes at a time, from a fixed radius of 0.3 and 16 directions."""
    run = _run(setup, "hint-only", seed)
    stride = 5 if setup.scale == "smoke" else 1
    points = [(radius, 16, False) for radius in RADII[::stride]]
    points += [(0.3, count, False) for count in DIRECTIONS[::stride] if count != 16]
    points += [(radius, 16, True) for radius in (RADII[1], RADII[-1])]
    return [
        _job(
            run,
            f"radius{radius}-d{count}" + "-steered" * steered,
            {"radius": radius, "directions": count, "steered": steered, "steps": _ROUNDS * _STEPS},
            partial(_sensitivity, run, radius, count, steered),
        )
        for radius, count, steered in points
    ]


def transfer_job(setup: Setup, seed: int, other_clouds: object) -> Job:
    run, names = _run(setup, "sandwich", seed), as_list(other_clouds or OTHER_CLOUDS)
    job = _job(run, "transfer", {"clouds": names}, partial(_transfer, setup, run, names))

    def inputs() -> dict[str, Any]:
        return job.inputs() | {"clouds": [model_revision(setup.model(name)) for name in names]}

    return replace(job, inputs=inputs)


def traffic_jobs(setup: Setup, seed: int) -> list[Job]:
    runs = {
        "manual": _run(setup, "manual", seed),
        "note": replace(_run(setup, "hint-only", seed), edge_prompt="note", rounds=_ROUNDS),
        "rewrite": replace(_run(setup, "hint-only", seed), rounds=_ROUNDS),
    }
    return [
        _job(run, f"traffic-{name}", {"template": name}, partial(_traffic, run))
        for name, run in runs.items()
    ]


def book_jobs(setup: Setup) -> list[Job]:
    return [transfer_job(setup, 0, None), *sensitivity_jobs(setup, 0), *traffic_jobs(setup, 0)]


def _run(setup: Setup, method: str, seed: int) -> Run:
    return Run.named("sst2", method, seed, setup)


def _job(run: Run, name: str, settings: dict[str, Any], compute: Callable[[], Any]) -> Job:
    """The other clouds are local models, whose calls cost nothing."""
    base = run.job()
    return replace(
        base,
        experiment="questions",
        name=f"{name}-{base.settings['variant']}-seed{run.seed}".replace(":", "_"),
        settings=settings | {"scale": run.setup.scale, "run": base.settings},
        compute=compute,
        command="leap reproduce variants",
        calls=Calls(run.most_calls, 3 * _TEST_ROWS),
    )


def _sensitivity(run: Run, radius: float, directions: int, steered: bool) -> dict[str, Any]:
    """Scored on the selection rows after the last step, so that nothing is chosen."""
    print(f"radius {radius}{', steered' * steered}, {directions} directions", flush=True)
    steps = 1 if run.setup.scale == "smoke" else _ROUNDS * _STEPS
    recipe = replace(run.recipe, rounds=1, steps=steps, radius=radius, pairs=directions)
    recipe = recipe if steered else replace(recipe, differing=0)
    trainer = Trainer(run.assemble(), run.splits, recipe, run.seed)
    assert trainer.sandwich.meter
    with trainer.sandwich.meter.within(run.most_calls):
        trainer.train()
    first, last = trainer.curve[0], trainer.curve[-1]
    found = {"before": first.selection, "after": last.selection, "rows": len(run.splits.selection)}
    return found | {"paid_calls": last.paid_calls, "last_radius": last.radius}


def _transfer(setup: Setup, run: Run, names: list[str]) -> dict[str, Any]:
    outcome, rows = run.tune(), run.splits.test[:_TEST_ROWS]
    sandwich, task = outcome.sandwich, run.task
    found = {}
    for name in [_OWN_CLOUD, *names]:
        local = None if name == _OWN_CLOUD else setup.model(name, name[-5:])
        meter = setup.meter(local=local)
        moved, manual = replace(sandwich, meter=meter), Sandwich.plain(task, meter)
        moved.hinter.fill = Filler(meter.cloud.fits)
        ways = {
            "manual": manual,
            "untuned hints": untuned(moved),
            "tuned hints": replace(untuned(moved), x=sandwich.x),
            "whole sandwich": moved,
        }
        found[name] = {
            way: [int(score(task, r, t.answer)) for r, t in zip(rows, model.run(rows), strict=True)]
            for way, model in ways.items()
        }
    return {"scores": found}


def _traffic(run: Run) -> dict[str, Any]:
    outcome, rows = run.tune(), run.splits.test[:_TEST_ROWS]
    sandwich = outcome.sandwich
    assert sandwich.meter
    tuning_calls = sandwich.meter.paid_calls
    traces = sandwich.run(rows)
    prompts = [trace.hint.request.prompt for trace in traces]
    texts = [row.fields["sentence"] for row in rows]
    template = run.task.cloud_template if run.method.writer else run.task.manual_template
    blank = fill(template, {"sentence": "", "hint": ""})
    return {
        "rows": len(rows),
        "accuracy": metrics(run.task, rows, traces)["accuracy"],
        "input_bytes": fmean(len(text.encode()) for text in texts),
        "sent_bytes": fmean(len(prompt.encode()) for prompt in prompts),
        "received_bytes": fmean(len(trace.reply.text.encode()) for trace in traces),
        "distinct_prompts": len(set(prompts)),
        "words_reaching": fmean(map(partial(words_reaching, blank), texts, prompts)),
        "longest_copy": max(map(longest_copy, texts, prompts)),
        "tuning_calls": tuning_calls,
    }


def words_reaching(template: str, text: str, prompt: str) -> float:
    """The share of the text's distinct words that the prompt holds, the template's own aside."""
    own = set(_words(text)) - set(_words(template))
    return len(own & set(_words(prompt))) / len(own) if own else 0.0


def longest_copy(text: str, prompt: str) -> int:
    """The longest run of the text's words that stands in the prompt."""
    return SequenceMatcher(None, _words(text), _words(prompt), False).find_longest_match().size


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
