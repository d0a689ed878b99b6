"""The chapter's records by data set, and its tables."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from leap_paper.baselines.methods import PROMPTS
from leap_paper.chapters.understanding.experiment import EXPERIMENT, LOCAL, SETS, WRITTEN
from leap_paper.datasets.catalogue import DATASETS
from leap_paper.records.record import Record
from leap_paper.report import display
from leap_paper.report.across_sets import (
    METRIC_NAMES,
    Gaps,
    Sets,
    marked,
    score_table,
    sets,
    table_of,
)
from leap_paper.report.default_form import Comparison
from leap_paper.report.scores import among, by_dataset
from leap_paper.report.wording import counted, listed, score_line

HEADLINE_LEGEND = (
    "Test scores in percent: macro-F1 on Tweets_Hate and Wiki_Toxic, token F1 on SQuAD and DROP, "
    "and otherwise accuracy. The sandwich's score is that of whatever tuning chose to serve. The "
    "gain is over whichever prompt or local model comes closest, with its 95% interval. ▲ and ▼ "
    "mark an interval that lies wholly above or below 0. A rival that learns from the rows is met "
    "on its own seeds, and both scores are for those."
)
SCORES_LEGEND = (
    "The paper's Sandwiched Tuning is written. The metric is macro-F1 on Tweets_Hate and "
    "Wiki_Toxic, token F1 on SQuAD and DROP, and otherwise accuracy. Each set's own section has "
    "the intervals, the seeds and the other rivals."
)
LEADS_LEGEND = (
    "Each lead is over the rival of that kind that comes closest on the test rows, and has its 95% "
    "interval. The two scores follow it."
)
NAMES = {
    "manual": "Manual",
    "cot": "Zero-shot CoT",
    "icl": "Random ICL",
    "opro": "OPRO",
    "plain": "plain prompt",
    "lettered": "lettered prompt",
    WRITTEN: "written",
    "sandwich": "selected",
    "edge": "its edge alone",
    "edge-only": "tuned edge model",
    "majority": "commonest answer",
}
_FORMS = {"cloud": "the cloud alone", "edge": "the edge alone", "sandwich": "the sandwich"}
_OUR_PROMPTS = ("plain", "lettered")
_LOCAL = ("edge", *LOCAL)


def of_the_book(records: Sequence[Record]) -> list[Record]:
    """From all the book's records, those that the chapter shows."""
    return [
        record
        for record in records
        if record.settings.get("variant") == "main"
        and (record.experiment == EXPERIMENT or record.settings.get("method") in LOCAL)
    ]


def results(records: Sequence[Record]) -> Sets:
    """A seed draws the training rows, so rivals keep to the sandwich's."""
    ran, found = by_dataset(records), Sets()
    for name in filter(ran.__contains__, SETS):
        ((title, own),) = sets(ran[name]).items()
        if DATASETS[name].task.kind != "choice":
            own.pop("lettered", None)  # there are no options to letter
        found[title] = {m: each.matched_to(own.get("sandwich", each)) for m, each in own.items()}
    return found


def standings(records: Sequence[Record]) -> list[Comparison]:
    return [
        Comparison(title, own["sandwich"], among(own, _LOCAL), among(own, _OUR_PROMPTS + PROMPTS))
        for title, own in results(records).items()
        if "sandwich" in own
    ]


def finding(found: Sequence[Comparison]) -> str:
    if not found:
        return ""
    served = Counter(r.results["policy"]["form"] for each in found for r in each.sandwich.records)
    forms = listed(
        f"{name} in {counted(served[form], 'run')}" for form, name in _FORMS.items() if served[form]
    )
    local = _over(found, _LOCAL)
    gains = {each.title: each.gain for each in found}
    return (
        f"Against the best local model, `leap tune` has {score_line(local)}, and against the "
        f"better of its two halves {score_line(gains)}. It serves {forms}."
    )


def scores(records: Sequence[Record]) -> pd.DataFrame:
    names = {method: NAMES[method] for method in (*PROMPTS, WRITTEN, "sandwich")}
    names[WRITTEN] = "Sandwiched Tuning (written)"
    return score_table(results(records), names).drop(columns=["metric", "seeds"])


def leads(found: Sequence[Comparison]) -> pd.DataFrame:
    kinds = {
        "over our closest prompt": _OUR_PROMPTS,
        "over the closest local model": _LOCAL,
        "over the paper's closest baseline": PROMPTS,
    }
    return table_of({name: marked(_over(found, rivals)) for name, rivals in kinds.items()})


def show_set(records: Sequence[Record]) -> None:
    """Every method on one data set."""
    ((title, own),) = results(records).items()
    metric = METRIC_NAMES[next(iter(own.values())).metric]
    table = pd.DataFrame(
        {
            "method": name,
            f"{metric}, %": own[method].with_interval(),
            "seeds": len(own[method].records),
            "tuning calls": "–" if own[method].control else own[method].paid_calls,
        }
        for method, name in NAMES.items()
        if method in own
    )
    rows = len(records[0].results["test_scores"])
    display.show(table, f"{title}, every method.", f"On {rows} test rows, with 95% intervals.")


def _over(found: Sequence[Comparison], rivals: Sequence[str]) -> Gaps:
    ran = (each for each in found if among(each.local | each.prompts, rivals))
    return {each.title: each.versus_best_of(rivals) for each in ran}
