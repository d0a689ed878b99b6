"""The JSON documents of a tuned folder, each with a format version and a checksum of itself.

They are the manifest, a checkpoint's header, the stored replies and the files of `leap calibrate`.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from leap_app.storage import layout
from leap_core.errors import InputError
from leap_core.storage import digest

T = TypeVar("T")
_USUAL_REMEDY = "Restore it, or run the same `leap tune` again"
_REMEDIES = {
    layout.MANIFEST: "Restore it, or tune into a new folder",
    layout.CALIBRATION: "Delete it and run `leap calibrate` again",
    layout.CALIBRATION_ATTEMPTS: "Restore it, or delete it and calibrate on new rows",
    layout.REPLIES: "Restore it, or delete it to have its rows asked about again",
    layout.CHECKPOINT: "Delete it and run the same `leap tune` again",
}


def damage_error(path: Path, symptom: str) -> InputError:
    """Make the one-line error that names a damaged file, and says what to do about it."""
    remedy = _REMEDIES.get(path.name, _USUAL_REMEDY)
    return InputError(
        f"{path} is damaged: {symptom}. {remedy}; the ledger still holds the replies."
    )


def with_checksum(content: dict[str, Any]) -> dict[str, Any]:
    """Return `content` in plain JSON types, with a checksum.

    It gets the manifest's format version unless it has a "format_version" of its own.
    """
    versioned = {"format_version": layout.FORMAT_VERSION} | content
    # The checksum must be of what a reader will see: dataclasses as dicts, and tuples as lists.
    plain = json.loads(json.dumps(versioned, default=asdict))
    return plain | {"checksum": digest(plain)}


def parse_document(
    path: Path, text: str | bytes, newest_version: int, required_keys: Sequence[str]
) -> dict[str, Any]:
    """Parse and verify the `text` that was read from `path`, and return it without its checksum.

    Raises:
        InputError: if it is damaged, or has a format later than `newest_version`.
    """
    try:
        content = json.loads(text)
        version = content["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise damage_error(path, "it cannot be read") from error
    if version not in range(1, newest_version + 1):
        raise InputError(f"{path} has format {version!r}; it needs a newer LEAP.")
    if "checksum" in content:  # format 1 has none
        checksum = content.pop("checksum")
        if checksum != digest(content):
            raise damage_error(path, "it differs from its checksum")
    missing = [key for key in required_keys if key not in content]
    if missing:
        raise damage_error(path, f"it lacks {', '.join(missing)}")
    return content


def parse_entry(entry_type: type[T], document: dict[str, Any], key: str, path: Path) -> T:
    """Convert `document[key]` to `entry_type`, such as a dataclass. An error names `path`."""
    try:
        return TypeAdapter(entry_type).validate_python(document.get(key))
    except ValidationError as error:
        raise damage_error(path, f"its {key} cannot be read") from error
