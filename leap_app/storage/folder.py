"""Reading and writing a tuned folder, so that a crash leaves either the old one or the new.

New files are made in a scratch folder. Renaming that to the staged folder commits the change, and
its files are then moved into place, the manifest last. Whoever finds a staged folder after a crash
finishes the move. The manifest holds the checksum of every model file.
"""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open

from leap_app.storage import layout, migrate
from leap_app.storage.documents import damage_error, parse_document, with_checksum
from leap_core.errors import InputError, LeapError
from leap_core.models.folders import is_model_folder
from leap_core.storage import file_checksum, flush_to_disk, write_atomically

_KEYS_OF_EVERY_RUN = ("settings", "budget", "revisions")
_READ_AND_WRITE = 0o666  # for the owner, the group and others


def read_manifest(folder: Path) -> dict[str, Any]:
    """Read a finished folder's manifest, in today's format. It finishes an interrupted write."""
    if (folder / layout.STAGED).exists():
        with FileLock(folder / layout.LOCK):
            _move_into_place(folder)
    path = folder / layout.MANIFEST
    if path.is_file():
        return _parse_run(path, path.read_bytes(), ("inputs", "task", "report"))
    if (folder / layout.CHECKPOINT).exists():
        raise InputError(f"Tuning in {folder} has not finished: run the same `leap tune` again.")
    message = f"{folder} is not a tuned sandwich: it has no {layout.MANIFEST}."
    if folder.is_dir():
        message += " If tuning there was stopped, run the same `leap tune` again."
    raise InputError(message)


def read_checkpoint_header(folder: Path) -> dict[str, Any]:
    """Read the JSON in a checkpoint's metadata, in today's format, without loading its tensors."""
    path = folder / layout.CHECKPOINT
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise damage_error(path, "it cannot be read") from error
    return _parse_run(path, metadata.get("leap", ""), ("solver", "trainer", "meter"))


def check_files(folder: Path, manifest: dict[str, Any], part: str = "") -> None:
    """Raise an InputError if a file of `part`, or by default of any part, is missing or altered."""
    if "files" not in manifest:
        path = migrate.first_unreadable_file(folder, part)
        if path:
            raise damage_error(path, "it cannot be read" if path.exists() else "it is missing")
        return
    present = _files_under(folder, part)
    for name, checksum in manifest["files"].items():
        if part and not Path(name).is_relative_to(part):
            continue
        if name not in present:
            raise damage_error(folder / name, "it is missing")
        if file_checksum(present[name]) != checksum:
            raise damage_error(present[name], "it differs from its checksum")


def is_whole(folder: Path, part: str = "") -> bool:
    """Whether the folder has a manifest, and undamaged files for `part` or for all parts."""
    try:
        check_files(folder, read_manifest(folder), part)
    except InputError:
        return False
    return True


def label_column(manifest: dict[str, Any], given: str | None) -> str:
    """The label column that the user has `given`, or else the one that the folder was tuned on."""
    label = given or manifest.get("label")
    if not label:
        raise InputError("The folder does not record the column of right answers: give --label.")
    return label


def find_model(folder: Path, name: str) -> str:
    """Resolve the name of a model that `folder` needs.

    A relative path is looked for from the working directory, and then from each parent of
    `folder`. A Hub name or a full path is returned as it is.
    """
    if not name.startswith("." + os.sep):
        return name
    for base in (Path.cwd(), *folder.resolve().parents):
        if is_model_folder(base / name):
            return str(base / name)
    raise InputError(f"{folder} needs the model in {name}. Run this where it was tuned.")


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Create `folder` if need be, and hold its lock. A second writer is refused at once."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / layout.LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(f"Another run is writing to {folder}.") from error
    try:
        _move_into_place(folder)
        yield
    except SafetensorError as error:
        raise LeapError(f"Cannot write to {folder} ({error}). Is the disk full?") from error
    finally:
        lock.release()


def scratch_folder(folder: Path, part: str = "") -> Path:
    """Create and return the place where a part is made, until `commit_folder` moves it in."""
    path = folder / layout.SCRATCH / part
    path.mkdir(parents=True, exist_ok=True)
    return path


def commit_folder(folder: Path, manifest: dict[str, Any]) -> None:
    """Replace the folder's manifest, and move in all that was made in its scratch folder.

    A part that was not made again stays as it is. Call this inside `writing_to`.
    """
    scratch = folder / layout.SCRATCH
    parts = layout.WRITTEN_PARTS if manifest["hints"] == "written" else (layout.EDGE,)
    checksums = {}
    for part in parts:
        source = scratch if (scratch / part).exists() else folder
        for name, path in _files_under(source, part).items():
            checksums[name] = file_checksum(path)
    for path in _files_under(folder, layout.SCRATCH).values():
        finish_file(path)
    manifest = manifest | {"format_version": layout.FORMAT_VERSION, "files": checksums}
    text = json.dumps(with_checksum(manifest), indent=1)
    write_atomically(scratch / layout.MANIFEST, text.encode())
    scratch.rename(folder / layout.STAGED)
    _move_into_place(folder)


def finish_file(path: Path) -> None:
    """Give a new file in the scratch folder the usual permissions, and flush it to the disk.

    safetensors creates files that only their owner can read. The scratch folder was made under
    the user's umask, so its permissions, without those to execute, are what a file should have.
    """
    permissions = path.parent.stat().st_mode & _READ_AND_WRITE
    # A file system without permissions, such as FAT or some network shares, refuses to set them.
    with suppress(OSError):
        path.chmod(permissions)
    flush_to_disk(path)


def _move_into_place(folder: Path) -> None:
    """Move any staged files into `folder`, the manifest last. The caller holds the lock."""
    staged = folder / layout.STAGED
    if not staged.exists():
        return
    for path in sorted(staged.iterdir(), key=lambda path: path.name == layout.MANIFEST):
        shutil.rmtree(folder / path.name, ignore_errors=True)
        path.replace(folder / path.name)
    staged.rmdir()


def _files_under(folder: Path, part: str) -> dict[str, Path]:
    """Every file below `folder / part`, by its POSIX path relative to `folder`."""
    paths = sorted((folder / part).rglob("*"))
    return {path.relative_to(folder).as_posix(): path for path in paths if path.is_file()}


def _parse_run(path: Path, text: str | bytes, keys: Sequence[str]) -> dict[str, Any]:
    """Parse a manifest or a checkpoint's header that must have `keys`, and upgrade its format."""
    content = parse_document(path, text, layout.FORMAT_VERSION, (*_KEYS_OF_EVERY_RUN, *keys))
    if content["format_version"] < layout.FORMAT_VERSION:
        return migrate.upgraded(content)
    return content
