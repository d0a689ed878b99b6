"""The cloud that a user has named."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from leap_app.options import CloudOptions, check_endpoint
from leap_core.cloud.function import CloudFunction, as_function_cloud
from leap_core.cloud.interface import Cloud, Reply, Request
from leap_core.errors import InputError, check_choice

if TYPE_CHECKING:
    import torch

    from leap_app.tuning.plan import Plan

_PRECISION = "LEAP_CLOUD_PRECISION"


def connect(
    model: str | CloudFunction,
    base_url: str | None,
    device: "torch.device",
    options: CloudOptions | None = None,
    precision: str | None = None,
) -> Cloud:
    """A function, an endpoint at `base_url`, or else a local model at a folder's `precision`."""
    options = options or CloudOptions()
    check_endpoint(model, base_url, options)
    if callable(model):
        return as_function_cloud(model)
    if base_url:
        from leap_app.endpoint.chat import Endpoint

        return Endpoint(model, base_url, options)
    from leap_core.cloud.local import LocalCloud

    cloud = LocalCloud(model, device, precision or asked_precision())
    return _OwnLimit(cloud, options.reply_tokens) if options.reply_tokens else cloud


def connect_for_tuning(plan: "Plan", device: "torch.device", precision: str | None = None) -> Cloud:
    """The cloud of a tuning run. A run that makes no call does not fetch or load a local model."""
    options = plan.options
    if options.has_local_cloud and not plan.makes_calls:
        return _UnusedCloud()
    model = options.cloud_function or plan.cloud
    return connect(model, options.base_url, device, options, precision)


def asked_precision() -> str | None:
    asked = os.environ.get(_PRECISION) or None
    return asked and check_choice(_PRECISION, asked, ("int8", "float32"))


def precision_of(cloud: Cloud) -> str | None:
    """Of a local cloud. A head that was fitted on its replies does not suit another's."""
    return cloud.identity.get("precision", "").removeprefix("smoothed-") or None


class _UnusedCloud:
    """Stands in for a local model in a run whose budget is 0."""

    remote = False

    def __init__(self) -> None:
        self.identity = {"backend": "unused"}

    def fits(self, prompt: str) -> bool:
        return True

    def complete(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        raise InputError("No call can be made with a budget of 0.")


class _OwnLimit:
    def __init__(self, cloud: Cloud, reply_tokens: int) -> None:
        self._cloud, self._tokens, self.remote = cloud, reply_tokens, cloud.remote
        self.identity = cloud.identity | {"reply_tokens": str(reply_tokens)}

    def fits(self, prompt: str) -> bool:
        return self._cloud.fits(prompt)

    def complete(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        return self._cloud.complete([replace(each, max_tokens=self._tokens) for each in requests])
