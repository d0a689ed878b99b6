"""An edge model learns to split a problem into steps as the cloud does."""

import random
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from leap_core.errors import InputError, check_choice
from leap_core.models.embeddings import DEFAULT_EMBEDDER
from leap_core.models.loading import model_folder
from leap_core.problem import Recipe
from leap_core.sandwich import Sandwich
from leap_core.seeds import derive_seed
from leap_core.task import Splits, Task
from leap_paper.chapters.decomposition.learning import Attempt, attempt, decomposed, student
from leap_paper.chapters.decomposition.measures import scored
from leap_paper.chapters.reply_tables.jobs import positive
from leap_paper.datasets import invented
from leap_paper.datasets.decomposition import EVERYDAY, SETS, rows_in
from leap_paper.datasets.row_lists import listed
from leap_paper.harness.parameters import as_list, choices
from leap_paper.harness.setup import Setup
from leap_paper.recipes import RERUN_RECIPE, recipe_settings
from leap_paper.records import versions
from leap_paper.records.job import Calls, Job, combined_version

METHOD_VERSION = 1
CLOUD = "HuggingFaceTB/SmolLM2-360M-Instruct"  # flan-t5 answers the question, and writes no steps
METHODS = ("copy", "untuned", "distillation", "sandwich")
_TRAINED = ("distillation", "sandwich")
_HINTED = ("untuned", "sandwich")
_DATASETS = {"smoke": "gsm8k", "laptop": "gsm8k,proscript", "paper": "orca_math"}
_EDGES = {
    "smoke": "tiny",
    "laptop": "openai-community/gpt2,distilbert/distilgpt2,google/flan-t5-small",
    "paper": "openai-community/gpt2,Qwen/Qwen2-7B-Instruct,meta-llama/Meta-Llama-3-8B-Instruct",
}
# The training, validation and test rows.
_SIZES = {"smoke": (16, 4, 6), "laptop": (128, 12, 48), "paper": (1000, 100, 200)}
# This `y_rate` is too large for GPT-2: see `step_size.py`. The committed records have it.
_LAPTOP = replace(
    RERUN_RECIPE, rounds=4, steps=4, pairs=4, cut_rows=1, batch=4, y_batch=2, adapter_rate=3e-4,
    damping=2e-2, y_rate=1e-4,
)  # fmt: skip
_RECIPES = {
    "smoke": replace(_LAPTOP, rounds=1, steps=2, lower_steps=2),
    "laptop": _LAPTOP,
    "paper": replace(_LAPTOP, rounds=10, steps=6, pairs=16, cut_rows=4, lower_steps=6, batch=8),
}


@dataclass(frozen=True)
class Study:
    """One method, with one edge model and one seed, on one data set."""

    setup: Setup
    dataset: str  # a name in SETS, or a JSON Lines file
    method: str
    edge: str | None
    seed: int
    y_rate: float | None = None  # for the sandwich, in place of its recipe's

    @property
    def task(self) -> Task:
        task = SETS[self.dataset].task if self.dataset in SETS else EVERYDAY
        if self.setup.scale == "smoke":
            task = replace(task, reply_tokens=8, answer_tokens=8)
        # Without a hint there is no note, and the edge model gets the cloud's own prompt.
        if self.method == "distillation":
            return replace(task, adapter_template=task.manual_template)
        return task

    @cached_property
    def splits(self) -> Splits:
        """Every seed splits the same rows, so the cloud decomposes each only once."""
        sizes = _SIZES[self.setup.scale]
        training, validation, test = sizes
        if self.dataset not in SETS:
            rows = rows_in(Path(self.dataset))
            if len(rows) < sum(sizes):
                raise InputError(f"{self.dataset} has {len(rows)} questions, not {sum(sizes)}.")
            pool = rows[test : sum(sizes)]
            test_rows = rows[:test]
        else:
            if self.setup.scale == "smoke":
                drawn = invented.shaped(self.task, ["question"], 0, *sizes)
            else:
                row_list = listed(self.dataset) if self.setup.scale == "laptop" else None
                drawn = SETS[self.dataset].splits(0, *sizes, listed=row_list)
            pool = drawn.upper + drawn.lower + drawn.selection
            test_rows = drawn.test
        random.Random(derive_seed(self.seed, "decomposition")).shuffle(pool)
        return Splits(pool[:training:2], pool[1:training:2], pool[-validation:], test_rows)

    @property
    def recipe(self) -> Recipe | None:
        if self.method not in _TRAINED:
            return None
        recipe = _RECIPES[self.setup.scale]
        if self.method == "sandwich":
            return replace(recipe, y_rate=self.y_rate or recipe.y_rate)
        # The rows that the sandwich's y sees in upper steps, distillation gets in lower ones.
        steps = recipe.lower_steps + recipe.steps * recipe.y_batch // recipe.batch
        return replace(recipe, train_hints=False, coupling="alternating", lower_steps=steps)

    def job(self) -> Job:
        settings = {
            "dataset": Path(self.dataset).stem,
            "method": self.method,
            "seed": self.seed,
            "edge": self.edge,
            "rows": dict(
                zip(("training", "selection", "test"), _SIZES[self.setup.scale], strict=True)
            ),
            "template": "note" if self.method in _HINTED else "none",
            "task": self.task.stored() | {"metric": "step_f1"},
            "recipe": self.recipe and recipe_settings(self.recipe),
        }
        models = {"embedder": DEFAULT_EMBEDDER}
        if self.edge:
            models["edge"] = self.edge
        inputs = self.setup.inputs(lambda: self.splits.fingerprint, **models)
        training, validation, test = _SIZES[self.setup.scale]
        calls = Calls(training + validation, test, shared_as=self.dataset)
        departures = {"y_rate": self.y_rate} if self.y_rate and self.method == "sandwich" else {}
        job = self.setup.job(
            "decomposition",
            combined_version(METHOD_VERSION, versions.WRITTEN),
            settings,
            self._compute,
            inputs,
            calls,
            departures,
        )
        return replace(job, name=f"{Path(self.edge).name}-{job.name}") if self.edge else job

    def _compute(self) -> dict[str, Any]:
        print(f"{self.dataset}, {self.method}, {self.edge}, seed {self.seed}", flush=True)
        setup = self.setup
        test = self.splits.test
        meter = setup.meter()
        teacher = Sandwich.plain(self.task, meter)
        if self.edge:
            folder = model_folder(setup.model(self.edge))
            model = student(folder, self.task, setup.place, hints=self.method in _HINTED)
            outputs = attempt(model, teacher, self.splits, self.recipe, self.seed)
        else:
            outputs = Attempt([[row.fields["question"]] for row in test])
        training_calls = meter.paid_calls
        results = scored(outputs, decomposed(teacher, test), test, setup.embedder(), self.seed)
        return results | outputs.notes | {"paid_calls": training_calls, "usage": dict(meter.usage)}


def jobs(
    setup: Setup,
    dataset: object = None,
    edge: object = None,
    methods: object = "all",
    seeds: object = None,
    y_rate: object = None,
) -> list[Job]:
    """The arguments are the notebook's. A method that trains nothing gets one seed."""
    rate = None if y_rate is None else positive("y_rate", y_rate)
    setup = replace(setup, usual_cloud=CLOUD)
    names = as_list(dataset or _DATASETS[setup.scale])
    for name in names:
        if not name.endswith(".jsonl"):
            check_choice("dataset", name, SETS)
        elif not Path(name).is_file():
            raise InputError(f"{name} does not exist.")
    edges = as_list(edge or _EDGES[setup.scale])
    method_names = choices("method", methods, METHODS)
    return [
        Study(setup, name, method, model, seed, rate).job()
        for position, seed in enumerate(setup.seeds(seeds))
        for name in names
        for method in method_names
        if position == 0 or method in _TRAINED
        for model in ([None] if method == "copy" else edges)
    ]
