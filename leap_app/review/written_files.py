"""The tables of a tuned folder that a person may edit, and whether they are still intact.

Only an intact table may be replaced. If the record of checksums is lost, every table counts as
edited, so nothing that a person typed can be overwritten.
"""

import hashlib
import json
from pathlib import Path

from leap_app.storage import layout
from leap_core.storage import file_checksum, write_atomically


class WrittenFiles:
    """The checksum of each table as it was last written, by name, the latest last."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            self._checksums = dict(json.loads((folder / layout.WRITTEN_FILES).read_bytes()))
        except (OSError, ValueError, TypeError):
            self._checksums = {}

    @property
    def paths(self) -> list[Path]:
        """The tables that were written and still exist, edited or not, the latest last."""
        in_folder = {path.name: path for path in self._folder.glob("*")}
        return [in_folder[name] for name in self._checksums if name in in_folder]

    def is_intact(self, path: Path) -> bool:
        """Whether the table exists, and nobody has changed it."""
        return path.exists() and file_checksum(path) == self._checksums.get(path.name)

    def was_written_as(self, path: Path, content: bytes) -> bool:
        """Whether the table exists and had this content, whatever has been typed into it since."""
        checksum = hashlib.sha256(content).hexdigest()
        return path.exists() and checksum == self._checksums.get(path.name)

    def write(self, path: Path, content: bytes) -> None:
        """Write a table, and record it as the latest."""
        write_atomically(path, content)
        self._checksums.pop(path.name, None)
        self._checksums[path.name] = hashlib.sha256(content).hexdigest()
        record = json.dumps(self._checksums, indent=1)
        write_atomically(self._folder / layout.WRITTEN_FILES, record.encode())
