"""`leap calibrate`: choose which rows are sent and which are answered, and store that choice."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from leap_app.files import LabelledRow
from leap_app.progress import say
from leap_app.serving.evaluation import MOST_ROWS, Evaluation
from leap_app.serving.server import Server
from leap_app.serving.shares import Calibration, percentiles, store, threshold_for
from leap_app.storage import folder as layout
from leap_core import promise
from leap_core.errors import InputError, LeapError
from leap_core.metrics import score
from leap_core.task import Row

_FEWEST_FOR_A_SHARE = 20


def for_share(server: Server, given: Iterable[Row], share: float) -> Calibration:
    """This needs no label and no call."""
    new = (row for row in given if not (row.is_blank or server.has_learnt(row)))
    if not _FEWEST_FOR_A_SHARE <= len(rows := list(islice(new, MOST_ROWS + 1))) <= MOST_ROWS:
        raise InputError(
            f"A share takes {_FEWEST_FOR_A_SHARE} to {MOST_ROWS:,} rows that tuning never saw."
        )
    routing_score = percentiles(kept := server.looked_at(rows))
    point = promise.Point(threshold_for(share, routing_score))
    sent = sum(trace.opinion.routing_score < point.threshold for trace in kept) / len(rows)
    return _stored(server, Calibration(*point, None, len(rows), sent, 1.0, routing_score))


def for_accuracy(
    server: Server, labelled: Sequence[LabelledRow], accuracy: float, budget: int | None
) -> Calibration:
    if not 0 < accuracy < 1:
        raise InputError(f"`accuracy` must be between 0 and 1, such as 0.95, not {accuracy!r}.")
    evaluation = Evaluation(server, labelled, None, for_promise=True)
    if fewer := len(labelled) - len(evaluation.rows):
        say(f"{fewer:,} of the rows are left out, because tuning learnt from them.")
    chains = promise.chains(
        accuracy, server.fullest, server.tuned_threshold, server.routing_score or [0, 1]
    )
    kept, rows = evaluation.kept, evaluation.rows
    # Rows too few for even flawless answers to pass are refused before they are paid for.
    could_pass = promise.passes(len(rows), len(rows), accuracy, chains[0][0])
    both = kept, evaluation.sending(evaluation.sent(budget)) if could_pass else kept
    found = promise.Outcomes(
        np.array([trace.opinion.routing_score for trace in kept]),
        np.array(
            [
                [
                    score(evaluation.task, row, t.answer) == 1 or not could_pass
                    for row, t in zip(rows, own, strict=True)
                ]
                for own in both
            ]
        ),
        np.array([[round(trace.confidence, 4) for trace in own] for own in both]),
    )
    if (point := promise.cheapest(found, accuracy, chains)) is None:
        raise LeapError(_shortfall(found, accuracy, chains, could_pass))
    shares = (
        float(np.mean(found.routing_score < point.threshold)),
        found.tally(point)[1] / len(rows),
    )
    return _stored(
        server, Calibration(*point, float(accuracy), len(rows), *shares, percentiles(kept))
    )


def _shortfall(
    found: promise.Outcomes,
    accuracy: float,
    chains: list[tuple[float, list[promise.Point]]],
    was_sent: bool,
) -> str:
    rows, needed = len(found.routing_score), promise.rows_needed(found, accuracy, chains)
    opening = f"{rows:,} rows cannot promise an accuracy of {accuracy:g}, so nothing was stored."
    if needed is None:
        right, answered = found.tally(chains[0][1][0])
        return (
            f"{opening} {right / answered:.1%} of the answers are right, and the sure ones are not "
            "right often enough either. Choose a lower accuracy, or tune on more rows."
        )
    if was_sent:
        return f"{opening} About {needed - rows:,} more would, if they went like these."
    return f"{opening} Even flawless answers need {needed - rows:,} more. No call was made."


def _stored(server: Server, calibration: Calibration) -> Calibration:
    with layout.writing_to(server.folder):
        store(server.folder, server.manifest, calibration)
    server.calibration = calibration
    return calibration
