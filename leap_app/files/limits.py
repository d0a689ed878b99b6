"""How much a table may hold. The limits keep a wrong or damaged file from filling the memory."""

from leap_core.errors import InputError

MAX_FILE_BYTES = 100_000_000  # for what is held in memory: labelled rows, a JSON document, xlsx
MAX_UNPACKED_BYTES = 500_000_000  # for all parts of an xlsx file, which is a zip archive
MAX_LABELLED_ROWS = 1_000_000
MAX_CELL_CHARACTERS = 100_000  # far more than any model reads; a longer cell is shortened
MAX_ROW_CHARACTERS = 5_000_000  # in a text file, all columns together
MAX_TITLE_ROWS = 50  # above the header, blank ones included


def check_size(size: int, what: str, advice: str) -> None:
    """Raise if `size` exceeds `MAX_FILE_BYTES`. `what` and `advice` go into the message."""
    if size > MAX_FILE_BYTES:
        raise InputError(f"larger than {MAX_FILE_BYTES / 1e6:g} MB, the limit for {what}. {advice}")


def check_row_count(count: int) -> None:
    """Raise if a labelled table has more than `MAX_LABELLED_ROWS` rows."""
    if count > MAX_LABELLED_ROWS:
        raise InputError(f"more than {MAX_LABELLED_ROWS:,} labelled rows. Tune on a sample.")


def check_row_length(length: int, place: str, advice: str = "") -> None:
    """Raise if the row of a text file at `place` has more than `MAX_ROW_CHARACTERS`."""
    if length > MAX_ROW_CHARACTERS:
        message = f"{place} is longer than the limit of {MAX_ROW_CHARACTERS:,} characters. {advice}"
        raise InputError(message.rstrip())


def check_compression(
    part: str, packed_bytes: int, unpacked_bytes: int, always_allowed: int, max_ratio: int
) -> None:
    """Refuse a decompression bomb: over `always_allowed` bytes, and over `max_ratio` to one."""
    if unpacked_bytes > max(always_allowed, max_ratio * packed_bytes):
        raise InputError(
            f"{part} unpacks to {unpacked_bytes / 1e6:,.0f} MB, more than the limit of {max_ratio} "
            "times its size. Look for a huge cell or row, or save the table as CSV."
        )
