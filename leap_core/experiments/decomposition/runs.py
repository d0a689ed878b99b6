"""An edge model learns to split a problem into steps as the cloud does."""

import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from leap_core.agent.adapter import Adapter
from leap_core.agent.hint_writer import HintWriter
from leap_core.agent.recipe import Recipe
from leap_core.agent.sandwich import Sandwich, State, Trace
from leap_core.agent.training import Trainer, describe
from leap_core.cloud.interface import Reply
from leap_core.errors import InputError, check_choice
from leap_core.experiments.parameters import as_list, choices
from leap_core.experiments.row_lists import listed
from leap_core.experiments.scoring import deranged
from leap_core.experiments.setup import Setup
from leap_core.experiments.stopwatch import watch
from leap_core.experiments.store import Job
from leap_core.models.embeddings import DEFAULT_EMBEDDER, Embedder
from leap_core.models.loading import model_folder
from leap_core.seeds import derive_seed
from leap_core.tasks import invented
from leap_core.tasks.decomposition import EVERYDAY, SETS, matched_f1, rows_in, steps
from leap_core.tasks.task import Row, Splits, Task

METHOD_VERSION = 1
CLOUD = "HuggingFaceTB/SmolLM2-360M-Instruct"  # flan-t5 answers the question, and writes no steps
METHODS = ("copy", "untuned", "distillation", "sandwich")
_DATASETS = {"smoke": "gsm8k", "laptop": "gsm8k,proscript", "paper": "orca_math"}
_EDGES = {
    "smoke": "tiny",
    "laptop": "openai-community/gpt2,distilbert/distilgpt2,google/flan-t5-small",
    "paper": "openai-community/gpt2,Qwen/Qwen2-7B-Instruct,meta-llama/Meta-Llama-3-8B-Instruct",
}
_SIZES = {"smoke": (16, 4, 6), "laptop": (128, 12, 48), "paper": (1000, 100, 200)}
_LAPTOP = Recipe(
    rounds=4, steps=4, pairs=4, cut_rows=1, batch=4, y_batch=2, adapter_rate=3e-4, damping=2e-2,
    y_rate=1e-4,
)  # fmt: skip
_RECIPES = {
    "smoke": replace(_LAPTOP, rounds=1, steps=2, lower_steps=2),
    "laptop": _LAPTOP,
    "paper": replace(_LAPTOP, rounds=10, steps=6, pairs=16, cut_rows=4, lower_steps=6, batch=8),
}

Steps = list[str]


class _Decomposer(Sandwich):
    """The hint goes straight into the edge model's own prompt. No cloud stands between."""

    def replies(self, rows: Sequence[Row], hints: Sequence[str]) -> list[Reply]:
        return [Reply(hint) for hint in hints]

    def read(self, row: Row, reply: Reply) -> None:
        """A hint is no decomposition, so there is nothing to fall back on."""


@dataclass(frozen=True)
class Study:
    setup: Setup
    dataset: str  # a name in SETS, or a JSON Lines file
    method: str
    edge: str | None
    seed: int

    @property
    def task(self) -> Task:
        task = SETS[self.dataset].task if self.dataset in SETS else EVERYDAY
        if self.setup.scale == "smoke":
            task = replace(task, reply_tokens=8, answer_tokens=8)
        # Without a hint there is no note, and the edge model gets the cloud's own prompt.
        plain = self.method == "distillation"
        return replace(task, adapter_template=task.manual_template) if plain else task

    @cached_property
    def splits(self) -> Splits:
        """Every seed deals out the same rows, so the cloud decomposes each only once."""
        training, selection, test = sizes = _SIZES[self.setup.scale]
        if self.dataset not in SETS:
            rows = rows_in(Path(self.dataset))
            if len(rows) < sum(sizes):
                raise InputError(f"{self.dataset} has {len(rows)} questions, not {sum(sizes)}.")
            pool, test_rows = rows[test : sum(sizes)], rows[:test]
        else:
            if self.setup.scale == "smoke":
                drawn = invented.shaped(self.task, ["question"], 0, *sizes)
            else:
                known = listed(self.dataset) if self.setup.scale == "laptop" else None
                drawn = SETS[self.dataset].splits(0, *sizes, listed=known)
            pool, test_rows = drawn.upper + drawn.lower + drawn.selection, drawn.test
        random.Random(derive_seed(self.seed, "decomposition")).shuffle(pool)
        return Splits(pool[:training:2], pool[1:training:2], pool[-selection:], test_rows)

    def job(self) -> Job:
        scale, trains = self.setup.scale, self.method in ("distillation", "sandwich")
        settings = {
            "dataset": Path(self.dataset).stem,
            "method": self.method,
            "seed": self.seed,
            "edge": self.edge,
            "named_by": [self.edge] if self.edge else [],
            "rows": dict(zip(("training", "selection", "test"), _SIZES[scale], strict=True)),
            "template": "note" if self.method in ("untuned", "sandwich") else "none",
            "task": asdict(self.task) | {"metric": "step_f1"},
            "recipe": asdict(replace(_RECIPES[scale], train_hints=self.method == "sandwich"))
            if trains
            else None,
        }
        models = {"embedder": DEFAULT_EMBEDDER} | ({"edge": self.edge} if self.edge else {})
        return self.setup.job(
            "decomposition", METHOD_VERSION, settings, self._compute,
            lambda: self.splits.fingerprint, models,
        )  # fmt: skip

    def _compute(self) -> dict[str, Any]:
        print(
            f"{self.dataset}, {self.method}, {self.edge or 'no model'}, seed {self.seed}",
            flush=True,
        )
        teacher = Sandwich(self.task, None, self.setup.meter(), None)
        seconds, splits, embed = watch(teacher), self.splits, self.setup.embedder()
        written, found = [[row.fields["question"]] for row in splits.test], dict[str, Any]()
        if self.edge:
            written, found = self._learn(self.edge, teacher)
        assert teacher.meter
        paid, theirs = teacher.meter.paid_calls, _decomposed(teacher, splits.test)
        scores = _scores(written, theirs, embed)
        controls = {"another_row": _scores(deranged(written, self.seed), theirs, embed)}
        if moved := found.pop("shuffled_hints", None):
            controls["shuffled_hints"] = _scores(moved, theirs, embed)
        metrics = {name: fmean(values) for name, values in scores.items()}
        gold = [
            (own, row.answer.splitlines())
            for own, row in zip(theirs, splits.test, strict=True)
            if row.answer
        ]
        if gold:
            metrics["cloud_gold_f1"] = fmean(matched_f1(*pair) for pair in gold)
        counts = {"edge": written, "cloud": theirs, "gold": [own for _, own in gold]}
        return found | {
            "metrics": metrics,
            "steps": {name: fmean(map(len, own)) for name, own in counts.items() if own},
            "paid_calls": paid,
            "usage": dict(teacher.meter.usage),
            "test_hashes": [row.hash for row in splits.test],
            "test_scores": scores["step_f1"],
            "controls": {
                name + suffix: {"test_scores": own[measure]}
                for name, own in ({"own": scores} | controls).items()
                for suffix, measure in (("", "step_f1"), ("_cosine", "cosine"))
            },
            "seconds_by_part": seconds,
        }

    def _learn(self, edge: str, teacher: Sandwich) -> tuple[list[Steps], dict[str, Any]]:
        folder, task, place = model_folder(self.setup.model(edge)), self.task, self.setup.place
        recipe, test = _RECIPES[self.setup.scale], self.splits.test
        writer = (
            None if self.method == "distillation" else HintWriter(folder, task, place, recipe.rank)
        )
        student, found = (
            _Decomposer(task, writer, None, Adapter(folder, task, place)),
            dict[str, Any](),
        )
        state = student.untuned()
        if self.method != "untuned":
            parts = (self.splits.upper, self.splits.lower, self.splits.selection)
            taught = Splits(*(_taught(teacher, rows) for rows in parts), [])  # type: ignore[call-arg]
            trainer = Trainer(student, taught, recipe, self.seed)
            state = trainer.train(lambda t: print(f"  {describe(t.curve[-1])}", flush=True))
            found = {"curve": [asdict(p) for p in trainer.curve], "best_round": trainer.best_round}
        state = State(state.x, state.y, student.untuned().blend)
        traces = student.run(test, state)
        if self.method == "sandwich":
            moved = deranged([trace.hint for trace in traces], self.seed)
            others = student.conclude(test, moved, student.replies(test, moved), state)
            found["shuffled_hints"] = list(map(_written, others))
        (example,) = student.run(
            [invented.PROBLEMS[task.manual_template.startswith("given the math")]], state
        )
        found["example"] = {"question": example.row.fields["question"], "hint": example.hint}
        found["example"]["steps"] = _written(example)
        return list(map(_written, traces)), found


def jobs(setup: Setup, dataset: object, edge: object, methods: object, seeds: object) -> list[Job]:
    """A method that trains nothing gets one seed."""
    names = as_list(dataset or _DATASETS[setup.scale])
    for name in names:
        if not name.endswith(".jsonl"):
            check_choice("dataset", name, SETS)
        elif not Path(name).is_file():
            raise InputError(f"{name} does not exist.")
    edges, wanted = as_list(edge or _EDGES[setup.scale]), choices("method", methods, METHODS)
    return [
        Study(setup, name, method, model, seed).job()
        for place, seed in enumerate(setup.seeds(seeds))
        for name in names
        for method in wanted
        if place == 0 or method in ("distillation", "sandwich")
        for model in ([None] if method == "copy" else edges)
    ]


def most_calls(jobs: Sequence[Job]) -> int:
    return sum(
        {job.settings["dataset"]: sum(job.settings["rows"].values()) for job in jobs}.values()
    )


def _decomposed(teacher: Sandwich, rows: Sequence[Row]) -> list[Steps]:
    replies = teacher.replies(rows, [""] * len(rows))
    return [steps(reply.text, reply.outcome == "complete") for reply in replies]


def _taught(teacher: Sandwich, rows: Sequence[Row]) -> list[Row]:
    """The cloud's steps take the place of the gold ones, which no training reads."""
    pairs = zip(rows, _decomposed(teacher, rows), strict=True)
    return [replace(row, answer=" ".join(own)) for row, own in pairs]


def _written(trace: Trace) -> Steps:
    return steps(trace.answer or "", finished=False)


def _scores(ours: list[Steps], theirs: list[Steps], embed: Embedder) -> dict[str, list[float]]:
    cosines = embed.similarities([" ".join(own) for own in ours], [" ".join(own) for own in theirs])
    scores = {"step_f1": map(matched_f1, ours, theirs), "cosine": iter(cosines)}
    return {name: [round(value, 4) for value in values] for name, values in scores.items()}
