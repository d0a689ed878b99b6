"""Reading the review sheets that a person has filled in, and applying their labels to the data.

Only two columns are read: the key, which holds the fingerprint of the row's text, and the label. So
a spreadsheet may sort the rows, reformat the other cells or save in any format.
"""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from leap_app.files import LabelledRow, MissingColumn, Table, label_key, stream_table
from leap_app.review.written_files import WrittenFiles
from leap_app.storage import layout
from leap_app.storage.fingerprints import text_fingerprint
from leap_core.errors import InputError
from leap_core.task import Row

KEY_COLUMN = "key"
LABEL_COLUMN = "correct_label"
KEY_PREFIX = "k"  # or a spreadsheet would take a fingerprint such as 123456e78901 for a number
_KEY = re.compile(rf"{KEY_PREFIX}[0-9a-f]{{12}}")
_SHEET_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")  # those that Excel offers and LEAP reads


@dataclass(frozen=True)
class Decision:
    """A label that a person gave to one text."""

    label: str  # as it was typed
    place: str  # the file and the row, for messages


@dataclass(frozen=True)
class Review:
    """All that the filled-in sheets say. The keys are fingerprints of texts."""

    decisions: Mapping[str, Decision]
    # Those of sheets that were passed from outside the folder, now or earlier. The folder stores
    # them, so that a later command keeps them.
    passed_in: Mapping[str, Decision]
    warnings: Sequence[str] = ()


NO_REVIEW = Review({}, {})


def sheets_in(folder: Path) -> list[Path]:
    """Return the folder's review sheets, whether or not they are filled in."""
    paths = sorted(folder.glob(layout.REVIEW_SHEETS))
    return [path for path in paths if path.suffix.lower() in _SHEET_SUFFIXES]


def read_review(folder: Path, sheet: Table | None = None) -> Review:
    """Read the sheets in the tuned `folder`, and a further `sheet` from anywhere else."""
    stored_path = folder / layout.PASSED_IN_LABELS
    passed_in = _read_sheet(stored_path) if stored_path.exists() else {}
    written = WrittenFiles(folder)
    in_folder = [path for path in sheets_in(folder) if path != stored_path]
    # The user's own reviews.csv is no sheet, but one that tuning wrote must not be ignored.
    in_folder = [path for path in in_folder if path in written.paths or _has_a_sheet_column(path)]
    filled = {str(path): _read_sheet(path) for path in in_folder if not written.is_intact(path)}

    is_in_folder = isinstance(sheet, str | os.PathLike) and _is_among(Path(sheet), in_folder)
    if sheet is not None and not is_in_folder:
        given = _read_sheet(sheet)
        if not given:
            raise InputError(f"{_name_of(sheet)} has no label in its column {LABEL_COLUMN!r}.")
        passed_in |= given
    elif is_in_folder and not any(filled.values()):
        raise InputError(f"{sheet} has no label in its column {LABEL_COLUMN!r}.")

    decisions = dict(passed_in)
    for sheet_decisions in filled.values():
        for fingerprint, decision in sheet_decisions.items():
            _add(decisions, fingerprint, decision)
    warnings = [
        f"{name} has been saved, but its column {LABEL_COLUMN!r} is empty. No other is read."
        for name, sheet_decisions in filled.items()
        if not sheet_decisions
    ]
    return Review(decisions, passed_in, warnings)


def apply_review(
    review: Review,
    labelled: Sequence[LabelledRow],
    unlabelled: Iterable[LabelledRow],
    known_labels: Collection[str],
) -> tuple[list[LabelledRow], list[str]]:
    """Return the labelled examples as the review leaves them, and any warnings.

    A decision replaces the label of every example with its text. If there is none, the row of
    `unlabelled` with that text becomes an example.
    """
    if not review.decisions:
        return list(labelled), list(review.warnings)
    spellings = {label_key(label): label for label in known_labels}
    labels = {
        fingerprint: _known_label(decision, spellings)
        for fingerprint, decision in review.decisions.items()
    }

    examples = []
    unmatched = dict(review.decisions)
    for example in labelled:
        fingerprint = text_fingerprint(Row(example.cells))
        unmatched.pop(fingerprint, None)
        examples.append(replace(example, label=labels.get(fingerprint, example.label)))
    for row in unlabelled:
        if not unmatched:
            break
        fingerprint = text_fingerprint(Row(row.cells))
        if unmatched.pop(fingerprint, None):
            examples.append(replace(row, label=labels[fingerprint]))

    warnings = list(review.warnings)
    if unmatched:
        first = next(iter(unmatched.values()))
        warnings.append(
            f"{len(unmatched):,} of the reviewed labels are not used, such as that in "
            f"{first.place}, because their texts are not in the labelled file or the pool."
        )
    return examples, warnings


def _has_a_sheet_column(path: Path) -> bool:
    for column in (KEY_COLUMN, LABEL_COLUMN):
        with suppress(MissingColumn):
            stream_table(path, [column])  # which reads the header at once
            return True
    return False


def _read_sheet(sheet: Table) -> dict[str, Decision]:
    name = _name_of(sheet)
    decisions: dict[str, Decision] = {}
    try:
        for row in stream_table(sheet, [KEY_COLUMN, LABEL_COLUMN]):
            label = row.cells[LABEL_COLUMN]
            if not label:
                continue
            place = f"{name}, {row.place}"
            key = row.cells[KEY_COLUMN].lower()
            if not _KEY.fullmatch(key):
                raise InputError(
                    f"{place} has a label, but its column {KEY_COLUMN!r} is empty or was changed. "
                    "Restore it. New rows go in the labelled file."
                )
            _add(decisions, key.removeprefix(KEY_PREFIX), Decision(label, place))
    except MissingColumn as error:
        raise InputError(
            f"{error} A review sheet needs its columns {KEY_COLUMN!r} and {LABEL_COLUMN!r}."
        ) from None
    return decisions


def _add(decisions: dict[str, Decision], fingerprint: str, decision: Decision) -> None:
    """Add a decision, unless it contradicts an earlier one about the same text."""
    earlier = decisions.setdefault(fingerprint, decision)
    if label_key(earlier.label) != label_key(decision.label):
        raise InputError(
            f"{earlier.place} has the label {earlier.label!r}, and {decision.place} has "
            f"{decision.label!r} for the same text. Correct or empty one of them."
        )


def _known_label(decision: Decision, spellings: Mapping[str, str]) -> str:
    """Return the label as the data spells it. A typing slip must not become a new class."""
    # A label that looks like a formula stands in the sheet behind an apostrophe.
    for typed in (decision.label, decision.label.removeprefix("'")):
        if label_key(typed) in spellings:
            return spellings[label_key(typed)]
    similar = get_close_matches(label_key(decision.label), spellings, n=1)
    suggestion = f" Did you mean {spellings[similar[0]]!r}?" if similar else ""
    raise InputError(
        f"{decision.place}: {decision.label[:40]!r} is not one of the labels.{suggestion} To add a "
        "new label, first give it an example in the labelled file, or a line in --labels."
    )


def _is_among(path: Path, paths: Sequence[Path]) -> bool:
    return path.expanduser().resolve() in [other.resolve() for other in paths]


def _name_of(sheet: Table) -> str:
    return os.fspath(sheet) if isinstance(sheet, str | os.PathLike) else "the review sheet"
