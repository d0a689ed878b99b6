"""The quick start: selected hints on generated remarks or, if asked for, a run of written ones."""

from collections.abc import Sequence
from typing import Any

from leap_paper.chapters.selected import experiment
from leap_paper.chapters.selected import tables as selected_tables
from leap_paper.chapters.selected.standing import standings
from leap_paper.harness import grid
from leap_paper.harness.parameters import as_list
from leap_paper.harness.setup import Setup
from leap_paper.records import store
from leap_paper.records.record import Record
from leap_paper.report import display, figures, tables

_UNSET = (None, "two_point", "text", "default")


def run(
    setup: Setup,
    dataset: str | None,
    methods: object,
    seeds: object,
    budget: object,
    recompute: object,
    **written: Any,
) -> list[Record]:
    """`written` are the options that only written hints have."""
    is_written = any(value not in _UNSET for value in written.values())
    is_written |= bool(methods) and not set(as_list(methods)) <= {"all", *experiment.METHODS}
    if dataset == "feedback" or not (dataset or is_written):
        jobs = experiment.jobs(setup, "feedback", methods or "all", seeds=seeds, budget=budget)
        return store.obtain_all(jobs, recompute)
    shared = {name: value for name, value in vars(setup).items() if name != "usual_cloud"}
    dataset, methods = dataset or "float_comparison", methods or "manual,edge-only,sandwich"
    runs = grid.plan("tools", dataset, methods, seeds=seeds, budget=budget, **shared, **written)
    return grid.run_all(runs, recompute)


def show_result(records: Sequence[Record]) -> None:
    if records[0].experiment != "selected":
        display.say("These runs have written hints, on a task of [tool use](tools.ipynb).")
        display.show(tables.scores_table(records), "Test scores.", tables.SCORES_LEGEND)
        figures.learning_curves(tables.curves(records))
    elif found := standings(records):
        each = found[0]
        results = each.sandwich.records[0].results
        display.say(
            f"From {results['training_rows']} solved rows and {each.sandwich.paid_calls} calls, "
            f"the sandwich scores {each.sandwich.score:.1f}% on {len(results['sent'])} remarks, of "
            f"which it sends {each.share_sent:.0%} to the cloud. Its closest rival is "
            f"“{each.better_half}”, and its lead over that is {each.gain} points.",
            f"With each row given the reply to another, it scores "
            f"{each.control('shuffled_replies').score:.1f}%. With the selector left untuned, it "
            f"scores {each.control('untuned').score:.1f}%.",
        )
        display.show(
            selected_tables.rivals(each),
            "The sandwich against its halves.",
            "The first two rivals use no cloud, and the last two only ask the cloud. The brackets "
            "hold 95% intervals, and ▲ marks a lead whose interval lies above 0.",
        )
    else:
        display.show(selected_tables.scores(records), "Test scores.")


def show_rows(records: Sequence[Record]) -> None:
    if records[0].experiment != "selected":
        display.show(tables.trace_table(records), "Questions that are in none of the splits.")
    elif traced := [record for record in records if record.results.get("traces")]:
        first = traced[0].results["traces"][0]
        display.say(
            f"The edge doubted the first remark below, with a confidence of "
            f"{first['edge_confidence']:.2f} in its best label. So it sent this prompt, which has "
            "its shortlist and any solved rows that it chose to show.",
            f"````text\n{first['prompt']}\n````",
            "The head then weighed the cloud's reply against the edge's own scores.",
        )
        display.show(selected_tables.traces(traced[0]), "The first test rows that were sent.")
    else:
        display.say("No sandwich of these runs sent a test row to the cloud.")
