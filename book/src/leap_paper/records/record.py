"""The run record: a small JSON file that says what was run, on what, and what came out."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from leap_core.errors import InputError
from leap_core.storage import digest, write_atomically

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Record:
    experiment: str
    method_version: int
    settings: dict[str, Any]  # known without data or models
    inputs: dict[str, Any]  # a fingerprint of the rows, the models' revisions, the back end
    results: dict[str, Any]
    provenance: dict[str, Any]  # commit, hardware, versions, seconds, calls and tokens
    path: Path | None = field(default=None, compare=False)

    @property
    def key(self) -> str:
        return record_key(self.experiment, self.method_version, self.settings, self.inputs)

    @property
    def name(self) -> str:
        """Such as `tools/ape210k-cot-main-seed0`. A record with no file has only its experiment."""
        return self.name_of(self.path) if self.path else self.experiment

    @staticmethod
    def name_of(path: Path) -> str:
        """The file's folder and name, without the two hashes."""
        return f"{path.parent.name}/{path.name.rsplit('-', 2)[0]}"


def record_key(experiment: str, version: int, settings: object, inputs: object) -> str:
    """Two hashes, so that a reader without data or models can find a record by the first."""
    return f"{digest([experiment, version, settings], 10)}-{digest(inputs, 6)}"


def write_record(record: Record, path: Path) -> None:
    content = {"format_version": FORMAT_VERSION, "key": record.key, **asdict(record)}
    del content["path"]
    results = content.pop("results")
    # One line for each entry: short enough to read, and small enough to commit.
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in content.items()]
    entries = ",\n  ".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in results.items())
    lines.append('"results": {\n  ' + entries + "\n }")
    write_atomically(path, ("{\n " + ",\n ".join(lines) + "\n}\n").encode())


def read_record(path: Path) -> Record:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        if (version := content.pop("format_version")) != FORMAT_VERSION:
            raise InputError(f"{path} has record format {version}; it needs a newer LEAP.")
        del content["key"]
        return Record(**content, path=path)
    except (json.JSONDecodeError, UnicodeError, AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a run record ({error!r}).") from error
