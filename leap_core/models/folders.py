"""Telling a model's folder from a name on the Hub. This module stays free of heavy imports."""

from pathlib import Path


def is_model_folder(path: str | Path) -> bool:
    """Whether `path` holds a model. A static sentence encoder may have only a modules.json."""
    return any((Path(path) / name).is_file() for name in ("config.json", "modules.json"))
