"""Replacing answers.jsonl, the answers to the pool, without losing what the user changed in it.

The manifest records what tuning wrote: the file's checksum, and a hash of each line's answer. From
that, the next tuning finds the answers that the user corrected and carries them into its own file.
Any file that cannot simply be written again is kept as answers.old-N.jsonl.
"""

import json
import shutil
from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from leap_app.progress import say
from leap_app.storage import layout
from leap_app.storage.fingerprints import without_answers
from leap_app.storage.folder import commit_folder, read_manifest, scratch_folder
from leap_core.storage import digest, file_checksum, write_atomically

Line = dict[str, Any]
# A pool row's text fingerprint, and how many earlier rows have that text. Unlike the row's number,
# this stays the same when other rows are added or labelled.
RowKey = tuple[str, int]

_ANSWER_DIGITS = 6  # of an answer's hash, which only has to tell it from a corrected one
_CORRECTED = "corrected"  # recorded in place of that hash, so that a correction stays one


def replace_answers(
    folder: Path, old_manifest: dict[str, Any], new_manifest: dict[str, Any]
) -> dict[str, Any]:
    """Prepare the new answers in the scratch folder, if there are any, to replace the old ones.

    Call it just before `commit_folder`, since the user may have been editing while tuning ran.

    Returns:
        The entries to add to `new_manifest`.
    """
    old_path = folder / layout.ANSWERS
    new_path = folder / layout.SCRATCH / layout.ANSWERS
    if not new_path.exists():
        # If the old run had no pool either, a file of that name is the user's own.
        if old_path.exists() and old_manifest.get("pile"):
            kept = old_path.rename(unused_backup_path(folder))
            say(f"There is no pool any more, so its earlier answers have been moved to {kept}.")
        return {}

    corrections: dict[RowKey, Any] = {}
    if old_path.exists():
        record = old_manifest.get("answers")  # which folders before format 4 lack
        if record:
            corrections = _find_corrections(old_path, old_manifest)
        _back_up_if_edited(old_path, record)
    recorded_lines = _apply_corrections(new_path, new_manifest, corrections)
    return {"answers": {"checksum": file_checksum(new_path), "lines": " ".join(recorded_lines)}}


def rewrite_answers(folder: Path, content: bytes) -> None:
    """Replace answers.jsonl with the same answers in other columns, inside `writing_to`."""
    path = folder / layout.ANSWERS
    if path.read_bytes() == content:
        return
    manifest = read_manifest(folder)
    record = manifest.get("answers")
    _back_up_if_edited(path, record)
    if not record:
        write_atomically(path, content)
        return
    new_path = scratch_folder(folder) / layout.ANSWERS
    new_path.write_bytes(content)
    commit_folder(folder, manifest | {"answers": record | {"checksum": file_checksum(new_path)}})


def _back_up_if_edited(path: Path, record: dict[str, str] | None) -> None:
    """Copy the answers aside, unless the manifest's `record` shows that tuning wrote them so."""
    if not record or record["checksum"] != file_checksum(path):
        kept = unused_backup_path(path.parent)
        shutil.copy2(path, kept)
        say(f"{path} may have been edited, so it has been copied to {kept}.")


def _find_corrections(path: Path, manifest: dict[str, Any]) -> dict[RowKey, Any]:
    """Return the answers in `path` that are not those that the `manifest`'s tuning gave."""
    answers = {str(line["row"]): line["answer"] for line in readable_lines(path)}
    recorded_lines = manifest["answers"]["lines"].split()
    corrections = {}
    for key, recorded in zip(_row_keys(manifest), recorded_lines, strict=True):
        number, _, answer_hash = recorded.partition(":")
        if number in answers and digest(answers[number], _ANSWER_DIGITS) != answer_hash:
            corrections[key] = answers[number]
    return corrections


def _apply_corrections(
    path: Path, manifest: dict[str, Any], corrections: dict[RowKey, Any]
) -> list[str]:
    """Write the corrections into the new file at `path`. A label in the data overrides one.

    Returns:
        What the manifest records of each line: "row number:hash of the answer".
    """
    labelled_texts = without_answers(" ".join(manifest["marks"].values()).split())
    lines = list(readable_lines(path))
    recorded_lines = []
    applied = 0
    for key, line in zip(_row_keys(manifest), lines, strict=True):
        text, _ = key
        if key in corrections and text not in labelled_texts:
            _correct(line, corrections[key])
            answer_hash = _CORRECTED
            applied += 1
        else:
            answer_hash = digest(line["answer"], _ANSWER_DIGITS)
        recorded_lines.append(f"{line['row']}:{answer_hash}")
    if applied:
        path.write_text("".join(f"{json.dumps(line)}\n" for line in lines), encoding="utf-8")
        say(
            f"{layout.ANSWERS} keeps {applied:,} of your corrections. The edge learns them only "
            "if you add those rows to the labelled examples."
        )
    return recorded_lines


def _correct(line: Line, answer: Any) -> None:
    """Put the user's answer in place of the model's, and of the model's likeliest labels."""
    line.update({key: None for key in line if key.startswith(("label_", "probability_"))})
    line.update(answer=answer, confidence=1.0)
    if answer is not None:
        line.update(label_1=answer, probability_1=1.0)


def _row_keys(manifest: dict[str, Any]) -> Iterator[RowKey]:
    """The key of each row of the manifest's pool, in the order of the lines."""
    seen: Counter[str] = Counter()
    for text in manifest["pile"].split():
        yield text, seen[text]
        seen[text] += 1


def readable_lines(path: Path) -> Iterator[Line]:
    """The lines that are JSON objects with a row and an answer. An editor may have spoilt some."""
    for text in path.read_text(encoding="utf-8-sig", errors="replace").split("\n"):
        try:
            line = json.loads(text)
        except ValueError:
            continue
        if isinstance(line, dict) and "row" in line and "answer" in line:
            yield line


def unused_backup_path(folder: Path, pattern: str = layout.OLD_ANSWERS) -> Path:
    """Return the first path of the numbered `pattern` at which there is no file."""
    paths = (folder / pattern.format(number) for number in count(1))
    return next(path for path in paths if not path.exists())
