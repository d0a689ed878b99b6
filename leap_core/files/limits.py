"""How much a table may hold. Each limit is far above ordinary use."""

from leap_core.errors import InputError

MAX_FILE_BYTES = 100_000_000  # for what is held in memory: labelled rows, a JSON document, xlsx
MAX_UNPACKED_BYTES = 500_000_000  # an xlsx file is a zip archive
MAX_LABELLED_ROWS = 1_000_000
MAX_CELL_CHARACTERS = 100_000  # in the columns that are read
MAX_ROW_CHARACTERS = 5_000_000  # in a text file, all columns together
MAX_TITLE_ROWS = 50  # above the header, blank ones included
MAX_COLUMNS = 16_384  # of a sheet, as in Excel
# A part of a file may unpack to so many bytes, or to so many times its size. Real data packs worse.
XLSX_PACKING = (2_000_000, 100)
PARQUET_PACKING = (20_000_000, 500)


def check_size(size: int, what: str, advice: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"larger than {MAX_FILE_BYTES / 1e6:g} MB, the limit for {what}. {advice}")


def check_rows(count: int) -> None:
    if count > MAX_LABELLED_ROWS:
        raise InputError(f"more than {MAX_LABELLED_ROWS:,} labelled rows. Tune on a sample.")


def check_packing(part: str, packed: int, unpacked: int, limit: tuple[int, int]) -> None:
    if unpacked > max(limit[0], limit[1] * packed):
        raise InputError(
            f"{part} unpacks to {unpacked / 1e6:,.0f} MB, more than the limit of {limit[1]} times "
            "its size. Look for a huge cell or row, or save the table as CSV."
        )
