"""From a model's name to its files, and from a device's name to the device."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch
from huggingface_hub import snapshot_download

from leap_core.errors import InputError, Unavailable
from leap_core.storage import file_checksum, first_unreadable

# Safetensors only: a pickle can run code as it loads.
_FILES = ["*.json", "model*.safetensors", "*.model", "*.txt", "*.jinja"]


@cache
def model_folder(name: str, revision: str | None = None) -> Path:
    """A folder is taken as it is. A Hub name is looked up remotely only if it is not cached."""
    if (Path(name) / "config.json").is_file():
        return Path(name)
    reason = "it has no safetensors weights"
    for offline in (True, False):
        try:
            found = snapshot_download(
                name,
                revision=revision,
                allow_patterns=_FILES,
                ignore_patterns=["*/*"],
                local_files_only=offline,
            )
        except Exception as error:  # the Hub's client lets those of its transport through
            reason = str(error).strip().partition("\n")[0]
            continue
        if _is_whole(Path(found)):
            return Path(found)
    raise Unavailable(f"Model {name!r} is no local folder and cannot be downloaded: {reason}")


def model_revision(name: str) -> str:
    """The Hub's commit, or for a local folder a hash of its files."""
    folder = model_folder(name)
    return folder.name if folder.parent.name == "snapshots" else _files_hash(folder.resolve())


@contextmanager
def loading_from(folder: Path) -> Iterator[None]:
    """Turn a failure to load a model into one line, which names any damaged file."""
    try:
        yield
    except Exception as error:  # tokenizers raises nothing narrower
        way_on = "Restore it, or fetch the model again with `hf download --force-download`."
        if path := first_unreadable(folder):
            raise InputError(f"{path} is damaged. {way_on}") from error
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"The model in {folder} cannot be loaded: {reason}. {way_on}") from error


def pinned_folder(name: str, revision: str) -> Path:
    """The very model that something was tuned on."""
    if not (Path(name) / "config.json").is_file():
        return model_folder(name, revision)
    if model_revision(name) != revision:
        raise InputError(f"The model in {name} has changed since it was tuned on.")
    return Path(name)


def resolve_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = str(name).partition(":")
    if name != "cpu" and not (kind == "cuda" and (index or "0").isdigit()):
        raise InputError(f"Unknown device {name!r}. Valid choices: auto, cpu, cuda, cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"Device {name!r} was asked for, but torch sees no such GPU.")
    return torch.device(name)


@cache
def _files_hash(folder: Path) -> str:
    paths = sorted(path for pattern in _FILES for path in folder.glob(pattern))
    return hashlib.sha256(bytes.fromhex("".join(map(file_checksum, paths)))).hexdigest()[:40]


def _is_whole(folder: Path) -> bool:
    """An interrupted download leaves a snapshot with only some of its files."""
    weights, index = {"model.safetensors"}, folder / "model.safetensors.index.json"
    if index.exists() and not (folder / "model.safetensors").exists():
        with loading_from(folder):
            weights = set(json.loads(index.read_bytes())["weight_map"].values())
    has_all = all((folder / name).exists() for name in ("config.json", *weights))
    return has_all and any(folder.glob("tokenizer*"))
