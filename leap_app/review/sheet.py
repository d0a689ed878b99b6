"""Writing the review sheet, without ever replacing one that a person has typed into."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from leap_app.files import written_text
from leap_app.files.header import name_key
from leap_app.review.filled import KEY_COLUMN, KEY_PREFIX, LABEL_COLUMN, Review, sheets_in
from leap_app.review.findings import Finding
from leap_app.review.written_files import WrittenFiles
from leap_app.serving.output import csv_cell
from leap_app.storage import layout
from leap_app.storage.fingerprints import text_fingerprint
from leap_app.storage.folder import read_manifest
from leap_core.storage import write_atomically
from leap_core.task import Row

if TYPE_CHECKING:
    from leap_app.tuning.plan import Plan

_OWN_COLUMNS = ("current_label", "suggestion", "probability", LABEL_COLUMN, "reason", KEY_COLUMN)
_WHERE_COLUMN = "where"
_MOST_CELL_CHARACTERS = 30_000  # Excel spills a cell of more than 32,767 into the next row


class _Source(NamedTuple):
    """A row of the user's tables."""

    where: str
    cells: Mapping[str, str]  # of the input columns, and of any further ones that were read
    label: str


def write_sheet(folder: Path, plan: "Plan") -> None:
    """Write the report's findings as review.csv.

    If that has been edited they go to review-2.csv, and so on. The caller holds the folder's lock.
    """
    _store_passed_in(folder, plan.review)
    findings = read_manifest(folder)["report"].get("review", [])
    written = WrittenFiles(folder)
    content = _render(plan, findings)
    latest = latest_sheet(folder)
    if latest and written.was_written_as(latest, content):
        return
    for path in sheets_in(folder):
        if written.is_intact(path):
            path.unlink()  # nobody has typed into it, and its findings are out of date
    if findings:
        written.write(_unused_path(folder), content)


def latest_sheet(folder: Path) -> Path | None:
    """Return the sheet that tuning wrote last, if it is still there."""
    sheets = [path for path in WrittenFiles(folder).paths if path.match(layout.REVIEW_SHEETS)]
    return sheets[-1] if sheets else None


def _store_passed_in(folder: Path, review: Review) -> None:
    """Keep the labels of sheets from outside the folder, so that later commands use them too."""
    if not review.passed_in:
        return
    rows = [[KEY_PREFIX + text, decision.label] for text, decision in review.passed_in.items()]
    write_atomically(folder / layout.PASSED_IN_LABELS, _as_csv([[KEY_COLUMN, LABEL_COLUMN], *rows]))


def describe(folder: Path, report: Mapping[str, Any]) -> list[str]:
    """Return the summary's sentences on the most confused labels, and on the tables to open."""
    sentences = []
    if report.get("confused"):
        pairs = [
            f"{' and '.join(map(repr, pair['labels']))} ({pair['rows']} rows)"
            for pair in report["confused"]
        ]
        sentences.append(f"The edge most often confuses {'; '.join(pairs)}.")
    if folder / layout.ANSWERS_CSV in WrittenFiles(folder).paths:
        sentences.append(f"The answers are also in {layout.ANSWERS_CSV}.")
    sheet = latest_sheet(folder)
    if sheet and report.get("review"):
        pool_rows = sum(finding["kind"] == "pool" for finding in report["review"])
        counts = {
            "doubtful labels": len(report["review"]) - pool_rows,
            "pool rows worth labelling": pool_rows,
        }
        listed = ", ".join(f"{name}: {number}" for name, number in counts.items() if number)
        sentences.append(
            f"To review: {sheet.name} ({listed}). Fill in its column {LABEL_COLUMN}, save it, and "
            "run the same command again."
        )
    return sentences


def _render(plan: "Plan", findings: Sequence[Finding]) -> bytes:
    """Lay the findings out beside the user's own cells. Without `examples` the texts stay out."""
    input_keys = set(map(name_key, plan.inputs))
    columns = [column for column in plan.options.keep if name_key(column) not in input_keys]
    if plan.options.examples:
        columns += plan.inputs
    reserved = {_WHERE_COLUMN, *_OWN_COLUMNS}
    titles = [f"input_{column}" if name_key(column) in reserved else column for column in columns]

    sources = _sources(plan, findings)
    rows: list[Sequence[object]] = [[_WHERE_COLUMN, *titles, *_OWN_COLUMNS]]
    for finding in findings:
        same_text = sources[finding["fingerprint"]]
        first = same_text[0]
        where_of_label = {source.label: source.where for source in reversed(same_text)}
        labels = sorted(where_of_label)
        rows.append(
            [
                "; ".join(where_of_label[label] for label in labels),
                *(first.cells.get(column, "")[:_MOST_CELL_CHARACTERS] for column in columns),
                "; ".join(labels),
                finding["suggestion"],
                finding["probability"],
                "",
                finding["detail"],
                KEY_PREFIX + finding["fingerprint"],
            ]
        )
    return _as_csv(rows)


def _sources(plan: "Plan", findings: Sequence[Finding]) -> dict[str, list[_Source]]:
    """Find the rows that each finding is about: its labelled examples, or else its pool rows."""
    in_pool = {finding["fingerprint"] for finding in findings if finding["kind"] == "pool"}
    sources = defaultdict(list)
    for example in plan.labelled:
        kept = {column: written_text(example.extra, column) for column in example.extra}
        source = _Source(f"labelled {example.place}", kept | example.cells, example.label)
        sources[text_fingerprint(Row(example.cells))].append(source)
    for (number, row), fingerprint in zip(plan.pool, plan.pool_fingerprints, strict=True):
        if fingerprint in in_pool:
            texts = dict(zip(plan.inputs, row.fields.values(), strict=True))
            sources[fingerprint].append(
                _Source(f"pool row {number}", plan.kept_cells(number) | texts, label="")
            )
    return sources


def _unused_path(folder: Path) -> Path:
    """Name the next sheet. No sheet in any format may have that name, as review.xlsx would."""
    taken = {path.stem for path in sheets_in(folder)}
    names = chain([layout.REVIEW], map(layout.LATER_REVIEW.format, count(2)))
    return next(folder / name for name in names if Path(name).stem not in taken)


def _as_csv(rows: Iterable[Sequence[object]]) -> bytes:
    """Encode with a byte order mark, without which Excel does not take a CSV file for UTF-8."""
    text = io.StringIO()
    csv.writer(text).writerows([csv_cell(value) for value in row] for row in rows)
    return text.getvalue().encode("utf-8-sig")
