"""Parquet, a few rows at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

from leap_core.errors import InputError
from leap_core.files.header import locate
from leap_core.files.limits import PARQUET_PACKING, check_packing
from leap_core.files.rows import TableRow, blank_row, is_blank, make_row

_BATCH_ROWS = 64
_USUAL_PACKING = 25  # past it, a cell may be huge and stored once for a whole batch


def count_rows(file: IO[bytes]) -> int:
    with _opened(file) as table:
        return int(table.metadata.num_rows)


def read_parquet(file: IO[bytes], columns: Sequence[str]) -> Iterator[TableRow]:
    with _opened(file) as table:
        names = table.schema_arrow.names
        wanted = {column: names[i] for column, i in locate(names, columns, "the header").items()}
        # pandas stores its index as a column, which fills even a blank row.
        own = [name for name in names if not name.startswith("__index_level_")]
        # A second pass, which starts only if a row's wanted cells are all empty.
        whole = enumerate(((b, n) for b in _batches(table, own) for n in range(len(b))), 1)
        number = 0
        for batch in _batches(table, list(wanted.values())):
            for values in zip(*(_values(batch[name]) for name in wanted.values()), strict=True):
                number += 1
                row = make_row(f"row {number}", dict(zip(wanted, values, strict=True)))
                if not any(row.cells.values()):
                    others, n = next(place for count, place in whole if count == number)
                    if all(is_blank(column[n].as_py()) for column in others.columns):
                        row = blank_row(row.place, columns)
                yield row


@contextmanager
def _opened(file: IO[bytes]) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    try:
        yield pyarrow.parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
    except InputError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError, StopIteration) as error:
        cause = " ".join(str(error).split())[:160]
        raise InputError(f"not a readable Parquet file: {cause!r}.") from None


def _batches(table: Any, names: list[str]) -> Iterator[Any]:
    """The footer tells what a column unpacks to, before any of it is unpacked."""
    prefixes = tuple(f"{name}." for name in names)
    for index in range(table.num_row_groups):
        group, batch_rows = table.metadata.row_group(index), _BATCH_ROWS
        for chunk in map(group.column, range(group.num_columns)):
            packed, size = chunk.total_compressed_size, chunk.total_uncompressed_size
            unpacked = size + 8 * (chunk.num_values - group.num_rows)  # with the items of lists
            if (
                f"{chunk.path_in_schema}.".startswith(prefixes)
                and unpacked > _USUAL_PACKING * packed
            ):
                batch_rows = 1
                if chunk.physical_type == "BYTE_ARRAY" and size > PARQUET_PACKING[1] * packed:
                    unpacked *= chunk.num_values // max(group.num_rows, 1)  # a list may repeat it
                check_packing(
                    f"the column {chunk.path_in_schema!r}", packed, unpacked, PARQUET_PACKING
                )
        yield from table.iter_batches(batch_rows, [index], names, use_threads=False)


def _values(column: Any) -> list[Any]:
    if str(column.type) in ("float", "halffloat"):  # as Python floats these would grow digits
        return list(column.to_numpy(zero_copy_only=False))
    return list(column.to_pylist())
