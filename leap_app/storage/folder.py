"""The layout of a tuned sandwich's folder, whether it is whole, and who may write to it."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError, safe_open

from leap_app.endpoint.connect import precision_of
from leap_app.storage import migrate
from leap_app.storage.fingerprints import without_answers
from leap_app.tuning.plan import Plan
from leap_core.cloud.meter import Meter
from leap_core.errors import InputError, LeapError
from leap_core.models.folders import is_model_folder
from leap_core.storage import (
    digest,
    file_checksum,
    flush_to_disk,
    write_atomically,
)

FORMAT_VERSION = 4  # of the manifest and of the checkpoint
MANIFEST = "leap.json"  # written last: a folder with it is whole
CHECKPOINT = "checkpoint.safetensors"
WRITTEN_PARTS = HINT_WRITER, ADAPTER, EDGE_ONLY = "hint_writer", "adapter", "edge_only"
EDGE = "edge"  # the one part of a folder with selected hints
SELECTED_FILES = ROWS, TENSORS = "rows.json", "weights.safetensors"
CALIBRATION = "calibration.json"
ANSWERS = "answers.jsonl"  # of a pile. They are the user's to change, so they have no checksum.
SCRATCH = ".partial"
_NEXT = ".next"  # the scratch once it is whole, until all of it has been moved into place
_LOCK = ".writing"
_FREE = "the ledger still holds the replies"
_FROM_THE_ROWS = {"labels", "answer_tokens", "reply_tokens"}  # of a task
T = TypeVar("T")
_WAYS_ON = {
    MANIFEST: f"Restore it, or tune into a new folder; {_FREE}.",
    CALIBRATION: f"Delete it and run `leap calibrate` again; {_FREE}.",
    CHECKPOINT: f"Delete it and run the same `leap tune` again; {_FREE}.",
}


def damaged(path: Path, how: str) -> InputError:
    way_on = _WAYS_ON.get(path.name, f"Restore it, or run the same `leap tune` again; {_FREE}.")
    return InputError(f"{path} is damaged: {how}. {way_on}")


def sealed(content: dict[str, Any]) -> dict[str, Any]:
    """A manifest or a checkpoint's header, as JSON will hold it, with its own checksum."""
    content = json.loads(json.dumps({"format_version": FORMAT_VERSION} | content, default=asdict))
    return content | {"checksum": digest(content)}


def unsealed(path: Path, text: str | bytes, newest: int, keys: Sequence[str]) -> dict[str, Any]:
    try:
        content = json.loads(text)
        version = content["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path, "it cannot be read") from error
    if version not in range(1, newest + 1):
        raise InputError(f"{path} has format {version!r}; it needs a newer LEAP.")
    if "checksum" in content and content.pop("checksum") != digest(content):
        raise damaged(path, "it differs from its checksum")
    if missing := [key for key in keys if key not in content]:
        raise damaged(path, f"it lacks {', '.join(missing)}")
    return content


def describe(plan: Plan, meter: Meter, version: int, models: dict[str, str]) -> dict[str, Any]:
    """What every manifest and checkpoint holds. `models` are the local ones, by their role."""
    from leap_core.models.loading import model_revision

    return {
        "hints": plan.hints,
        "method_version": version,
        "chat_version": migrate.CHAT_VERSION,
        "strips_markup": True,
        "settings": plan.settings,
        "budget": plan.options.budget,
        "models": models,
        "revisions": {role: model_revision(name) for role, name in models.items()},
        "cloud_precision": precision_of(meter.cloud),
        "served_model": meter.served_model,
        "inputs": plan.inputs,
        "label": plan.label,
        "task": plan.task.stored(),
        "marks": plan.marks,
        "pile": " ".join(plan.pool_marks),
    }


def scratch(folder: Path, part: str) -> Path:
    """Where a part is made, until `write` moves it into place."""
    (path := folder / SCRATCH / part).mkdir(parents=True, exist_ok=True)
    return path


def write(folder: Path, manifest: dict[str, Any]) -> None:
    """What the folder held stays until the scratch is whole, its manifest included."""
    parts = WRITTEN_PARTS if manifest["hints"] == "written" else (EDGE,)
    homes = {
        part: folder / SCRATCH if (folder / SCRATCH / part).exists() else folder for part in parts
    }
    files = {
        name: file_checksum(path) for part in parts for name, path in _files(homes[part], part)
    }
    for _, path in _files(folder, SCRATCH):
        flush_to_disk(path)
    content = json.dumps(
        sealed(manifest | {"format_version": FORMAT_VERSION, "files": files}), indent=1
    )
    write_atomically(folder / SCRATCH / MANIFEST, content.encode())
    (folder / SCRATCH).rename(folder / _NEXT)
    _move_into_place(folder)


def parsed(kind: type[T], saved: dict[str, Any], key: str, path: Path) -> T:
    """One entry of a manifest or of a checkpoint's header, as the type that was stored."""
    try:
        return TypeAdapter(kind).validate_python(saved.get(key))
    except ValidationError as error:
        raise damaged(path, f"its {key} cannot be read") from error


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if (folder / _NEXT).exists():
        with FileLock(folder / _LOCK):
            _move_into_place(folder)
    if not path.is_file():
        if (folder / CHECKPOINT).exists():
            raise InputError(
                f"Tuning in {folder} has not finished: run the same `leap tune` again."
            )
        way_on = " If tuning there was stopped, run the same `leap tune` again." * folder.is_dir()
        raise InputError(f"{folder} is not a tuned sandwich: it has no {MANIFEST}.{way_on}")
    return _checked(path, path.read_bytes(), ("inputs", "task", "report"))


def read_checkpoint_header(folder: Path) -> dict[str, Any]:
    path = folder / CHECKPOINT
    try:
        with safe_open(path, framework="numpy") as file:
            header = (file.metadata() or {}).get("leap", "")
    except SafetensorError as error:
        raise damaged(path, "it cannot be read") from error
    return _checked(path, header, ("solver", "trainer", "meter"))


def earlier_run(folder: Path) -> dict[str, Any] | None:
    """The manifest, or else the checkpoint's header. Each holds the run's `settings`."""
    if (folder / MANIFEST).exists() or (folder / _NEXT / MANIFEST).exists():
        return read_manifest(folder)
    if (folder / CHECKPOINT).exists():
        return read_checkpoint_header(folder)
    return None


def has_resumable_checkpoint(folder: Path) -> bool:
    """Whether `folder` holds a checkpoint that was made with today's prompts and splits."""
    if not (folder / CHECKPOINT).exists():
        return False
    return not migrate.has_earlier_plan(read_checkpoint_header(folder))


def has_reusable_part(folder: Path, part: str) -> bool:
    """Whether `part` is undamaged, and was tuned with today's prompts and splits."""
    return is_whole(folder, part) and not migrate.has_earlier_plan(read_manifest(folder))


def check_files(folder: Path, manifest: dict[str, Any], part: str = "") -> None:
    """Refuse a missing or altered file of `part`, or of any part."""
    if "files" not in manifest and (path := migrate.unreadable(folder, part)):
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
    if any(saved["settings"].get(key) != plan.settings.get(key) for key in ("rows", "pile")):
        return False
    if plan.pool and not (folder / ANSWERS).exists():
        return False
    return saved["budget"] == plan.options.budget or not saved["report"].get("out_of_budget")


def label_column(manifest: dict[str, Any], given: str | None) -> str:
    if not (label := given or manifest.get("label")):
        raise InputError("The folder does not record the column of right answers: give --label.")
    return label


def find_model(folder: Path, name: str) -> str:
    """A model that was named by a relative path: seen from here, or from a parent of `folder`."""
    if not name.startswith("." + os.sep):
        return name
    for home in (Path.cwd(), *folder.resolve().parents):
        if is_model_folder(home / name):
            return str(home / name)
    raise InputError(f"{folder} needs the model in {name}. Run this where it was tuned.")


def check_folder(folder: Path, plan: Plan) -> None:
    """Refuse a folder that holds anything but an earlier run with these settings and most rows."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder as `out`.")
    earlier = [read_manifest(folder)] if (folder / MANIFEST).exists() else []
    earlier += [read_checkpoint_header(folder)] if (folder / CHECKPOINT).exists() else []
    names = {path.name for path in folder.glob("*")}
    # What is left of a run whose damaged checkpoint was deleted, or that wrote no manifest.
    leftovers: tuple[str, ...] = WRITTEN_PARTS if EDGE_ONLY in names else ()
    if all((folder / EDGE / name).is_file() for name in SELECTED_FILES):
        leftovers += (EDGE, ANSWERS)
    if not earlier and names - {_LOCK, migrate.EARLIER_LOCK, SCRATCH, _NEXT, *leftovers}:
        raise InputError(f"{folder} is not empty and is no LEAP run. Choose another folder.")
    for saved in earlier:
        now = plan.settings
        then = migrate.comparable_settings(saved, now, plan.task.stored())
        changed = [key for key in now | then if not _same(then.get(key), now.get(key))]
        is_of_rows = {*changed} - {"template"} and {*changed} <= {"rows", "pile", "template"}
        if is_of_rows and _has_grown(saved, plan):
            continue
        if changed:
            raise InputError(
                f"{folder} was made with other settings ({', '.join(changed)}). "
                "Choose another folder; the ledger still saves every call that recurs."
            )
        if plan.options.budget < saved["budget"]:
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
        _move_into_place(folder)
        yield
    except SafetensorError as error:
        raise LeapError(f"Cannot write to {folder} ({error}). Is the disk full?") from error
    finally:
        lock.release()


def _has_grown(saved: dict[str, Any], plan: Plan) -> bool:
    """Whether it is the same task on mostly the same rows, and not another file by mistake."""
    if plan.hints != "selected" or "marks" not in saved:
        return False
    then, now = (
        without_answers(" ".join(each.values()).split()) for each in (saved["marks"], plan.marks)
    )
    task = json.loads(json.dumps(plan.task.stored()))
    differing = {key for key in task | saved["task"] if task.get(key) != saved["task"].get(key)}
    pool = set(saved.get("pile", "").split())
    has_most = (
        len(then & now) >= len(then) / 2 and len(pool - now - {*plan.pool_marks}) <= len(pool) / 2
    )
    return has_most and differing <= _FROM_THE_ROWS


def _move_into_place(folder: Path) -> None:
    """With the lock held. After a crash in here, whoever opens the folder next goes on."""
    if (whole := folder / _NEXT).exists():
        for path in sorted(whole.iterdir(), key=lambda path: path.name == MANIFEST):
            shutil.rmtree(folder / path.name, ignore_errors=True)
            path.replace(folder / path.name)
        whole.rmdir()


def _same(then: object, now: object) -> bool:
    """Two paths to one model's folder are the same setting."""
    paths = [Path(each) for each in (then, now) if isinstance(each, str) and os.path.isdir(each)]
    return then == now or (len(paths) == 2 and paths[0].samefile(paths[1]))


def _files(folder: Path, part: str) -> list[tuple[str, Path]]:
    paths = [folder / part, *sorted((folder / part).rglob("*"))]
    return [(path.relative_to(folder).as_posix(), path) for path in paths if path.is_file()]


def _checked(path: Path, text: str | bytes, keys: Sequence[str]) -> dict[str, Any]:
    content = unsealed(path, text, FORMAT_VERSION, ("settings", "budget", "revisions", *keys))
    return content if content["format_version"] == FORMAT_VERSION else migrate.upgraded(content)
