"""What it costs to make the book's records again, computed from the records."""

from collections.abc import Sequence

import pandas as pd

from leap_paper.records import replies
from leap_paper.records.record import Record
from leap_paper.records.spending import core_minutes, local_seconds, spent
from leap_paper.report.scores import grouped

# Those that `make reproduce` runs.
QUICK_EXPERIMENTS = ("benchmark", "gpt4", "gpt4_larger_edge", "learning", "notes", "rank")
_LEAST_HOURS_SHOWN = 0.4  # cheaper experiments share one line


def hours_from_nothing(records: Sequence[Record]) -> float:
    """With no stored reply. Replies that runs share count in each, so it errs on the long side."""
    return sum(map(core_minutes, records)) / 60


def hours_with_all_replies(records: Sequence[Record]) -> float:
    """If no local cloud had to be asked."""
    return sum(map(local_seconds, records)) / 3600


def hours_today(records: Sequence[Record]) -> float:
    """With the replies that are committed now."""
    stored = [record for record in records if has_replies(record)]
    others = [record for record in records if not has_replies(record)]
    return hours_with_all_replies(stored) + hours_from_nothing(others)


def has_replies(record: Record) -> bool:
    return bool(record.path and replies.replies_path(record.path).exists())


def table(records: Sequence[Record]) -> pd.DataFrame:
    """Core-hours by experiment, the costliest first."""
    by_experiment = grouped(records, lambda record: record.experiment)
    lines: dict[str, Sequence[Record]] = {}
    cheap: list[Record] = []
    for name, group in sorted(by_experiment.items(), key=lambda item: -hours_from_nothing(item[1])):
        if hours_from_nothing(group) >= _LEAST_HOURS_SHOWN:
            lines[name] = group
        else:
            cheap += group
    lines |= {"the others": cheap, "all": records}
    return pd.DataFrame(
        {
            "experiment": name,
            "records": len(group),
            "from nothing": f"{hours_from_nothing(group):.1f}",
            "today": f"{hours_today(group):.1f}",
            "with all replies": f"{hours_with_all_replies(group):.1f}",
        }
        for name, group in lines.items()
        if group
    )


def summary(records: Sequence[Record]) -> str:
    quick = [
        record
        for record in records
        if record.experiment in QUICK_EXPERIMENTS and record.settings.get("method") != "setfit"
    ]
    asking = [record for record in records if spent(record).prompt_tokens or has_replies(record)]
    return (
        f"`make reproduce` has {60 * hours_today(quick):.0f} core-minutes of runs, which it "
        "spreads over two cores, and the first run also embeds the benchmark's texts. All "
        f"{len(records)} records take about {hours_today(records):.0f} core-hours today. Of the "
        f"{len(asking)} that ask a local cloud, the replies are committed for "
        f"{sum(map(has_replies, asking))}. The others gain theirs when they are rerun."
    )
