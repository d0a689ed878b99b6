"""Find or download a model's files, pin their revision, and explain failures to load them."""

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
_REVISION_DIGITS = 40  # of a local folder's hash: as many as a commit on the Hub has
# The files that each kind of module cannot do without.
_FILES_OF_MODULE = {
    "Pooling": ["config.json"],
    "Dense": ["config.json", "model.safetensors"],
    "StaticEmbedding": ["tokenizer.json", "model.safetensors"],
}


@cache
def model_folder(name: str, revision: str | None = None, modules: bool = True) -> Path:
    """Return the folder of a model, given as a local path or as a name on the Hugging Face Hub.

    The Hub is contacted only if the cache has no complete copy. Without `modules`, a sentence
    encoder's subfolders, such as its pooling, are neither fetched nor required.
    """
    if is_model_folder(name):
        return Path(name)
    reason = "it has no safetensors weights"
    for from_cache in (True, False):
        try:
            snapshot = snapshot_download(
                name,
                revision=revision,
                allow_patterns=_file_patterns(modules),
                # Other subfolders hold the same model in other formats, such as ONNX.
                ignore_patterns=["[!0-9]*/*" if modules else "*/*"],
                local_files_only=from_cache,
            )
        except Exception as error:  # the Hub's client also lets its HTTP library's errors through
            reason = _first_line(error)
            continue
        folder = Path(snapshot)
        if _is_complete(folder) and (not modules or _has_modules(folder)):
            return folder
    raise Unavailable(f"Model {name!r} is no local folder and cannot be downloaded: {reason}")


def model_revision(name: str, modules: bool = True) -> str:
    """Return the model's commit on the Hub, or for a local folder a hash of its files."""
    folder = model_folder(name, None, modules)
    is_hub_snapshot = folder.parent.name == "snapshots"  # which the cache names by its commit
    return folder.name if is_hub_snapshot else _files_hash(folder.resolve(), modules)


def pinned_folder(name: str, revision: str, modules: bool = True) -> Path:
    """Return the model's folder at a `revision` that `model_revision` gave earlier.

    A Hub model is fetched at that commit. A local folder that has changed since is refused.
    """
    if not is_model_folder(name):
        return model_folder(name, revision, modules)
    if model_revision(name, modules) != revision:
        raise InputError(f"The model in {name} has changed since it was tuned on.")
    return Path(name)


@contextmanager
def loading_from(folder: Path) -> Iterator[None]:
    """Turn any failure in the block into a one-line error, which names a damaged file if any."""
    try:
        yield
    except (torch.OutOfMemoryError, MemoryError):
        # No smaller batch can help, so this must not reach the `Batcher`, which would try one.
        remedy = "Use a smaller model, or the CPU (--device cpu)."
        raise LeapError(f"The model in {folder} does not fit in memory. {remedy}") from None
    except Exception as error:  # tokenizers raises nothing narrower
        remedy = "Restore it, or fetch the model again with `hf download --force-download`."
        damaged_file = first_unreadable(folder)
        if damaged_file:
            raise InputError(f"{damaged_file} is damaged. {remedy}") from error
        reason = _first_line(error).rstrip(".")
        raise InputError(f"The model in {folder} cannot be loaded: {reason}. {remedy}") from error


def require_weights(loading_info: dict[str, Any]) -> None:
    """Raise if a weight was missing, which transformers would silently fill with random numbers.

    A missing pooler is allowed, since LEAP never uses one.
    """
    missing = [key for key in loading_info["missing_keys"] if not key.startswith("pooler.")]
    if missing:
        raise ValueError(f"its safetensors lack {min(missing)}")


def _file_patterns(modules: bool) -> list[str]:
    return _FILES + _MODULE_FILES if modules else _FILES


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


@cache
def _files_hash(folder: Path, modules: bool) -> str:
    """Hash the checksums of the model's files, in the order of their paths."""
    paths = sorted(path for pattern in _file_patterns(modules) for path in folder.glob(pattern))
    checksums = "".join(file_checksum(path) for path in paths)
    return hashlib.sha256(bytes.fromhex(checksums)).hexdigest()[:_REVISION_DIGITS]


def _is_complete(folder: Path) -> bool:
    """Whether a snapshot has its configuration, weights and tokeniser.

    An interrupted download leaves one with only some of its files.
    """
    if "StaticEmbedding" in _module_kinds(folder).values():
        return _has_modules(folder)  # it has no transformer
    weight_files = {"model.safetensors"}
    shard_index = folder / "model.safetensors.index.json"
    if shard_index.exists() and not (folder / "model.safetensors").exists():
        with loading_from(folder):
            weight_files = set(json.loads(shard_index.read_bytes())["weight_map"].values())
    has_model = all((folder / name).exists() for name in ("config.json", *weight_files))
    return has_model and any(folder.glob("tokenizer*"))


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
