"""The cloud that a user has named."""

import torch

from leap_core.cloud.interface import Cloud, CloudOptions


def connect(
    model: str, base_url: str | None, device: torch.device, options: CloudOptions | None = None
) -> Cloud:
    """A local model, unless `base_url` names an endpoint."""
    if base_url:
        from leap_core.cloud.endpoint import Endpoint

        return Endpoint(model, base_url)
    from leap_core.cloud.local import LocalCloud

    return LocalCloud(model, device)
