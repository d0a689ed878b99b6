"""One method on one data set with one seed: its settings, and the job that makes its record."""

import shlex
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import PurePath
from typing import Any

from leap_core.agent.adapter import Adapter
from leap_core.agent.hint_writer import HintWriter
from leap_core.agent.recipe import METHOD_VERSION, Recipe
from leap_core.agent.sandwich import Sandwich
from leap_core.cloud.connect import connect
from leap_core.cloud.interface import Cloud
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.models.language_model import frozen_precision, precision_name
from leap_core.models.loading import model_folder, model_revision, resolve_device
from leap_core.tasks.task import Splits, Task
from leap_paper.baselines.gepa_peer import GEPA_PROMPT
from leap_paper.baselines.methods import METHODS, Method
from leap_paper.baselines.opro import OPRO_PROMPT
from leap_paper.baselines.search import PROPOSER
from leap_paper.datasets.catalogue import DATASETS, Dataset
from leap_paper.harness.running import carry_out
from leap_paper.records.store import Job

_SMOKE_RECIPE = {
    "rounds": 2,
    "steps": 2,
    "pairs": 8,
    "lower_steps": 2,
    "batch": 4,
    "y_batch": 4,
    "cut_rows": 4,
}
_SMOKE_ROWS = (32, 12, 12)


@dataclass(frozen=True)
class Run:
    """None stands for the data set's or the scale's default."""

    dataset: str
    method: str
    seed: int = 0
    scale: str = "laptop"
    cloud: str | None = None
    base_url: str | None = None
    edge: str | None = None
    budget: int | None = None
    rounds: int | None = None
    estimator: str = "two_point"
    signal: str = "text"
    edge_prompt: str = "default"
    learning_rate: float | None = None
    device: str = "auto"

    @property
    def data(self) -> Dataset:
        return DATASETS[self.dataset]

    @property
    def parts(self) -> Method:
        return METHODS[self.method]

    @property
    def most_calls(self) -> int:
        return self.budget or self.data.budget

    @property
    def sizes(self) -> tuple[int, int, int]:
        """Training, selection and test rows. A small budget is not all spent on selection."""
        by_scale = {"smoke": _SMOKE_ROWS, "laptop": self.data.laptop, "paper": self.data.paper}
        training, selection, test = by_scale[self.scale]
        return training, min(selection, self.most_calls // 6), test

    @property
    def task(self) -> Task:
        if prompt := self.departures.get("edge_prompt"):
            return self.data.edge_prompts[prompt]
        if self.method == "manual+tool":
            return replace(self.data.task, adapter_template=self.data.caller, answer_tokens=32)
        return self.data.task

    @property
    def has_controls(self) -> bool:
        return self.method == "sandwich"

    @property
    def recipe(self) -> Recipe:
        changes: dict[str, Any] = dict(_SMOKE_RECIPE) if self.scale == "smoke" else {}
        changes |= {
            k: v for k, v in self.departures.items() if k in ("rounds", "estimator", "signal")
        }
        if rate := self.departures.get("learning_rate"):
            changes |= {"hint_rate": rate, "adapter_rate": rate}
        changes |= {"train_hints": self.parts.train_hints, "coupling": self.parts.coupling}
        return replace(self.data.recipe, **changes)

    @property
    def departures(self) -> dict[str, Any]:
        """The parameters that differ from the main tables' and that matter to this method."""
        parts = self.parts
        defaults = {
            "scale": ("laptop", True),
            "cloud": (None if self.base_url else self.data.cloud, parts.cloud),
            "edge": (self.data.edge, parts.writer or parts.adapter),
            "budget": (self.data.budget, True),
            "rounds": (self.data.recipe.rounds, parts.trains),
            "estimator": ("two_point", parts.train_hints),
            "signal": ("text", parts.train_hints),
            "edge_prompt": ("default", parts.writer),
            "learning_rate": (None, parts.trains),
        }
        return {
            name: getattr(self, name)
            for name, (default, matters) in defaults.items()
            if matters and getattr(self, name) not in (None, default)
        }

    @property
    def variant(self) -> str:
        labels = [
            f"{name}={value}" if isinstance(value, int | float) else PurePath(value).name
            for name, value in self.departures.items()
        ]
        return "+".join(labels) or "main"

    def job(self) -> Job:
        experiment, parts = self.data.experiment, self.parts
        settings = {
            "dataset": self.dataset,
            "method": self.method,
            "variant": self.variant,
            "seed": self.seed,
            "scale": self.scale,
            "cloud": self._named("cloud") if parts.cloud else None,
            "base_url": self.base_url if parts.cloud else None,
            "edge": self._named("edge") if parts.writer or parts.adapter else None,
            "budget": self.most_calls,
            "rows": dict(zip(("training", "selection", "test"), self.sizes, strict=True)),
            "template": self.data.template_of(self.task)
            if parts.writer
            else "manual"
            if parts.cloud
            else "none",
            "task": self.task.stored(),
            "recipe": self.recipe.stored() if parts.writer or parts.adapter else None,
        }
        settings |= self._own_settings()
        given = {"dataset": self.dataset, "methods": self.method, "seeds": self.seed}
        given |= self.departures | ({"base_url": self.base_url} if self.base_url else {})
        flags = " ".join(f"-p {name} {shlex.quote(str(value))}" for name, value in given.items())
        name = f"{self.dataset}-{self.method}-{self.variant}-seed{self.seed}".replace(":", "_")
        command = f"papermill book/{experiment}.ipynb out.ipynb {flags}"
        compute = partial(carry_out, self)
        return Job(experiment, name, METHOD_VERSION, settings, compute, command, self._inputs)

    @cached_property
    def splits(self) -> Splits:
        return self.data.splitter(self.scale)(self.seed, *self.sizes)

    def assemble(self) -> Sandwich:
        parts, task, recipe = self.parts, self.task, self.recipe
        device = resolve_device(self.device)
        writer = meter = adapter = None
        if parts.writer:
            writer = HintWriter(model_folder(self._model("edge")), task, device, recipe.rank)
        if parts.cloud:
            meter = Meter(self._connect(), Ledger())
        if parts.adapter:
            adapter = Adapter(model_folder(self._model("edge")), task, device)
        return Sandwich(task, writer, meter, adapter, logprobs=recipe.signal == "logprobs")

    def proposer(self, meter: Meter) -> Meter:
        """An endpoint writes its own proposals, within the budget. A local proposer's are free."""
        if self._proposer_name != PROPOSER:
            return meter
        return Meter(connect(PROPOSER, None, resolve_device(self.device)), meter.ledger)

    @property
    def _proposer_name(self) -> str:
        return self._named("cloud") if self.base_url or self.scale == "smoke" else PROPOSER

    def _own_settings(self) -> dict[str, Any]:
        """Those that only some methods have."""
        if self.parts.proposes:
            own = {"proposer": self._proposer_name, "first_note": self.data.first_note}
            return own | {"meta_prompt": OPRO_PROMPT if self.method == "opro" else GEPA_PROMPT}
        if self.method == "icl":
            return {"shots": self.data.shots}
        return {"controls": True} if self.has_controls else {}

    def _named(self, role: str) -> str:
        default = getattr(self.data, role)
        return getattr(self, role) or ("tiny" if self.scale == "smoke" else default)

    def _model(self, role: str) -> str:
        if self.scale == "smoke" and not getattr(self, role):
            from leap_paper.harness.smoke import tiny_model

            return tiny_model(role)
        return self._named(role)

    def _connect(self) -> Cloud:
        return connect(self._model("cloud"), self.base_url, resolve_device(self.device))

    def _inputs(self) -> dict[str, Any]:
        inputs: dict[str, Any] = {"rows": self.splits.fingerprint}
        if self.parts.cloud:
            inputs["cloud"] = self._connect().identity
        if self.parts.proposes and self._proposer_name == PROPOSER:
            inputs["proposer"] = model_revision(PROPOSER)
        if self.parts.writer or self.parts.adapter:
            revision, device = model_revision(self._model("edge")), resolve_device(self.device)
            precision = precision_name(frozen_precision(device))
            inputs["edge"] = {"revision": revision, "precision": precision, "device": device.type}
        return inputs
