"""The layout of a tuned sandwich's folder, and who may write to it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open

from leap_core.errors import InputError, LeapError
from leap_core.tuning.plan import Plan

FORMAT_VERSION = 1  # of the manifest and of the checkpoint
MANIFEST = "leap.json"  # written last: a folder with it is whole
CHECKPOINT = "checkpoint.safetensors"
HINT_WRITER, ADAPTER, EDGE_ONLY = "hint_writer", "adapter", "edge_only"
SCRATCH = ".partial"
_LOCK = ".lock"


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        if (folder / CHECKPOINT).exists():
            raise InputError(
                f"Tuning in {folder} has not finished: run the same `leap tune` again."
            )
        raise InputError(f"{folder} is not a tuned sandwich: it has no {MANIFEST}.")
    return _versioned(path, path.read_bytes(), ("inputs", "task", "blend", "revisions", "report"))


def read_checkpoint_header(folder: Path) -> dict[str, Any]:
    path = folder / CHECKPOINT
    try:
        with safe_open(path, framework="numpy") as file:
            header = (file.metadata() or {}).get("leap", "")
    except SafetensorError as error:
        raise InputError(f"{path} is damaged ({error}). Delete it and run again.") from error
    return _versioned(path, header, ("solver", "trainer", "meter", "revisions"))


def check_folder(folder: Path, plan: Plan) -> None:
    """Refuse a folder that holds anything but an earlier part of this same run."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder as `out`.")
    earlier = [read_manifest(folder)] if (folder / MANIFEST).exists() else []
    earlier += [read_checkpoint_header(folder)] if (folder / CHECKPOINT).exists() else []
    if not earlier and folder.exists() and {p.name for p in folder.iterdir()} - {_LOCK, SCRATCH}:
        raise InputError(f"{folder} is not empty and is no LEAP run. Choose another folder.")
    for saved in earlier:
        if changed := [k for k, v in plan.settings.items() if saved["settings"].get(k) != v]:
            raise InputError(
                f"{folder} was made with other settings ({', '.join(changed)}). "
                "Choose another folder; the ledger still saves every call that recurs."
            )
        if plan.budget < saved["budget"]:
            raise InputError(
                f"{folder} was made with a budget of {saved['budget']}; it goes on only with that "
                "or a larger one."
            )


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(f"Another run is writing to {folder}.") from error
    try:
        yield
    except SafetensorError as error:
        raise LeapError(f"Cannot write to {folder} ({error}). Is the disk full?") from error
    finally:
        lock.release()


def _versioned(path: Path, text: str | bytes, keys: tuple[str, ...]) -> dict[str, Any]:
    try:
        content = json.loads(text)
        version = content["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not LEAP's.") from error
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format {version!r}; it needs a newer LEAP.")
    if missing := [key for key in ("settings", "budget", *keys) if key not in content]:
        raise InputError(f"{path} is damaged: it lacks {', '.join(missing)}.")
    return content
