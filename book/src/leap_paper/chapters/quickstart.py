"""The quick start: selected hints on generated remarks."""

from collections.abc import Sequence

import numpy as np

from leap_paper.chapters.selected import tables as selected_tables
from leap_paper.chapters.selected.standing import comparisons
from leap_paper.records.record import Record
from leap_paper.report import display


def show_result(records: Sequence[Record]) -> None:
    if found := comparisons(records):
        each = found[0]
        results = each.sandwich.records[0].results
        display.say(
            f"From {results['training_rows']} examples and {each.sandwich.paid_calls} calls, "
            f"the sandwich scores {each.sandwich.score:.1f}% on {len(results['sent'])} remarks, of "
            f"which it sends {each.share_sent:.0%} to the cloud. Its best baseline is "
            f"“{each.best_baseline}”, and the difference is {each.gain} points.",
            f"With each row given the reply to another, it scores "
            f"{each.control('shuffled_replies').score:.1f}%. With the selector left untuned, it "
            f"scores {each.control('untuned').score:.1f}%.",
        )
        display.show(
            selected_tables.rivals(each),
            "The sandwich against its baselines.",
            "The first two baselines use no cloud, and the last two only ask the cloud. ▲ marks "
            f"a significant difference. {selected_tables.RIVALS_LEGEND}",
        )
    else:
        display.show(selected_tables.scores(records), "Test scores.")


def show_rows(records: Sequence[Record]) -> None:
    if traced := [record for record in records if record.results.get("traces")]:
        first = traced[0].results["traces"][0]
        display.say(
            f"The edge doubted the first remark below, with a confidence of "
            f"{first['edge_confidence']:.2f} in its best label. So it sent this prompt, which has "
            "its shortlist and any labelled examples that it chose to show.",
            f"````text\n{first['prompt']}\n````",
            "The head then weighed the cloud's reply against the edge's own scores.",
        )
        results = traced[0].results
        changes = np.subtract(results["test_scores"], results["controls"]["edge"]["test_scores"])
        display.show(
            selected_tables.traces(traced[0]),
            "The first test rows whose answer a reply changed, or with none, the first sent.",
            f"The replies corrected {sum(changes > 0)} rows and spoiled {sum(changes < 0)}.",
        )
    else:
        display.say("No sandwich of these runs sent a test row to the cloud.")
