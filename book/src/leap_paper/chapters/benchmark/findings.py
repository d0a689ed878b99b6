"""The benchmark's results in sentences, for its chapter, the first page and the README."""

from collections.abc import Sequence

from leap_paper.chapters.benchmark.draws import BANKING_TEST
from leap_paper.chapters.benchmark.results import FAR_BELOW, runs_table, set_means
from leap_paper.records.record import Record


def overall(records: Sequence[Record]) -> str:
    """LEAP against its cloud, as a mean over the sets."""
    table = runs_table(records, "main")
    if table.empty:
        return ""
    by_set = set_means(table)
    mean = by_set.mean()
    sets = f"{len(by_set)} classification sets" if len(by_set) > 1 else by_set.index[0]
    return (
        f"On {sets}, LEAP labels the pool with a mean accuracy of {mean['pool']:.1f}% in "
        f"{mean['calls']:,.0f} calls, where the cloud alone scores {mean['pool_cloud']:.1f}% in "
        f"{mean['pool_rows']:,.0f}. On new rows it scores {mean['new']:.1f}% against the cloud's "
        f"{mean['new_cloud']:.1f}%, and sends {mean['new_sent']:.0f}% of them."
    )


def worst_set(records: Sequence[Record]) -> str:
    """The set on whose pool LEAP does worst against its cloud."""
    table = runs_table(records, "main")
    if table.empty or table["set"].nunique() < 2:
        return ""
    by_set = set_means(table)
    name = (by_set["pool"] - by_set["pool_cloud"]).idxmin()
    worst = by_set.loc[name]
    return (
        f"On its worst set, `{name}`, it scores {worst['pool']:.1f}% in {worst['calls']:,.0f} "
        f"calls, and the cloud {worst['pool_cloud']:.1f}% in {worst['pool_rows']:,.0f}."
    )


def banking77(records: Sequence[Record]) -> str:
    table = runs_table(records, BANKING_TEST)
    if table.empty:
        return ""
    mean = table.mean(numeric_only=True)
    no_calls = runs_table(records, BANKING_TEST, budget=0)["pool"].mean()
    return (
        f"From {mean['examples']:,.0f} labelled examples, LEAP answers Banking77's "
        f"{mean['pool_rows']:,.0f} test questions with an accuracy of {mean['pool']:.1f}% in "
        f"{mean['calls']:,.0f} calls to GPT-4. GPT-4 alone scores {mean['pool_cloud']:.1f}% in "
        f"{mean['pool_rows']:,.0f} calls, and LEAP with no call at all scores {no_calls:.1f}%."
    )


def failures(records: Sequence[Record]) -> str:
    """How often a run ends well below its cloud on the new rows."""
    table = runs_table(records, "main")
    if table.empty:
        return ""
    shortfall = table["new_cloud"] - table["new"]
    return (
        f"On the new rows, {(shortfall > FAR_BELOW).sum()} of the {len(table)} runs end more than "
        f"{FAR_BELOW} points below their cloud."
    )


def off_shortlist(records: Sequence[Record]) -> str:
    table = runs_table(records, "main")
    if table.empty or not table["calls"].any():
        return ""
    share = table["off_shortlist"].sum() / table["calls"].sum()
    return (
        f"In {share:.0%} of tuning's calls the recorded label was not on the prompt's shortlist. "
        "The replay gives it anyway. A live model might reply *none of these*, which costs a "
        "second call, or choose another label."
    )
