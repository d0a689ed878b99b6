"""The calls and tokens of a job: counted while it runs, and read back from its record."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import astuple, dataclass

from leap_core.cloud.meter import Meter
from leap_paper.records.record import Record

# Prompt tokens a second on one core: the medians of the records that had no stored reply.
_PROMPT_TOKENS_PER_SECOND = {
    "google/flan-t5-base": 550,
    "google/flan-t5-large": 160,
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": 60,  # in Table 2, with the time of its replies
}
_DEFAULT_PROMPT_TOKENS_PER_SECOND = 300
# A causal model of this size spends its time writing.
_REPLY_TOKENS_PER_SECOND = {"HuggingFaceTB/SmolLM2-360M-Instruct": 30}


@dataclass(frozen=True)
class Spent:
    """A job's use of the cloud.

    Distinct requests count whether or not the ledger had them. The seconds were really spent.
    """

    calls: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    cloud_seconds: float = 0

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(*(round(a + b, 3) for a, b in zip(astuple(self), astuple(other), strict=True)))


_accounts: ContextVar[list[Callable[[], Spent]]] = ContextVar("accounts")


@contextmanager
def counting() -> Iterator[Callable[[], Spent]]:
    """Yield a function that returns the total of all that is counted within the block."""
    accounts: list[Callable[[], Spent]] = []
    token = _accounts.set(accounts)
    try:
        yield lambda: sum((account() for account in accounts), Spent())
    finally:
        _accounts.reset(token)


def counted(meter: Meter) -> Meter:
    """Count this meter's calls in the record that is being made, and return the meter."""
    # Hold the counters and not the meter itself, which would keep its model in memory.
    asked = meter.asked
    usage = meter.usage
    seconds = meter.stopwatch.seconds

    def account() -> Spent:
        return Spent(
            len(asked), usage["prompt_tokens"], usage["reply_tokens"], seconds.get("cloud", 0)
        )

    _accounts.get([]).append(account)
    return meter


def count(calls: Spent) -> None:
    """Count calls that went through no counted meter in the record that is being made."""
    _accounts.get([]).append(lambda: calls)


def spent(record: Record) -> Spent:
    """Read a run's use of the cloud from its record."""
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
    """Estimate the CPU time outside the cloud, whose time depends on which replies were stored."""
    origin = record.provenance
    cloud_share = spent(record).cloud_seconds / (origin["seconds"] or 1)
    return origin["cpu_seconds"] * max(0, 1 - cloud_share)


def core_minutes(record: Record, alone: bool = False) -> float:
    """Estimate the minutes on one core to make the record again with no stored reply.

    The recorded time may have had the ledger's help, so the cloud's is also estimated from its
    tokens. The runs of a chapter share many replies, all of which a run `alone` must wait for.
    """
    usage = spent(record)
    cloud = record.settings.get("cloud") or ""
    prompt_speed = _PROMPT_TOKENS_PER_SECOND.get(cloud, _DEFAULT_PROMPT_TOKENS_PER_SECOND)
    cloud_seconds = usage.prompt_tokens / prompt_speed
    if alone and usage.calls:
        if cloud in _REPLY_TOKENS_PER_SECOND:
            cloud_seconds = usage.reply_tokens / _REPLY_TOKENS_PER_SECOND[cloud]
        # An older record may hold the tokens of only some of its calls.
        total_calls = record.results.get("paid_calls", 0) + record.results.get("test_calls", 0)
        cloud_seconds *= max(1, total_calls / usage.calls)
    return max(record.provenance["cpu_seconds"], local_seconds(record) + cloud_seconds) / 60
