"""Where LEAP keeps its files, and how it writes them without ever leaving half of one."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock
from safetensors import SafetensorError, safe_open


def cache_dir() -> Path:
    """The home of the default ledger and of converted models."""
    if chosen := os.environ.get("LEAP_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "leap"


def build_once(folder: Path, build: Callable[[Path], None]) -> None:
    """Unless `folder` exists, have one process build it, and make it appear whole or not at all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            partial = folder.with_name(f"{folder.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            build(partial)
            partial.rename(folder)


def digest(value: object, length: int = 16) -> str:
    """A stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def first_unreadable(folder: Path, needed: Sequence[str] = ()) -> Path | None:
    """A JSON or safetensors file of `folder` that does not open, or a needed one that is absent."""
    for path in [*(folder / name for name in needed), *sorted(folder.glob("*"))]:
        try:
            if path.suffix == ".json":
                json.loads(path.read_bytes())
            elif path.suffix == ".safetensors":
                safe_open(path, framework="numpy")
        except (OSError, ValueError, SafetensorError):
            return path
    return None


def flush_to_disk(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash or a full disk, `path` holds the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        flush_to_disk(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
