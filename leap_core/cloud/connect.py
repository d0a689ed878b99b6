"""The cloud that a user has named."""

import torch

from leap_core.cloud.interface import Cloud
from leap_core.errors import InputError

DEFAULT_CLOUD = "google/flan-t5-base"


def cloud_name(model: str | None, base_url: str | None) -> str:
    if base_url and not model:
        raise InputError("An endpoint needs its model's name too: give `cloud` (--cloud).")
    return model or DEFAULT_CLOUD


def connect(model: str, base_url: str | None, device: torch.device) -> Cloud:
    """A local model, unless `base_url` names an endpoint."""
    if base_url:
        from leap_core.cloud.endpoint import Endpoint

        return Endpoint(model, base_url)
    from leap_core.cloud.local import LocalCloud

    return LocalCloud(model, device)
