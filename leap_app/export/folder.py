"""The files of an export, and writing them without replacing any that belongs to the user."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from leap_app.storage import layout
from leap_core.errors import InputError
from leap_core.storage import file_checksum, flush_to_disk

MODEL = "model.onnx"
TOKENIZER = "tokenizer.json"
LABELS = "labels.json"
REPORT = "export.json"  # has the others' checksums, by which a later export knows them
_FORMAT_KEY = "leap_export_version"
_FORMAT_VERSION = 1


def check_destination(out: Path) -> None:
    """Refuse `out` if a file would be replaced that is not an earlier export's, as it left it."""
    for place in (out.resolve(), *out.resolve().parents):
        if place.is_file():
            raise InputError(f"{place} is a file. Give --out a folder.")
    if (out / layout.MANIFEST).exists():
        raise InputError(
            f"{out} is a tuned folder, which may hold your texts. Give --out a folder of its own."
        )
    checksums = _earlier_checksums(out)
    for name in (MODEL, TOKENIZER, LABELS, REPORT):
        path = out / name
        if not path.exists() and not path.is_symlink():
            continue
        is_ours = bool(checksums) and path.is_file() and not path.is_symlink()
        if not is_ours or (name != REPORT and file_checksum(path) != checksums.get(name)):
            raise InputError(
                f"{path} was not written by `leap export`, or has been changed since. "
                "Move it, or give another --out."
            )


def write_export(out: Path, files: Mapping[str, bytes], report: Mapping[str, Any]) -> None:
    """Write all files beside their places first, so that a full disk leaves `out` as it was."""
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    document = {_FORMAT_KEY: _FORMAT_VERSION, **report, "files": checksums}
    contents = {**files, REPORT: json.dumps(document, indent=1).encode()}
    check_destination(out)  # again, because the conversion took a while
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=out) as scratch:
        for name, content in contents.items():
            Path(scratch, name).write_bytes(content)
            flush_to_disk(Path(scratch, name))
        for name in contents:
            Path(scratch, name).replace(out / name)


def _earlier_checksums(out: Path) -> dict[str, str]:
    """The checksums that an earlier export recorded in `out`; empty if there was none."""
    try:
        document = json.loads((out / REPORT).read_bytes())
        return dict(document["files"]) if _FORMAT_KEY in document else {}
    except (OSError, ValueError, TypeError, KeyError):
        return {}
