"""What every experiment is run with: a scale, a cloud and a device."""

import json
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import torch

from leap_app.defaults import DEFAULT_CLOUD
from leap_app.endpoint.connect import connect
from leap_app.options import CloudOptions, check_endpoint
from leap_core.cloud.function import FunctionCloud
from leap_core.cloud.interface import Cloud
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.errors import check_choice
from leap_core.models.devices import resolve_device
from leap_core.models.embeddings import DEFAULT_EMBEDDER, Embedder
from leap_core.models.loading import model_folder, model_revision
from leap_core.storage import digest
from leap_paper.harness.parameters import SCALES, integer, json_object, seed_list
from leap_paper.records.job import Calls, Job
from leap_paper.records.spending import counted

# The understanding notebook's names for the two forms, by the names in their records.
_FORM_NAMES: dict[object, str] = {"sandwich": "selected", "sandwich-written": "written"}
# The committed records of these chat models were made in float32, so their reruns use it too.
_RECORDED_IN_FLOAT32 = (
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "HuggingFaceTB/SmolLM2-360M-Instruct",
)

_LAPTOP_SEEDS = 3


@dataclass(frozen=True)
class Setup:
    """The scale, cloud and device, from a notebook's parameters as papermill passes them."""

    scale: str = "laptop"
    cloud: str | None = None
    base_url: str | None = None
    device: str = "auto"
    concurrency: object = None
    reply_tokens: object = None
    extra_body: object = None
    usual_cloud: str = DEFAULT_CLOUD  # that of the committed records
    cloud_function: FunctionCloud | None = None  # what `cloud` names, if that is a function

    def __post_init__(self) -> None:
        check_choice("scale", self.scale, SCALES)
        check_endpoint(self.cloud_function or self.cloud, self.base_url, self.options)
        resolve_device(self.device)
        _ = self.options

    @property
    def options(self) -> CloudOptions:
        """The parsed options for calling the cloud."""

        def number(name: str) -> int | None:
            value = getattr(self, name)
            return None if value in (None, "") else integer(name, value, least=1)

        body = json_object("extra_body", self.extra_body) if self.extra_body else None
        return CloudOptions(number("concurrency"), number("reply_tokens"), body or None)

    @property
    def place(self) -> torch.device:
        """The torch device that `device` names."""
        return resolve_device(self.device)

    def seeds(self, seeds: object) -> list[int]:
        """Parse `seeds`, or return the scale's default seeds if it is None."""
        return seed_list(seeds, self.scale, laptop=_LAPTOP_SEEDS)

    def model(self, name: str, role: str = "edge") -> str:
        """Return `name` or, at smoke scale, the folder of a tiny model to use in its place."""
        if self.scale != "smoke":
            return name
        from leap_paper.harness.smoke import tiny_model

        return tiny_model(role)

    def connect(self) -> Cloud:
        """Return the cloud: a function, an endpoint or a local model."""
        if self.cloud_function:
            return self.cloud_function
        name = self.cloud or self.model(self.usual_cloud, "cloud")
        return connect(name, self.base_url, self.place, self.options, self._precision(name))

    def meter(self, budget: int | None = None, local: str | None = None) -> Meter:
        """Return a meter of the cloud, or of another `local` model.

        Its calls and tokens are counted in the record of the running job.
        """
        if local:
            cloud = connect(local, None, self.place, precision=self._precision(local))
        else:
            cloud = self.connect()
        return counted(Meter(cloud, Ledger(), budget))

    def embedder(self) -> Embedder:
        """Load the default sentence encoder."""
        return Embedder(model_folder(self.model(DEFAULT_EMBEDDER)), self.place)

    def inputs(self, rows: Callable[[], str], **models: str) -> Callable[[], dict[str, Any]]:
        """Return a function that computes a job's usual inputs.

        `rows` returns the rows' fingerprint, and `models` are named by their role.
        """

        def inputs() -> dict[str, Any]:
            # The rows come first: where they are missing, no model is fetched.
            common = {"rows": rows(), "cloud": self.connect().identity, "device": self.place.type}
            revisions = {role: model_revision(self.model(name)) for role, name in models.items()}
            return common | revisions

        return inputs

    def job(
        self,
        experiment: str,
        version: int,
        settings: dict[str, Any],
        compute: Callable[[], dict[str, Any]],
        inputs: Callable[[], dict[str, Any]],
        calls: Calls,
        departures: Mapping[str, object] | None = None,
        selectors: Mapping[str, object] | None = None,
    ) -> Job:
        """Build a job, with its name and the command that reruns it.

        `settings` name the `dataset`, `method` and `seed`. `departures` are the notebook's other
        parameters that are not at their defaults. They label the variant. `selectors` are the
        parameters that pick this job out from the notebook's others.
        """
        changed = self._departures | dict(departures or {})
        labels = [_label(name, value) for name, value in changed.items() if name != "base_url"]
        variant = "+".join(labels) or "main"
        shared = {
            "variant": variant,
            "scale": self.scale,
            "cloud": self.cloud or self.usual_cloud,
            "base_url": self.base_url,
        }
        settings = shared | self.reply_options | settings
        name = f"{settings['dataset']}-{settings['method']}-{variant}-seed{settings['seed']}"
        parameters = {**(selectors or {}), "seeds": settings["seed"], **changed}
        command = _command(experiment, parameters)
        name = name.replace(":", "_")
        return Job(experiment, name, version, settings, compute, command, inputs, calls)

    @property
    def reply_options(self) -> dict[str, object]:
        """The options that are set and that change what the cloud replies."""
        options = self.options
        values = {"reply_tokens": options.reply_tokens, "extra_body": options.reply_fields}
        return {name: value for name, value in values.items() if value}

    def _precision(self, model: str) -> str | None:
        """The precision of a local model; None leaves it to `connect`."""
        needs_float32 = model in _RECORDED_IN_FLOAT32 and self.place.type == "cpu"
        return "float32" if needs_float32 else None

    @property
    def _departures(self) -> dict[str, object]:
        """The parameters that differ from those of the committed records."""
        values = {"scale": self.scale, "cloud": self.cloud, "base_url": self.base_url}
        default_cloud = None if self.base_url else self.usual_cloud
        defaults = (None, "", "laptop", default_cloud)
        changed = {name: value for name, value in values.items() if value not in defaults}
        return {**changed, **self.reply_options}


def _label(name: str, value: object) -> str:
    """Return a parameter's part of a variant's name."""
    if isinstance(value, Mapping):
        return f"{name}={digest(value, 6)}"
    return f"{name}={value}" if isinstance(value, int | float) else PurePath(str(value)).name


def _command(experiment: str, parameters: dict[str, object]) -> str:
    """The shell command that makes a job's record."""
    if experiment == "nlu":  # it has no notebook of its own
        keywords = dict(parameters)
        dataset = keywords.pop("dataset")
        arguments = ", ".join(f"{name}={value!r}" for name, value in keywords.items())
        call = f"compare({dataset!r}, {arguments})"
        return f'python -c "from leap_paper.extending import compare; {call}"'
    if experiment == "selected":  # nor has this
        arguments = ", ".join(f"{name}={value!r}" for name, value in parameters.items())
        module = "leap_paper.chapters.selected.experiment"
        return f'python -c "from {module} import run; run({arguments})"'
    if experiment == "understanding":
        method = parameters["methods"]
        parameters = parameters | {"methods": _FORM_NAMES.get(method, method)}
    flags = " ".join(_flag(name, value) for name, value in parameters.items())
    return f"papermill book/{experiment}.ipynb out.ipynb {flags}"


def _flag(name: str, value: object) -> str:
    text = json.dumps(value) if isinstance(value, Mapping) else str(value)
    return f"-p {name} {shlex.quote(text)}"
