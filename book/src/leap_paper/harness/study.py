"""The models and the scale of a study that is not one of the tables' runs."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

import torch

from leap_core.cloud.connect import connect
from leap_core.cloud.interface import Cloud
from leap_core.cloud.ledger import Ledger
from leap_core.cloud.meter import Meter
from leap_core.errors import check_choice
from leap_core.models.embeddings import DEFAULT_EMBEDDER, Embedder
from leap_core.models.loading import model_folder, model_revision, resolve_device
from leap_core.models.names import DEFAULT_CLOUD, cloud_name
from leap_paper.harness.parameters import SCALES, seed_list
from leap_paper.records.store import Job


@dataclass(frozen=True)
class Setup:
    scale: str = "laptop"
    cloud: str | None = None
    base_url: str | None = None
    device: str = "auto"
    usual_cloud: str = DEFAULT_CLOUD

    def __post_init__(self) -> None:
        check_choice("scale", self.scale, SCALES)
        cloud_name(self.cloud, self.base_url)
        resolve_device(self.device)

    def seeds(self, given: object) -> list[int]:
        return seed_list(given, self.scale, laptop=3)

    @property
    def place(self) -> torch.device:
        return resolve_device(self.device)

    def model(self, name: str, role: str = "edge") -> str:
        """At smoke scale, a tiny model in its place."""
        if self.scale != "smoke":
            return name
        from leap_paper.harness.smoke import tiny_model

        return tiny_model(role)

    def connect(self) -> Cloud:
        name = self.cloud or self.model(self.usual_cloud, "cloud")
        return connect(name, self.base_url, self.place)

    def meter(self, budget: int | None = None) -> Meter:
        return Meter(self.connect(), Ledger(), budget)

    def embedder(self) -> Embedder:
        return Embedder(model_folder(self.model(DEFAULT_EMBEDDER)), self.place)

    def job(
        self,
        experiment: str,
        version: int,
        settings: dict[str, Any],
        compute: Callable[[], dict[str, Any]],
        rows: Callable[[], str],
        models: Mapping[str, str],
        departures: Mapping[str, object] | None = None,
    ) -> Job:
        """`settings` name the `dataset`, `method` and `seed`. `rows` gives their fingerprint."""
        changed = self._departures | dict(departures or {})
        labels = [
            f"{name}={value}" if isinstance(value, int) else PurePath(str(value)).name
            for name, value in changed.items()
            if name != "base_url"
        ]
        variant = "+".join(labels) or "main"
        settings = settings | {"variant": variant, "scale": self.scale, "base_url": self.base_url}
        settings["cloud"] = self.cloud or self.usual_cloud

        def inputs() -> dict[str, Any]:
            # The rows come first: where they are missing, no model is fetched.
            found = {"rows": rows(), "cloud": self.connect().identity, "device": self.place.type}
            return found | {role: model_revision(self.model(name)) for role, name in models.items()}

        name = f"{settings['dataset']}-{settings['method']}-{variant}-seed{settings['seed']}"
        given = {"seeds": settings["seed"], **changed}
        flags = " ".join(f"-p {key} {shlex.quote(str(value))}" for key, value in given.items())
        command = f"papermill book/{experiment}.ipynb out.ipynb {flags}"
        return Job(experiment, name.replace(":", "_"), version, settings, compute, command, inputs)

    @cached_property
    def _departures(self) -> dict[str, object]:
        given = {"scale": self.scale, "cloud": self.cloud, "base_url": self.base_url}
        usual = (None, "", "laptop", None if self.base_url else self.usual_cloud)
        return {name: value for name, value in given.items() if value not in usual}
