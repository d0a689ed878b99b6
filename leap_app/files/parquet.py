"""Parquet, read a few rows at a time, and only in the columns that are needed."""

import json
from collections.abc import Iterator
from typing import IO, Any

from leap_app.files.class_labels import attach_class_names
from leap_app.files.header import Columns, Record, columns_present, locate_in_header
from leap_app.files.limits import check_compression, check_row_count

# One column of a row group may unpack to so many bytes, or to so many times its packed size.
# Real data compresses far less.
ALWAYS_ALLOWED_BYTES = 20_000_000
MAX_COMPRESSION_RATIO = 500

_USUAL_COMPRESSION_RATIO = 25  # past it, one huge cell may be stored once for many rows
_BATCH_ROWS = 64
_BUFFER_BYTES = 1 << 16
_BYTES_PER_LIST_ITEM = 8  # a pointer in a Python list


def read_parquet(
    file: IO[bytes], columns: Columns, optional: Columns, labelled: bool
) -> Iterator[Record]:
    """Yield each row with the values of `columns`, and of those `optional` ones that exist.

    `labelled` says that the rows will be held in memory, and that blank ones will be skipped.
    """
    from pyarrow.parquet import ParquetFile  # only here, so that reading a CSV file stays quick

    parquet = ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
    if labelled:
        check_row_count(parquet.metadata.num_rows)
    names = tuple(parquet.schema_arrow.names)
    positions = locate_in_header("the header", names, columns + columns_present(names, optional))
    records = _read_columns(parquet, [names[position] for position in positions.values()])
    # A labelled row is skipped only if its other columns are blank too. This second pass starts
    # only if that must be checked. It omits pandas' index, which fills even a blank row.
    full_records = _read_columns(parquet, [name for name in names if "__index_level_" not in name])
    for record in attach_class_names(records, _hugging_face_features(parquet)):
        if labelled and record.is_blank:
            yield next(full for full in full_records if full.place == record.place)
        else:
            yield record


def _hugging_face_features(parquet: Any) -> Any:
    """Return the column types that Hugging Face's `datasets` stores in the file, if any."""
    metadata = parquet.schema_arrow.metadata or {}
    return json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features")


def _read_columns(parquet: Any, names: list[str]) -> Iterator[Record]:
    """Yield each row's values in the columns `names`. The others come last, with no values."""
    unread_names = [name for name in parquet.schema_arrow.names if name not in names]
    number = 0
    for group in range(parquet.num_row_groups):
        batch_size = _safe_batch_size(parquet.metadata.row_group(group), names)
        for batch in parquet.iter_batches(batch_size, [group], names, use_threads=False):
            header = (*batch.schema.names, *unread_names)
            for values in zip(*map(_python_values, batch.columns), strict=True):
                number += 1
                yield Record(f"row {number}", header, values)


def _safe_batch_size(row_group: Any, names: list[str]) -> int:
    """Return how many rows to unpack at once, or refuse a decompression bomb.

    The file's footer tells what each column unpacks to, before any of it is unpacked.
    """
    prefixes = tuple(f"{name}." for name in names)  # a nested column has a path such as "a.list"
    batch_size = _BATCH_ROWS
    for index in range(row_group.num_columns):
        chunk = row_group.column(index)
        if not f"{chunk.path_in_schema}.".startswith(prefixes):
            continue
        packed = chunk.total_compressed_size
        extra_list_items = chunk.num_values - row_group.num_rows
        unpacked = chunk.total_uncompressed_size + _BYTES_PER_LIST_ITEM * extra_list_items
        if unpacked <= _USUAL_COMPRESSION_RATIO * packed:
            continue
        batch_size = 1
        is_text = chunk.physical_type == "BYTE_ARRAY"
        if is_text and chunk.total_uncompressed_size > MAX_COMPRESSION_RATIO * packed:
            # A huge text is stored once, but every item of a row's list may repeat it.
            unpacked *= chunk.num_values // max(row_group.num_rows, 1)
        part = f"column {chunk.path_in_schema!r}"
        check_compression(part, packed, unpacked, ALWAYS_ALLOWED_BYTES, MAX_COMPRESSION_RATIO)
    return batch_size


def _python_values(column: Any) -> Any:
    """Convert an Arrow array. Short floats stay NumPy's, since as Python's they grow digits."""
    if str(column.type) in ("float", "halffloat"):
        return column.to_numpy(zero_copy_only=False)
    return column.to_pylist()
