"""How much a table may hold. Each limit is far above ordinary use."""

from leap_core.errors import InputError

MAX_FILE_BYTES = 100_000_000  # for what is held in memory: labelled rows, a JSON document, xlsx
MAX_UNPACKED_BYTES = 500_000_000  # an xlsx file is a zip archive
MAX_LABELLED_ROWS = 1_000_000
MAX_CELL_CHARACTERS = 100_000  # in the columns that are read
MAX_ROW_CHARACTERS = 5_000_000  # in a text file, all columns together
MAX_TITLE_ROWS = 50  # above the header, blank ones included


def check_size(size: int, what: str, advice: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"larger than {MAX_FILE_BYTES / 1e6:g} MB, the limit for {what}. {advice}")
