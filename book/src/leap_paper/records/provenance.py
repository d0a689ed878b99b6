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
    """Whether the code differs from that of the last commit."""
    return bool(_git("status", "--porcelain", "--", *_PACKAGES))


def commits() -> set[str]:
    """The repository's history up to the last commit, or nothing if it has not all of it."""
    if _git("rev-parse", "--is-shallow-repository") != "false":
        return set()
    return set((_git("rev-list", "HEAD") or "").split())


def _git(*arguments: str) -> str | None:
    if not (_SOURCE / ".git").exists():
        return None
    try:
        done = subprocess.run(["git", *arguments], cwd=_SOURCE, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.decode().strip()


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    fields = {name.strip(): value.strip() for name, _, value in (x.partition(":") for x in lines)}
    name = fields.get("model name") or platform.processor() or platform.machine()
    # A virtual machine may give one name to generations that round differently.
    if {"cpu family", "model"} <= fields.keys():
        return f"{name} (family {fields['cpu family']}, model {fields['model']})"
    return name
