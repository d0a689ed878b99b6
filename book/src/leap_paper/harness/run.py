"""One method on one data set with one seed: its settings, and the job that makes its record."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from leap_core.cloud.meter import Meter
from leap_core.errors import check_choice
from leap_core.models.devices import frozen_precision, precision_name
from leap_core.models.loading import model_folder, model_revision
from leap_core.problem import HintEstimator, Recipe
from leap_core.sandwich import Sandwich
from leap_core.task import Splits, Task
from leap_core.written.fit import assemble
from leap_paper.baselines.methods import METHODS, Method
from leap_paper.baselines.search import PROPOSER
from leap_paper.baselines.trial import Outcome, Trial
from leap_paper.datasets.catalogue import DATASETS
from leap_paper.datasets.dataset import Dataset
from leap_paper.harness import measures
from leap_paper.harness.setup import Setup
from leap_paper.recipes import recipe_settings
from leap_paper.records import versions
from leap_paper.records.job import Calls, Job
from leap_paper.records.source import code_digest

_SMOKE_RECIPE = {
    "rounds": 2,
    "steps": 2,
    "pairs": 8,
    "lower_steps": 2,
    "batch": 4,
    "y_batch": 4,
    "cut_rows": 4,
}
_SMOKE_ROWS = (32, 12, 12)  # training, validation and test rows
# The budget is at least this many times the validation set, so that validation cannot use it up.
_BUDGET_PER_VALIDATION_ROW = 6


@dataclass(frozen=True)
class Run:
    """One run's parameters. None stands for the data set's or the scale's default."""

    data: Dataset
    method: Method
    seed: int = 0
    setup: Setup = field(default_factory=Setup)
    edge: str | None = None
    budget: int | None = None
    rounds: int | None = None
    estimator: str = "two_point"
    signal: str = "text"
    edge_prompt: str = "default"
    learning_rate: float | None = None
    own_estimator: HintEstimator | None = None  # the function that `estimator` names

    @classmethod
    def named(cls, dataset: str, method: str, *others: Any, **changes: Any) -> "Run":
        """Build a run from the names of its data set and its method."""
        data = DATASETS[check_choice("dataset", dataset, DATASETS)]
        return cls(data, METHODS[check_choice("method", method, METHODS)], *others, **changes)

    @property
    def most_calls(self) -> int:
        """The budget of cloud calls for tuning."""
        return self.budget or self.data.budget

    @property
    def sizes(self) -> tuple[int, int, int]:
        """The numbers of training, validation and test rows."""
        smoke = tuple(map(min, _SMOKE_ROWS, self.data.laptop))
        by_scale = {"smoke": smoke, "laptop": self.data.laptop, "paper": self.data.paper}
        training, validation, test = by_scale[self.setup.scale]
        validation = min(validation, self.most_calls // _BUDGET_PER_VALIDATION_ROW)
        return training, validation, test

    @cached_property
    def splits(self) -> Splits:
        return self.data.splitter(self.setup.scale)(self.seed, *self.sizes)

    @property
    def task(self) -> Task:
        if prompt := self._departures.get("edge_prompt"):
            return self.data.edge_prompts[prompt]
        return self.method.task(self.data)

    @property
    def recipe(self) -> Recipe:
        """The data set's training settings, adjusted for the scale, parameters and method."""
        changes: dict[str, Any] = dict(_SMOKE_RECIPE) if self.setup.scale == "smoke" else {}
        for name, value in self._departures.items():
            if name in ("rounds", "estimator", "signal"):
                changes[name] = value
        if rate := self._departures.get("learning_rate"):
            changes |= {"hint_rate": rate, "adapter_rate": rate}
        changes |= {"train_hints": self.method.train_hints, "coupling": self.method.coupling}
        return replace(self.data.recipe, **changes)

    def job(self) -> Job:
        """Return the job that makes this run's record."""
        return self._setup.job(
            self.data.experiment,
            versions.WRITTEN,
            self._settings(),
            self._compute,
            self._inputs,
            self._calls(),
            self._departures,
            selectors={"dataset": self.data.name, "methods": self.method.name},
        )

    def assemble(self) -> Sandwich:
        """Build the untuned sandwich, with only the parts that the method has."""
        method = self.method
        edge_folder = model_folder(self._edge()) if self._has_edge else None
        meter = self._setup.meter() if method.cloud else None
        writer = edge_folder if method.writer else None
        adapter = edge_folder if method.adapter else None
        return assemble(self.task, meter, self.setup.place, self.recipe, writer, adapter)

    def tune(self) -> Outcome:
        """Tune the method within the budget, without showing it the test rows."""
        sandwich = self.assemble()
        splits = replace(self.splits, test=[])
        proposer = partial(self._proposer, sandwich)
        estimator = self.own_estimator if self.method.train_hints else None
        trial = Trial(self.data, splits, sandwich, self.recipe, self.seed, proposer, estimator)
        if not sandwich.meter:
            return self.method.tune(trial)
        with sandwich.meter.within(self.most_calls):
            return self.method.tune(trial)

    def _compute(self) -> dict[str, Any]:
        print(self.job().name, flush=True)
        outcome = self.tune()
        method = self.method
        traced_rows = self.data.examples if method.train_hints else []
        return measures.results(outcome, self.splits.test, traced_rows, method.controls, self.seed)

    @property
    def _setup(self) -> Setup:
        """The setup with the data set's usual cloud. A method without a cloud ignores any other."""
        setup = self.setup
        if not self.method.cloud:
            setup = replace(setup, cloud=None, base_url=None, reply_tokens=None, extra_body=None)
            setup = replace(setup, cloud_function=None)
        return replace(setup, usual_cloud=self.data.cloud)

    @property
    def _has_edge(self) -> bool:
        return self.method.writer or self.method.adapter

    @property
    def _departures(self) -> dict[str, Any]:
        """The parameters that differ from the main tables' and that matter to this method."""
        method = self.method
        # Each parameter's default, and whether it affects this method.
        defaults = {
            "edge": (self.data.edge, self._has_edge),
            "budget": (self.data.budget, True),
            "rounds": (self.data.recipe.rounds, method.trains),
            "estimator": ("two_point", method.train_hints),
            "signal": ("text", method.train_hints),
            "edge_prompt": ("default", method.writer),
            "learning_rate": (None, method.trains),
        }
        return {
            name: getattr(self, name)
            for name, (default, matters) in defaults.items()
            if matters and getattr(self, name) not in (None, default)
        }

    def _settings(self) -> dict[str, Any]:
        """Return the settings that identify this run's record."""
        method = self.method
        data = self.data
        template_without_writer = "manual" if method.cloud else "none"
        settings = {
            "dataset": data.name,
            "method": method.name,
            "seed": self.seed,
            "cloud": self._model_name(self.setup.cloud, data.cloud) if method.cloud else None,
            "edge": self._model_name(self.edge, data.edge) if self._has_edge else None,
            "budget": self.most_calls,
            "rows": dict(zip(("training", "selection", "test"), self.sizes, strict=True)),
            "template": data.template_of(self.task) if method.writer else template_without_writer,
            "task": self.task.stored(),
            "recipe": recipe_settings(self.recipe) if self._has_edge else None,
        }
        if method.proposes:
            settings["proposer"] = PROPOSER if self._proposes_locally else settings["cloud"]
        if method.train_hints and self.own_estimator:
            settings["estimator_code"] = code_digest(self.own_estimator)
        if method.controls:
            settings["controls"] = True
        if method.controls and data.task.kind == "tool":
            settings[measures.WITHOUT_CLOUD] = True
        return settings | method.settings(data)

    def _inputs(self) -> dict[str, Any]:
        """Return what else the record depends on: the rows' hash and the models' revisions."""
        inputs: dict[str, Any] = {"rows": self.splits.fingerprint}
        if self.method.cloud:
            inputs["cloud"] = self._setup.connect().identity
        if self.method.proposes and self._proposes_locally:
            inputs["proposer"] = model_revision(PROPOSER)
        if self._has_edge:
            revision = model_revision(self._edge())
            device = self.setup.place
            precision = precision_name(frozen_precision(device))
            inputs["edge"] = {"revision": revision, "precision": precision, "device": device.type}
        return inputs

    def _calls(self) -> Calls:
        """Return the most cloud calls that tuning and testing can make."""
        method = self.method
        _, validation_rows, test_rows = self.sizes
        if not method.cloud:
            return Calls()
        tuning = self.most_calls if method.trains or method.searches else validation_rows
        testing = test_rows
        if method.controls:
            testing += test_rows  # once more, with shuffled hints
        if method.train_hints:
            testing += 2 * len(self.data.examples)  # traced before and after tuning
        return Calls(tuning, testing)

    def _model_name(self, requested: str | None, usual: str) -> str:
        """Return the name under which a model is recorded."""
        return requested or ("tiny" if self.setup.scale == "smoke" else usual)

    def _edge(self) -> str:
        return self.edge or self.setup.model(self.data.edge)

    @property
    def _proposes_locally(self) -> bool:
        is_remote = self.setup.base_url or self.setup.cloud_function
        return not is_remote and self.setup.scale != "smoke"

    def _proposer(self, sandwich: Sandwich) -> Meter:
        """Return the meter of the model that proposes instructions.

        An endpoint writes its own proposals, within the budget. A local proposer's are free.
        """
        assert sandwich.meter
        return self.setup.meter(local=PROPOSER) if self._proposes_locally else sandwich.meter
