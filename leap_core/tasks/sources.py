"""Public data sets: from the folder in LEAP_DATA_DIR, or else from the Hugging Face Hub."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leap_core.errors import InputError, Unavailable


@dataclass(frozen=True)
class Source:
    name: str  # its folder in LEAP_DATA_DIR, which holds train.jsonl and test.jsonl
    hub_id: str
    hub_files: dict[str, str]  # the Parquet file that serves as each of "train" and "test"
    columns: tuple[str, ...]

    def read(self, split: str) -> list[dict[str, Any]]:
        folder = os.environ.get("LEAP_DATA_DIR")
        return self._from_folder(Path(folder), split) if folder else self._from_hub(split)

    def _from_folder(self, folder: Path, split: str) -> list[dict[str, Any]]:
        path = folder / self.name / f"{split}.jsonl"
        if not path.is_file():
            raise InputError(f"LEAP_DATA_DIR is set, but {path} does not exist.")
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

    def _from_hub(self, split: str) -> list[dict[str, Any]]:
        import huggingface_hub
        import pyarrow.parquet

        try:
            path = huggingface_hub.hf_hub_download(
                self.hub_id, self.hub_files[split], repo_type="dataset"
            )
        except Exception as error:  # the Hub's client lets those of its transport through
            raise Unavailable(
                f"Data set {self.hub_id} cannot be downloaded ({type(error).__name__}). "
                f"Set LEAP_DATA_DIR to a folder with {self.name}/{split}.jsonl."
            ) from error
        return pyarrow.parquet.read_table(path, columns=list(self.columns)).to_pylist()
