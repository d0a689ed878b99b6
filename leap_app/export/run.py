"""The steps of `leap export`. All that can be refused quickly is, before torch is imported."""

import json
import os
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from leap_app.export.folder import LABELS, MODEL, TOKENIZER, check_destination, write_export
from leap_app.files import stream_rows
from leap_app.storage import layout, migrate
from leap_app.storage.documents import parse_entry
from leap_app.storage.folder import read_manifest
from leap_core.errors import InputError, LeapError
from leap_core.task import Task

_EXTRA_PACKAGES = ("onnx", "onnxruntime", "onnxscript")
_MEGABYTE = 1_000_000
_LOW_AGREEMENT = 0.9  # rounding alone changes only the few rows on which two labels nearly tie


def export(
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    rows: str | os.PathLike[str] | Iterable[str | Mapping[str, Any]] | None = None,
    quantise: bool = True,
) -> dict[str, Any]:
    """Write the edge of a tuned classification as one ONNX model, with its tokeniser and labels.

    Args:
        folder: what `tune` saved.
        out: the folder to write to. Only an earlier export's own files are replaced.
        rows: a file, or rows as `predict` takes them, on which to compare the export with the
            folder. They need no labels, and do not change the model. By default some are made up.
        quantise: store the encoder in int8, and not in float32.

    Returns:
        The report that is also written to `export.json`.
    """
    folder = Path(folder)
    out = Path(out)
    manifest = read_manifest(folder)
    _check_exportable(folder, manifest)
    _check_extra()
    check_destination(out)
    if out.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{out} is inside the tuned folder. Give --out a folder of its own.")
    if isinstance(rows, str | os.PathLike):
        rows = (row.cells for row in stream_rows(rows, manifest["inputs"]))

    from leap_app.export import agreement
    from leap_app.export.graph import convert
    from leap_app.export.tokenizer import export_tokenizer
    from leap_app.progress import say
    from leap_app.serving.server import Server
    from leap_app.serving.tuned import unlabelled_rows
    from leap_core.selected.label_edge import LabelEdge

    server = Server.opened(folder, device="cpu")
    given_rows = []
    if rows is not None:
        given_rows = agreement.sample_rows(server, unlabelled_rows(rows, manifest["inputs"]))
    edge = server.sandwich().edge
    assert isinstance(edge, LabelEdge)

    say("Converting the edge to ONNX")
    encoder = [manifest["models"]["encoder"], manifest["revisions"]["encoder"]]
    files = {
        MODEL: convert(edge, [*encoder, migrate.mean_of(manifest)], quantise),
        TOKENIZER: export_tokenizer(edge.embed).encode(),
        LABELS: json.dumps(server.task.labels, indent=1).encode(),
    }

    say("Comparing it with the folder")
    compared_rows = given_rows or agreement.make_up_rows(edge)
    comparison = agreement.compare(server, agreement.ExportedModel(files), compared_rows)
    report = {
        "inputs": manifest["inputs"],
        "precision": "int8" if quantise else "float32",
        "bytes": sum(map(len, files.values())),
        "agreement": comparison | {"made_up": not given_rows},
    }
    write_export(out, files, report)
    return report


def summary(report: Mapping[str, Any], out: str | Path) -> str:
    """Return the report of `export` as the text that the command prints."""
    agreement = report["agreement"]
    low, high = agreement["interval"]
    kind = "made-up rows" if agreement["made_up"] else "rows"
    lines = [
        f"Wrote {MODEL} ({report['precision']}), {TOKENIZER} and {LABELS} to {out}: "
        f"{report['bytes'] / _MEGABYTE:.0f} MB.",
        f"It agrees with `leap predict --edge-only` on {agreement['same_answer']:.1%} of "
        f"{agreement['rows']:,} {kind} (95% interval {low:.1%} to {high:.1%}).",
        f"Its confidence differs by {agreement['mean_confidence_gap']:.3f} on average.",
    ]
    if agreement["made_up"]:
        lines.append("Made-up rows are only a rough guide. Give --rows FILE to compare on yours.")
    elif agreement["seen_in_tuning"]:
        lines.append(
            f"Tuning saw {agreement['seen_in_tuning']:,} of these rows. New rows may agree less."
        )
    if high < _LOW_AGREEMENT and report["precision"] == "int8":
        lines.append("That is low. Try --no-quantise, which is larger and slower, but closer.")
    if len(report["inputs"]) > 1:
        columns = ", ".join(map(repr, report["inputs"]))
        lines.append(f"A row's text is its columns {columns}, joined by spaces.")
    return "\n".join(lines)


def _check_exportable(folder: Path, manifest: dict[str, Any]) -> None:
    task = parse_entry(Task, manifest, "task", folder / layout.MANIFEST)
    if not task.classifies:
        kinds = {"choice": "multiple choice", "text": "free text", "tool": "calculations"}
        raise InputError(
            f"Only a classification can be exported, and {folder} was tuned for "
            f"{kinds[task.kind]}. `leap predict --edge-only` answers it with no cloud."
        )
    if manifest["hints"] == "written":
        raise InputError(
            f"{folder} was tuned with written hints, whose edge is a language model. "
            "To export a classifier, tune with --hints selected."
        )


def _check_extra() -> None:
    missing = [name for name in _EXTRA_PACKAGES if find_spec(name) is None]
    if missing:
        raise LeapError(
            f"Exporting needs {', '.join(missing)}. In LEAP's folder, install the extra: "
            "pip install -c constraints.txt '.[export]'"
        )
