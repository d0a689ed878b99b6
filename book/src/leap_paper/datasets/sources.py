"""Public data sets: each from its folder in LEAP_DATA_DIR, or else from the Hugging Face Hub."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leap_core.errors import InputError, Unavailable


def data_dir() -> Path | None:
    """Return the folder that LEAP_DATA_DIR names, or None if it is not set."""
    folder = os.environ.get("LEAP_DATA_DIR")
    if folder and not Path(folder).is_dir():
        raise InputError(f"LEAP_DATA_DIR is {folder}, which is no folder.")
    return Path(folder) if folder else None


def own_folder(name: str) -> Path | None:
    """Return the data set's folder in LEAP_DATA_DIR, if it has one."""
    root = data_dir()
    return root / name if root and (root / name).is_dir() else None


def converted(config: str, train: str = "train", test: str = "validation") -> dict[str, list[str]]:
    """Return the files of two splits in the Hub's Parquet copy."""
    return {"train": [f"{config}/{train}/0000.parquet"], "test": [f"{config}/{test}/0000.parquet"]}


@dataclass(frozen=True)
class Source:
    """Where a data set's files are, and which of their columns are read."""

    name: str  # its folder in LEAP_DATA_DIR, which holds train.jsonl and test.jsonl
    hub_id: str
    hub_files: dict[str, list[str]]  # the Parquet files that serve as "train" and as "test"
    columns: tuple[str, ...]
    # The Hub keeps a Parquet copy of every data set on this branch, whatever its own format.
    revision: str = "refs/convert/parquet"
    hub_columns: tuple[str, ...] = ()  # if the Hub names them otherwise

    def read(self, split: str) -> list[dict[str, Any]]:
        """Read the records of "train" or "test", from the local folder if there is one."""
        if folder := own_folder(self.name):
            return self._from_folder(folder, split)
        if not self.hub_id:
            raise Unavailable(
                f"The Hub has no {self.name}. Set LEAP_DATA_DIR to a folder with "
                f"{self.name}/{split}.jsonl."
            )
        return [record for file in self.hub_files[split] for record in self._from_hub(file, split)]

    def _from_folder(self, folder: Path, split: str) -> list[dict[str, Any]]:
        path = folder / f"{split}.jsonl"
        if not path.is_file():
            raise InputError(f"{folder} has no {path.name}.")
        records = []
        for number, line in enumerate(path.read_bytes().splitlines(), start=1):
            try:
                if line.strip():
                    record = json.loads(line)
                    records.append({column: record[column] for column in self.columns})
            except (ValueError, KeyError, TypeError) as error:
                raise InputError(
                    f"{path}, line {number}: not a JSON object with {', '.join(self.columns)}."
                ) from error
        return records

    def _from_hub(self, file: str, split: str) -> list[dict[str, Any]]:
        import huggingface_hub
        import pyarrow.parquet

        try:
            path = huggingface_hub.hf_hub_download(
                self.hub_id, file, repo_type="dataset", revision=self.revision
            )
        except Exception as error:  # the Hub's client lets those of its transport through
            raise Unavailable(
                f"Data set {self.hub_id} cannot be downloaded ({type(error).__name__}). "
                f"Set LEAP_DATA_DIR to a folder with {self.name}/{split}.jsonl."
            ) from error
        table = pyarrow.parquet.read_table(path)
        names = list(self.hub_columns or self.columns)
        missing = [name for name in names if name not in table.column_names]
        if missing:
            raise InputError(f"{file} of {self.hub_id} has no column {', '.join(missing)}.")
        return table.select(names).rename_columns(list(self.columns)).to_pylist()
