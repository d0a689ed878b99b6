"""Make the `Cloud` that a user has named: a Python function, an endpoint or a local model.

The back ends are imported only when they are chosen, since each takes seconds to import.
"""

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

_PRECISION_VARIABLE = "LEAP_CLOUD_PRECISION"


def connect(
    model: str | CloudFunction,
    base_url: str | None,
    device: "torch.device",
    options: CloudOptions | None = None,
    precision: str | None = None,
) -> Cloud:
    """Return `model` as a cloud. A name is a local model's, unless `base_url` gives an endpoint.

    `device` and `precision` apply to a local model. A tuned folder passes the precision that it
    was tuned with, which overrides the environment's.
    """
    options = options or CloudOptions()
    check_endpoint(model, base_url, options)
    if callable(model):
        return as_function_cloud(model)
    if base_url:
        from leap_app.endpoint.chat import Endpoint

        return Endpoint(model, base_url, options)
    from leap_core.cloud.local import LocalCloud

    cloud = LocalCloud(model, device, precision or asked_precision())
    if options.reply_tokens:
        return _WithReplyLimit(cloud, options.reply_tokens)
    return cloud


def connect_for_tuning(plan: "Plan", device: "torch.device", precision: str | None = None) -> Cloud:
    """The cloud of a tuning run. A run that makes no call does not fetch or load a local model."""
    options = plan.options
    if options.has_local_cloud and not plan.makes_calls:
        return _UnusedCloud()
    model = options.cloud_function or plan.cloud
    return connect(model, options.base_url, device, options, precision)


def asked_precision() -> str | None:
    """The precision that the environment sets for a local cloud, or None if it sets none."""
    precision = os.environ.get(_PRECISION_VARIABLE)
    if not precision:
        return None
    return check_choice(_PRECISION_VARIABLE, precision, ("int8", "float32", "rotated-int8"))


def precision_of(cloud: Cloud) -> str | None:
    """A local cloud's precision, as `connect` takes it; None for any other cloud.

    A folder stores it, since a head that was fitted on one precision's replies suits no other's.
    """
    precision = cloud.identity.get("precision")
    return precision.removeprefix("smoothed-") if precision else None


class _UnusedCloud:
    """Stands in for a local model in a run whose budget is 0."""

    remote = False

    def __init__(self) -> None:
        self.identity = {"backend": "unused"}

    def fits(self, prompt: str) -> bool:
        return True

    def complete(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        raise InputError("No call can be made with a budget of 0.")


class _WithReplyLimit:
    """Wraps a local cloud, and replaces each request's limit with the user's `reply_tokens`."""

    def __init__(self, cloud: Cloud, reply_tokens: int) -> None:
        self._cloud = cloud
        self._reply_tokens = reply_tokens
        self.remote = cloud.remote
        self.identity = cloud.identity | {"reply_tokens": str(reply_tokens)}

    def fits(self, prompt: str) -> bool:
        return self._cloud.fits(prompt)

    def complete(self, requests: Sequence[Request]) -> Iterator[dict[int, Reply]]:
        limited = [replace(request, max_tokens=self._reply_tokens) for request in requests]
        return self._cloud.complete(limited)
