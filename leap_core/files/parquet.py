"""Parquet, a few rows at a time."""

from collections.abc import Iterator, Sequence
from typing import IO, Any

from leap_core.errors import InputError
from leap_core.files.header import locate
from leap_core.files.rows import TableRow, is_blank, make_row

_BATCH_ROWS = 128


def read_parquet(file: IO[bytes], columns: Sequence[str]) -> Iterator[TableRow]:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
        names = table.schema_arrow.names
        positions = locate(names, columns, "the header")
        # pandas stores its index as a column, which fills even a blank row.
        own = [i for i, name in enumerate(names) if not name.startswith("__index_level_")]
        rows_before = 0
        for batch in table.iter_batches(_BATCH_ROWS, use_threads=False):
            values = {column: _values(batch.column(i)) for column, i in positions.items()}
            for n in range(len(batch)):
                row = make_row(f"row {rows_before + n + 1}", {c: v[n] for c, v in values.items()})
                if any(row.cells.values()) or not all(is_blank(batch[i][n].as_py()) for i in own):
                    yield row
            rows_before += len(batch)
    except InputError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = " ".join(str(error).split())[:160]
        raise InputError(f"not a readable Parquet file: {cause!r}.") from None


def _values(column: Any) -> list[Any]:
    if str(column.type) in ("float", "halffloat"):  # as Python floats these would grow digits
        return list(column.to_numpy(zero_copy_only=False))
    return list(column.to_pylist())
