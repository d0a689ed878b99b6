"""What the chapters on written hints say and show of their data sets."""

from collections.abc import Callable, Sequence

from leap_paper.datasets.catalogue import DATASETS
from leap_paper.records.record import Record
from leap_paper.report import across_sets, display, tables, wording
from leap_paper.report.scores import by_dataset


def finding(records: Sequence[Record], prompts: Sequence[str]) -> str:
    """How the sandwich fares against the cloud-only and the edge-only baseline."""
    baselines = {"the best prompt for the cloud": prompts, "the edge model alone": ["edge-only"]}
    parts = [
        f"Against {baseline}, the sandwich has {wording.score_line(gaps)}."
        if len(gaps) > 1
        else f"Against {baseline}, the sandwich is {wording.tally(gaps)}."
        for baseline, methods in baselines.items()
        if (gaps := across_sets.gaps(records, methods))
    ]
    sets = across_sets.sets(records)
    ran = wording.listed(sets) if len(sets) < 4 else wording.counted(len(sets), "data set")
    seeds = wording.seeds(by_dataset(records).values())
    found = " ".join(parts) or "There is no run of the sandwich and of a baseline to compare."
    return f"**{found}** The runs are on {ran}, with {seeds}. {wording.models(records)}"


def credit(records: Sequence[Record]) -> str:
    if not across_sets.sets(records, "sandwich"):
        return "The sandwich was not run here."
    cloud, hint = (wording.listed(across_sets.credited(records, p)) for p in ("cloud", "hint"))
    return f"**The cloud's reply matters on {cloud}, and the row's own hint on {hint}.**"


def show_each(
    records: Sequence[Record], chapter: str, scores: Callable[[Sequence[Record]], None]
) -> None:
    """A section for each data set, with the command that reruns it."""
    titles = [DATASETS[name].title for name in by_dataset(records)]
    display.say(f"Go to {wording.listed(f'[{title}](#{title.lower()})' for title in titles)}.")
    for title, (name, own) in zip(titles, by_dataset(records).items(), strict=True):
        display.say(
            f"### {title}",
            f"```bash\npapermill book/{chapter}.ipynb out.ipynb \\\n"
            f"  -p dataset {name} -p seeds 0 \\\n  -p recompute resume\n```",
        )
        scores(own)


def show_scores(records: Sequence[Record]) -> None:
    """Of one data set."""
    title = DATASETS[records[0].settings["dataset"]].title
    legend = f"{tables.caption(records)} {tables.SCORES_LEGEND}"
    left_out = ["cloud alone, %", "unreadable, %", "local seconds"]  # so that it fits the page
    table = tables.scores_table(records).drop(columns=left_out)
    display.show(table, f"{title}, every method.", legend)
