"""The calls and tokens of a job: counted while it runs, and read back from its record."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import astuple, dataclass

from leap_core.cloud.meter import Meter
from leap_paper.records.record import Record

# On one core. flan-t5-base spends its time reading, and a causal model of this size writing.
_READ_A_SECOND = 300
_WRITTEN_A_SECOND = {"HuggingFaceTB/SmolLM2-360M-Instruct": 30}


@dataclass(frozen=True)
class Spent:
    """Distinct requests count whether or not the ledger had them. The seconds were really spent."""

    calls: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    cloud_seconds: float = 0

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(*(round(a + b, 3) for a, b in zip(astuple(self), astuple(other), strict=True)))


_accounts: ContextVar[list[Callable[[], Spent]]] = ContextVar("accounts")


@contextmanager
def counting() -> Iterator[Callable[[], Spent]]:
    """Gives the total of all that is counted within the block."""
    accounts: list[Callable[[], Spent]] = []
    token = _accounts.set(accounts)
    try:
        yield lambda: sum((account() for account in accounts), Spent())
    finally:
        _accounts.reset(token)


def counted(meter: Meter) -> Meter:
    """The record that is being made will hold this meter's calls."""
    # Not the meter itself, which would keep its model in memory.
    asked, usage, seconds = meter.asked, meter.usage, meter.stopwatch.seconds
    _accounts.get([]).append(
        lambda: Spent(
            len(asked), usage["prompt_tokens"], usage["reply_tokens"], seconds.get("cloud", 0)
        )
    )
    return meter


def count(calls: Spent) -> None:
    """For calls that went past every counted meter."""
    _accounts.get([]).append(lambda: calls)


def spent(record: Record) -> Spent:
    if "spent" in record.provenance:
        return Spent(**record.provenance["spent"])
    # An older record has the figures among its results, or not at all.
    if "seconds_by_part" not in record.results:
        return Spent()
    usage = Counter(record.results.get("usage", {}))
    calls = sum(usage[outcome] for outcome in ("complete", "truncated", "filtered", "empty"))
    seconds = record.results["seconds_by_part"].get("cloud", 0)
    return Spent(calls, usage["prompt_tokens"], usage["reply_tokens"], seconds)


def local_seconds(record: Record) -> float:
    """CPU time outside the cloud, whose own depends on what the ledger already held."""
    origin = record.provenance
    return origin["cpu_seconds"] * max(
        0, 1 - spent(record).cloud_seconds / (origin["seconds"] or 1)
    )


def core_minutes(record: Record, alone: bool = False) -> float:
    """To make it again. Its own time had the ledger's help, so its tokens count too.

    The runs of a chapter share many replies, all of which a run `alone` must wait for.
    """
    tokens, results = spent(record), record.results
    cloud = tokens.prompt_tokens / _READ_A_SECOND
    if alone and tokens.calls:
        if rate := _WRITTEN_A_SECOND.get(record.settings.get("cloud", "")):
            cloud = tokens.reply_tokens / rate
        # An older record may hold the tokens of only some of its calls.
        asked = results.get("paid_calls", 0) + results.get("test_calls", 0)
        cloud *= max(1, asked / tokens.calls)
    from_tokens = local_seconds(record) + cloud if cloud else 0
    return max(record.provenance["seconds"], from_tokens) / 60
