"""The default models."""

from leap_core.errors import InputError

DEFAULT_CLOUD = "google/flan-t5-base"
# Selected hints need a cloud that can use them, and the smaller one gains nothing from most.
SELECTING_CLOUD = "google/flan-t5-large"
DEFAULT_ENCODER = "sentence-transformers/all-mpnet-base-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
DEFAULT_EDGE = "google/flan-t5-small"


def cloud_name(model: str | None, base_url: str | None, usual: str = DEFAULT_CLOUD) -> str:
    if base_url and not model:
        raise InputError("An endpoint needs its model's name too: give `cloud` (--cloud).")
    return model or usual
