"""From a model's name to its files."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download

from leap_core.errors import InputError, LeapError, Unavailable
from leap_core.models.folders import is_model_folder
from leap_core.storage import file_checksum, first_unreadable

# Safetensors only: a pickle can run code as it loads.
_FILES = ["*.json", "model*.safetensors", "*.model", "*.txt", "*.jinja"]
# A sentence encoder keeps its pooling and any dense layer in folders such as 1_Pooling.
_MODULE_FILES = ["[0-9]_*/*.json", "[0-9]_*/model.safetensors"]
_FILES_OF_MODULE = {
    "Pooling": ["config.json"],
    "Dense": ["config.json", "model.safetensors"],
    "StaticEmbedding": ["tokenizer.json", "model.safetensors"],
}


@cache
def model_folder(name: str, revision: str | None = None, modules: bool = True) -> Path:
    """A folder is taken as it is. A Hub name is looked up remotely only if it is not cached.

    Without `modules`, a sentence encoder's own pooling is not needed.
    """
    if is_model_folder(name):
        return Path(name)
    reason = "it has no safetensors weights"
    for offline in (True, False):
        try:
            found = snapshot_download(
                name,
                revision=revision,
                allow_patterns=_FILES + _MODULE_FILES * modules,
                ignore_patterns=["[!0-9]*/*" if modules else "*/*"],
                local_files_only=offline,
            )
        except Exception as error:  # the Hub's client lets those of its transport through
            reason = str(error).strip().partition("\n")[0]
            continue
        if _is_whole(Path(found)) and (not modules or _has_modules(Path(found))):
            return Path(found)
    raise Unavailable(f"Model {name!r} is no local folder and cannot be downloaded: {reason}")


def model_revision(name: str, modules: bool = True) -> str:
    """The Hub's commit, or for a local folder a hash of its files."""
    folder = model_folder(name, None, modules)
    is_cached = folder.parent.name == "snapshots"
    return folder.name if is_cached else _files_hash(folder.resolve(), modules)


@contextmanager
def loading_from(folder: Path) -> Iterator[None]:
    """Turn a failure to load a model into one line, which names any damaged file."""
    try:
        yield
    except (torch.OutOfMemoryError, MemoryError):
        # No smaller batch can help, so this must not reach the code that tries one.
        way_on = "Use a smaller model, or the CPU (--device cpu)."
        raise LeapError(f"The model in {folder} does not fit in memory. {way_on}") from None
    except Exception as error:  # tokenizers raises nothing narrower
        way_on = "Restore it, or fetch the model again with `hf download --force-download`."
        if path := first_unreadable(folder):
            raise InputError(f"{path} is damaged. {way_on}") from error
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"The model in {folder} cannot be loaded: {reason}. {way_on}") from error


def require_weights(loading_info: dict[str, Any]) -> None:
    """transformers fills missing weights with random numbers. No vector of ours uses a pooler."""
    if missing := [key for key in loading_info["missing_keys"] if not key.startswith("pooler.")]:
        raise ValueError(f"its safetensors lack {min(missing)}")


def pinned_folder(name: str, revision: str, modules: bool = True) -> Path:
    """The very model that something was tuned on."""
    if not is_model_folder(name):
        return model_folder(name, revision, modules)
    if model_revision(name, modules) != revision:
        raise InputError(f"The model in {name} has changed since it was tuned on.")
    return Path(name)


@cache
def _files_hash(folder: Path, modules: bool) -> str:
    paths = sorted(path for each in _FILES + _MODULE_FILES * modules for path in folder.glob(each))
    return hashlib.sha256(bytes.fromhex("".join(map(file_checksum, paths)))).hexdigest()[:40]


def _is_whole(folder: Path) -> bool:
    """An interrupted download leaves a snapshot with only some of its files."""
    if "StaticEmbedding" in _module_kinds(folder).values():
        return _has_modules(folder)  # it has no transformer
    weights, index = {"model.safetensors"}, folder / "model.safetensors.index.json"
    if index.exists() and not (folder / "model.safetensors").exists():
        with loading_from(folder):
            weights = set(json.loads(index.read_bytes())["weight_map"].values())
    has_all = all((folder / name).exists() for name in ("config.json", *weights))
    return has_all and any(folder.glob("tokenizer*"))


def _has_modules(folder: Path) -> bool:
    """Whether each module of a sentence encoder has its files."""
    return all(
        (folder / path / name).exists()
        for path, kind in _module_kinds(folder).items()
        for name in _FILES_OF_MODULE.get(kind, [])
    )


def _module_kinds(folder: Path) -> dict[str, str]:
    """Map the subfolder of each module of a sentence encoder to the name of the module's class."""
    index = folder / "modules.json"
    if not index.exists():
        return {}
    with loading_from(folder):
        modules = json.loads(index.read_bytes())
        return {module["path"]: module["type"].rpartition(".")[2] for module in modules}
