"""Which code and which machine made a record."""

import os
import platform
import subprocess
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

_SOURCE = Path(__file__).resolve().parents[4]
_PACKAGES = ("leap_core", "leap_app", "book/src", "proofs")  # all the code that a job may run


def provenance() -> dict[str, Any]:
    """Describe the current commit, date, hardware and library versions, for a record."""
    libraries = {name: version(name) for name in ("torch", "transformers", "ctranslate2")}
    return {
        "commit": _git("rev-parse", "HEAD"),
        "modified": is_modified(),
        "date": datetime.now(UTC).date().isoformat(),
        "hardware": {
            "cpu": _cpu_name(),
            "cores": os.cpu_count(),
            "threads": torch.get_num_threads(),
            "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        },
        "versions": {"python": platform.python_version(), **libraries},
    }


def is_modified() -> bool:
    """Return whether the code differs from that of the last commit."""
    return bool(_git("status", "--porcelain", "--", *_PACKAGES))


def commits() -> set[str]:
    """Return the hashes of HEAD and its ancestors, or none if the history is incomplete."""
    if _git("rev-parse", "--is-shallow-repository") != "false":
        return set()
    return set((_git("rev-list", "HEAD") or "").split())


def _git(*arguments: str) -> str | None:
    """Return a git command's output, or None if it fails or there is no repository."""
    if not (_SOURCE / ".git").exists():
        return None
    try:
        process = subprocess.run(["git", *arguments], cwd=_SOURCE, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return process.stdout.decode().strip()


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    fields = {}
    for line in lines:
        key, _, value = line.partition(":")
        fields[key.strip()] = value.strip()
    name = fields.get("model name") or platform.processor() or platform.machine()
    # A virtual machine may give one name to generations that round differently.
    if {"cpu family", "model"} <= fields.keys():
        return f"{name} (family {fields['cpu family']}, model {fields['model']})"
    return name
