"""What the chapters on understanding and on tool use both say and show of their data sets."""

from collections.abc import Sequence

from leap_paper.datasets.catalogue import DATASETS
from leap_paper.records.record import Record
from leap_paper.report import across_sets, display, tables, wording
from leap_paper.report.scores import best_of, by_dataset, results_of


def finding(records: Sequence[Record], prompts: Sequence[str]) -> str:
    """How the sandwich fares against each of its halves."""
    halves = {"the best prompt for the cloud": prompts, "the edge model alone": ["edge-only"]}
    parts = [
        f"Against {half}, the sandwich has {wording.score_line(gaps)}."
        if len(gaps) > 1
        else f"Against {half}, the sandwich is {wording.tally(gaps)}."
        for half, methods in halves.items()
        if (gaps := across_sets.gaps(records, methods))
    ]
    sets = across_sets.sets(records)
    ran = wording.listed(sets) if len(sets) < 4 else wording.counted(len(sets), "data set")
    seeds = wording.seeds(by_dataset(records).values())
    found = " ".join(parts) or "There is no run of the sandwich and of a rival to compare."
    return f"**{found}** The runs are on {ran}, with {seeds}. {wording.models(records)}"


def credit(records: Sequence[Record]) -> str:
    if not across_sets.sets(records, "sandwich"):
        return "The sandwich was not run here."
    cloud, hint = (wording.listed(across_sets.credited(records, p)) for p in ("cloud", "hint"))
    return f"**The cloud's reply matters on {cloud}, and the row's own hint on {hint}.**"


def show_each(records: Sequence[Record]) -> None:
    """A section for each data set, with the command that reruns it."""
    titles = [DATASETS[name].title for name in by_dataset(records)]
    display.say(f"Go to {wording.listed(f'[{title}](#{title.lower()})' for title in titles)}.")
    for name, own in by_dataset(records).items():
        data, best = DATASETS[name], best_of(results_of(own))
        assert best
        metric = across_sets.METRIC_NAMES[best.metric]
        display.say(
            f"### {data.title}",
            f"The best method on the selection rows is `{best.method}`, whose {metric} on the test "
            f"rows is {best.score:.1f}%. This runs the set afresh, at the book's settings:",
            f"```bash\npapermill book/{data.experiment}.ipynb out.ipynb \\\n"
            f"  -p dataset {name} -p recompute resume\n```",
        )
        show_scores(own)


def show_scores(records: Sequence[Record]) -> None:
    """Of one data set."""
    title = DATASETS[records[0].settings["dataset"]].title
    legend = f"{tables.caption(records)} {tables.SCORES_LEGEND}"
    display.show(tables.scores_table(records), f"{title}, every method.", legend)
