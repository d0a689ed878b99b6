"""The calls and tokens of a job: counted while it runs, and read back from its record."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import astuple, dataclass

from leap_core.cloud.meter import Meter
from leap_paper.records.record import Record

# Prompt tokens a second on one core: the medians of the records that had no stored reply.
_READ_A_SECOND = {
    "google/flan-t5-base": 550,
    "google/flan-t5-large": 160,
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": 60,  # in Table 2, with the time of its replies
}
_OTHERS_READ_A_SECOND = 300
# A causal model of this size spends its time writing.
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
    """CPU time outside the cloud, whose own depends on which replies were stored."""
    origin = record.provenance
    cloud_share = spent(record).cloud_seconds / (origin["seconds"] or 1)
    return origin["cpu_seconds"] * max(0, 1 - cloud_share)


def core_minutes(record: Record, alone: bool = False) -> float:
    """An estimate of the time to make it again with no stored reply.

    Its own time may have had the ledger's help, so the cloud's is also estimated from its tokens.
    The runs of a chapter share many replies, all of which a run `alone` must wait for.
    """
    tokens = spent(record)
    cloud = record.settings.get("cloud") or ""
    cloud_seconds = tokens.prompt_tokens / _READ_A_SECOND.get(cloud, _OTHERS_READ_A_SECOND)
    if alone and tokens.calls:
        if cloud in _WRITTEN_A_SECOND:
            cloud_seconds = tokens.reply_tokens / _WRITTEN_A_SECOND[cloud]
        # An older record may hold the tokens of only some of its calls.
        asked = record.results.get("paid_calls", 0) + record.results.get("test_calls", 0)
        cloud_seconds *= max(1, asked / tokens.calls)
    return max(record.provenance["cpu_seconds"], local_seconds(record) + cloud_seconds) / 60
