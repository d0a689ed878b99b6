"""Progress and messages on standard error: a bar on a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tqdm import tqdm

from leap_core.cloud.meter import Meter
from leap_core.errors import printable

_COUNTS_FORMAT = "{n} of at most {total} calls, at most {remaining} left"
_SECONDS_BETWEEN_LINES = 30  # often enough to show that a run is alive, without flooding a log


@contextmanager
def progress(meter: Meter, most_calls: int, title: str) -> Iterator[None]:
    """Show the meter's count of cloud calls while the block runs.

    `most_calls` is the highest count that the meter may reach, its earlier calls included.
    """
    calls_at_start = meter.paid_calls
    start_time = time.monotonic()
    next_line_time = start_time + _SECONDS_BETWEEN_LINES
    bar = tqdm(
        desc=title,
        total=most_calls,
        initial=calls_at_start,
        bar_format="{desc}: {bar} " + _COUNTS_FORMAT,
        # Calls come in bursts between spells of training, so only their mean rate tells the time.
        smoothing=0,
        miniters=1,
        leave=False,
        disable=None,  # tqdm's value for "disabled unless on a terminal"
    )

    def show(calls: int) -> None:
        nonlocal next_line_time
        bar.update(calls - bar.n)
        if not bar.disable:
            return
        now = time.monotonic()
        if now >= next_line_time:
            elapsed = now - start_time
            counts = tqdm.format_meter(
                calls, most_calls, elapsed, bar_format=_COUNTS_FORMAT, initial=calls_at_start
            )
            say(f"  {title}: {counts}")
            next_line_time = now + _SECONDS_BETWEEN_LINES

    meter.on_calls = show
    try:
        with bar:
            yield
    finally:
        meter.on_calls = lambda calls: None


def counted(texts: Sequence[str], batch_size: int, title: str) -> Iterator[Sequence[str]]:
    """Yield the texts in batches, and show how many have been processed."""
    with tqdm(desc=title, total=len(texts), unit=" rows", leave=False, disable=None) as bar:
        for start in range(0, len(texts), batch_size):
            if bar.disable and start > 0:
                say(f"  {title}: {start:,} of {len(texts):,} rows")
            batch = texts[start : start + batch_size]
            yield batch
            bar.update(len(batch))


def say(line: str) -> None:
    """Print a line to standard error, above any bar, with terminal escape codes made harmless."""
    tqdm.write(printable(line), file=sys.stderr)
    sys.stderr.flush()
