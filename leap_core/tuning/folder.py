"""The layout of a tuned sandwich's folder, whether it is whole, and who may write to it."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open

from leap_core.errors import InputError, LeapError
from leap_core.storage import digest, file_checksum, first_unreadable, write_atomically
from leap_core.tuning.plan import Plan

FORMAT_VERSION = 1  # of the manifest and of the checkpoint, with written hints
SELECTED_VERSION = 2  # of the manifest, with selected hints
CHAT_VERSION = 2  # 1 knew no option of a chat template, and no end of a turn
MANIFEST = "leap.json"  # written last: a folder with it is whole
CHECKPOINT = "checkpoint.safetensors"
WRITTEN_PARTS = HINT_WRITER, ADAPTER, EDGE_ONLY = "hint_writer", "adapter", "edge_only"
EDGE = "edge"  # the one part of a folder with selected hints
SELECTED_FILES = ROWS, TENSORS = "rows.json", "weights.safetensors"
SCRATCH = ".partial"
_LOCK = ".writing"
_EARLIER_LOCK = ".lock"  # all that a stopped run of 709b345 left, if its hints were selected
_FREE = "the ledger still holds the replies"
_WAYS_ON = {
    MANIFEST: f"Restore it, or tune into a new folder; {_FREE}.",
    CHECKPOINT: f"Delete it and run the same `leap tune` again; {_FREE}.",
}


def damaged(path: Path, how: str) -> InputError:
    way_on = _WAYS_ON.get(path.name, f"Restore it, or run the same `leap tune` again; {_FREE}.")
    return InputError(f"{path} is damaged: {how}. {way_on}")


def sealed(content: dict[str, Any]) -> dict[str, Any]:
    """A manifest or a checkpoint's header, as JSON will hold it, with its own checksum."""
    content = json.loads(json.dumps(content))
    return content | {"checksum": digest(content)}


def write_manifest(folder: Path, manifest: dict[str, Any], parts: Sequence[str]) -> None:
    """`parts` are the files and folders, already in place, whose checksums it is to hold."""
    files = {name: file_checksum(path) for part in parts for name, path in _files(folder, part)}
    content = json.dumps(sealed(manifest | {"files": files}), indent=1)
    write_atomically(folder / MANIFEST, content.encode())


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        if (folder / CHECKPOINT).exists():
            raise InputError(
                f"Tuning in {folder} has not finished: run the same `leap tune` again."
            )
        way_on = " If tuning there was stopped, run the same `leap tune` again." * folder.is_dir()
        raise InputError(f"{folder} is not a tuned sandwich: it has no {MANIFEST}.{way_on}")
    return _checked(path, path.read_bytes(), ("inputs", "task", "report"), ("blend", "revisions"))


def read_checkpoint_header(folder: Path) -> dict[str, Any]:
    path = folder / CHECKPOINT
    try:
        with safe_open(path, framework="numpy") as file:
            header = (file.metadata() or {}).get("leap", "")
    except SafetensorError as error:
        raise damaged(path, "it cannot be read") from error
    return _checked(path, header, ("solver", "trainer", "meter", "revisions"))


def earlier_run(folder: Path) -> dict[str, Any] | None:
    """The manifest, or else the checkpoint's header. Each holds the run's `settings`."""
    if (folder / MANIFEST).exists():
        return read_manifest(folder)
    if (folder / CHECKPOINT).exists():
        return read_checkpoint_header(folder)
    return {"settings": {}} if (folder / _EARLIER_LOCK).exists() else None


def chat_version(saved: dict[str, Any]) -> int:
    return saved.get("chat_version", 1)


def check_files(folder: Path, manifest: dict[str, Any], part: str = "") -> None:
    """Refuse a missing or altered file of `part`, or of any part."""
    if "files" not in manifest:  # the first release wrote no checksums
        for each in [part] if part else WRITTEN_PARTS:
            if path := first_unreadable(folder / each, _released_files(each)):
                raise damaged(path, "it cannot be read" if path.exists() else "it is missing")
    present = dict(_files(folder, part))
    for name, checksum in manifest.get("files", {}).items():
        if part and not Path(name).is_relative_to(part):
            continue
        if name not in present:
            raise damaged(folder / name, "it is missing")
        if file_checksum(present[name]) != checksum:
            raise damaged(present[name], "it differs from its checksum")


def is_whole(folder: Path, part: str = "") -> bool:
    try:
        check_files(folder, read_manifest(folder), part)
    except InputError:
        return False
    return True


def is_finished(folder: Path, plan: Plan) -> bool:
    """A damaged folder is not, so that the command that made it mends it."""
    if not is_whole(folder):
        return False
    saved = read_manifest(folder)
    return saved["budget"] == plan.budget or not saved["report"].get("out_of_budget")


def find_model(folder: Path, name: str) -> str:
    """A model that was named by a relative path: seen from here, or from a parent of `folder`."""
    if not name.startswith("." + os.sep):
        return name
    for home in (Path.cwd(), *folder.resolve().parents):
        if (home / name / "config.json").is_file():
            return str(home / name)
    raise InputError(f"{folder} needs the model in {name}. Run this where it was tuned.")


def check_folder(folder: Path, plan: Plan) -> None:
    """Refuse a folder that holds anything but an earlier part of this same run."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder as `out`.")
    earlier = [read_manifest(folder)] if (folder / MANIFEST).exists() else []
    earlier += [read_checkpoint_header(folder)] if (folder / CHECKPOINT).exists() else []
    names = {path.name for path in folder.glob("*")}
    # What is left of a run whose damaged checkpoint was deleted, or that wrote no manifest.
    leftovers: tuple[str, ...] = WRITTEN_PARTS if EDGE_ONLY in names else ()
    if all((folder / EDGE / name).is_file() for name in SELECTED_FILES):
        leftovers += (EDGE,)
    if not earlier and names - {_LOCK, _EARLIER_LOCK, SCRATCH, *leftovers}:
        raise InputError(f"{folder} is not empty and is no LEAP run. Choose another folder.")
    for saved in earlier:
        then, now = saved["settings"], plan.settings
        if changed := [key for key in now | then if not _same(then.get(key), now.get(key))]:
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


def _same(then: object, now: object) -> bool:
    """Two paths to one model's folder are the same setting."""
    paths = [Path(each) for each in (then, now) if isinstance(each, str) and os.path.isdir(each)]
    return then == now or (len(paths) == 2 and paths[0].samefile(paths[1]))


def _files(folder: Path, part: str) -> list[tuple[str, Path]]:
    paths = [folder / part, *sorted((folder / part).rglob("*"))]
    return [(path.relative_to(folder).as_posix(), path) for path in paths if path.is_file()]


def _released_files(part: str) -> list[str]:
    if part == HINT_WRITER:
        return ["adapter_model.safetensors"]
    return ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


def _checked(
    path: Path, text: str | bytes, keys: Sequence[str], if_written: Sequence[str] = ()
) -> dict[str, Any]:
    try:
        content = json.loads(text)
        form = content["format_version"], content.get("hints", "written")
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path, "it cannot be read") from error
    if form not in ((FORMAT_VERSION, "written"), (SELECTED_VERSION, "selected")):
        raise InputError(f"{path} has format {form[0]!r}; it needs a newer LEAP.")
    if "checksum" in content and content.pop("checksum") != digest(content):
        raise damaged(path, "it differs from its checksum")
    needed = ("settings", "budget", *keys, *(if_written if form[1] == "written" else ()))
    if missing := [key for key in needed if key not in content]:
        raise damaged(path, f"it lacks {', '.join(missing)}")
    return content
