"""The default models."""

from leap_core.errors import InputError

DEFAULT_CLOUD = "google/flan-t5-base"
DEFAULT_EDGE = "google/flan-t5-small"


def cloud_name(model: str | None, base_url: str | None) -> str:
    if base_url and not model:
        raise InputError("An endpoint needs its model's name too: give `cloud` (--cloud).")
    return model or DEFAULT_CLOUD
