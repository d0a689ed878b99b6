"""What the chapter's sections share: the methods' names, and the results by data set."""

from collections.abc import Sequence

import pandas as pd

from leap_paper.chapters.understanding.experiment import SELECTED, SETS, WRITTEN
from leap_paper.datasets.catalogue import DATASETS
from leap_paper.records.record import Record
from leap_paper.records.spending import core_minutes
from leap_paper.report import display, wording
from leap_paper.report.across_sets import METRIC_NAMES, Sets, sets
from leap_paper.report.scores import Results, by_dataset

METRICS = (
    "The metric is macro-F1 on Tweets_Hate and Wiki_Toxic, token F1 on SQuAD and DROP, and "
    "otherwise accuracy."
)
NAMES = {
    "manual": "Manual",
    "cot": "Zero-shot CoT",
    "icl": "Random ICL",
    "opro": "OPRO",
    WRITTEN: "Sandwiched Tuning",
    "edge-only": "edge model alone",
    "majority": "majority answer",
    SELECTED: "default form",
    "edge": "its classifier alone",
    "plain": "its plain prompt",
    "lettered": "its lettered prompt",
}
NEW_SEED = 7  # for the commands that the page shows: no committed record has it


def results(records: Sequence[Record], on_seeds_of: str | None = None) -> Sets:
    """The results on each data set, in the paper's order.

    A seed draws the training rows, so with `on_seeds_of` every method keeps to that one's seeds.
    """
    records_by_set = by_dataset(records)
    by_title = Sets()
    for name in SETS:
        if name not in records_by_set:
            continue
        ((title, methods),) = sets(records_by_set[name]).items()
        if DATASETS[name].task.kind != "choice":
            methods.pop("lettered", None)  # there are no options to letter
        if on_seeds_of in methods:
            reference = methods[on_seeds_of]
            methods = {method: result.matched_to(reference) for method, result in methods.items()}
        by_title[title] = methods
    return by_title


def show_every_set(records: Sequence[Record]) -> None:
    """A section for each data set, with every method's score and a command that reruns it."""
    by_title = results(records)
    if not by_title:
        return
    display.say(f"Go to {wording.listed(f'[{title}](#{title.lower()})' for title in by_title)}.")
    for title, methods in by_title.items():
        first_record = next(iter(methods.values())).records[0]
        display.say(f"### {title}", _rerun_command(first_record.settings["dataset"], methods))
        row_count = len(first_record.results["test_scores"])
        legend = f"On {row_count} test rows, with 95% intervals."
        display.show(_every_method(methods), f"{title}, every method.", legend)


def _rerun_command(dataset: str, methods: Results) -> str:
    command = (
        "```bash\npapermill book/understanding.ipynb out.ipynb \\\n"
        f"  -p dataset {dataset} -p seeds {NEW_SEED} \\\n  -p methods written,icl\n```"
    )
    if not {WRITTEN, "icl"} <= methods.keys():
        return command
    minutes = sum(core_minutes(methods[name].records[0]) for name in (WRITTEN, "icl"))
    return f"{command}\n\nThis takes about {minutes:.0f} minutes on one core."


def _every_method(methods: Results) -> pd.DataFrame:
    metric = METRIC_NAMES[next(iter(methods.values())).metric]
    return pd.DataFrame(
        {
            "method": name,
            f"{metric}, %": methods[method].with_interval(),
            "seeds": len(methods[method].records),
            "tuning calls": "–" if methods[method].control else methods[method].paid_calls,
        }
        for method, name in NAMES.items()
        if method in methods
    )
