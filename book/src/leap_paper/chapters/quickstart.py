"""The quick start: selected hints on generated remarks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from leap_paper.chapters.selected import tables as selected_tables
from leap_paper.chapters.selected.standing import comparisons
from leap_paper.records.record import Record
from leap_paper.report import display


def show_result(records: Sequence[Record]) -> None:
    """Show the sandwich's score beside its controls and baselines."""
    all_comparisons = comparisons(records)
    if not all_comparisons:
        display.show(selected_tables.scores(records), "Test scores.")
        return
    comparison = all_comparisons[0]
    sandwich = comparison.sandwich
    results = sandwich.records[0].results
    display.say(
        f"From {results['training_rows']} labelled examples and {sandwich.paid_calls} calls, the "
        f"sandwich scores {sandwich.score:.1f}% on {len(results['sent'])} new remarks. It sends "
        f"{comparison.share_sent:.0%} of them to the cloud. The best baseline is "
        f"“{comparison.best_baseline}”, and the difference is {comparison.gain} points.",
        "Two controls show where that comes from. If each row gets the reply to another row, the "
        f"score is {comparison.control('shuffled_replies').score:.1f}%. If the hint is left "
        f"untuned, it is {comparison.control('untuned').score:.1f}%.",
    )
    display.show(
        selected_tables.baselines(comparison),
        "The sandwich against its baselines.",
        "The first two baselines use no cloud, and the last two only ask the cloud. ▲ marks "
        f"a significant difference. {selected_tables.BASELINES_LEGEND}",
    )


def show_rows(records: Sequence[Record]) -> None:
    """Follow one row through the sandwich, and list others whose answer a reply changed."""
    traced = [record for record in records if record.results.get("traces")]
    if not traced:
        display.say("No sandwich of these runs sent a test row to the cloud.")
        return
    results = traced[0].results
    traces = results["traces"]
    corrected = [trace for trace in traces if trace["edge"] != trace["truth"] == trace["answer"]]
    display.say(*_walk_through((corrected or traces)[0]))

    changes = np.subtract(results["test_scores"], results["controls"]["edge"]["test_scores"])
    display.say(
        f"A reply can also be wrong. Over all test rows, the replies corrected {sum(changes > 0)} "
        f"of the edge's answers, and made {sum(changes < 0)} right answers wrong."
    )
    display.show(
        selected_tables.traces(traced[0]),
        "The first test rows whose answer a reply changed.",
        "If no reply changed an answer, these are the first rows that were sent.",
    )


def _walk_through(trace: Mapping[str, Any]) -> list[str]:
    """The Markdown paragraphs that tell one row's way from the edge to its answer."""
    if trace["answer"] == trace["truth"]:
        outcome = "That is the right answer."
    else:
        outcome = f"That is wrong: the right answer is “{trace['truth']}”."
    cloud_answer = f"“{trace['read']}”" if trace["read"] else "no label"
    return [
        f"Take the remark “{trace['text']}” The edge's best guess is “{trace['edge']}”, with a "
        f"confidence of {trace['edge_confidence']:.2f}. That is low enough to be worth a call, so "
        "it sends this prompt. The hint is the shortlist of labels, with any labelled examples.",
        f"````text\n{trace['prompt']}\n````",
        f"The cloud's reply names {cloud_answer}. The adapter weighs it against the edge's own "
        f"probabilities, and answers “{trace['answer']}” with a confidence of "
        f"{trace['confidence']:.2f}. {outcome}",
    ]
