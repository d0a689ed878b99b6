"""`leap calibrate`: choose which rows are sent and which are answered, and store that choice."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from leap_app.files import LabelledRow
from leap_app.progress import say
from leap_app.serving import attempts, shares
from leap_app.serving.evaluation import MOST_ROWS, Evaluation
from leap_app.serving.server import Server
from leap_app.serving.shares import Calibration
from leap_app.storage import folder as layout
from leap_core import guarantee
from leap_core.errors import InputError, LeapError
from leap_core.metrics import score
from leap_core.sandwich import Trace
from leap_core.task import Row

_FEWEST_ROWS_FOR_A_SHARE = 20  # with fewer, one row moves the share by more than 5 points


def for_share(server: Server, given_rows: Iterable[Row], share: float) -> Calibration:
    """Store the threshold that sends `share` of these rows. It needs no label and no call."""
    new_rows = (row for row in given_rows if not (row.is_blank or server.has_learnt(row)))
    rows = list(islice(new_rows, MOST_ROWS + 1))
    if not _FEWEST_ROWS_FOR_A_SHARE <= len(rows) <= MOST_ROWS:
        raise InputError(
            f"A share takes {_FEWEST_ROWS_FOR_A_SHARE} to {MOST_ROWS:,} rows that tuning never saw."
        )
    edge_traces = server.looked_at(rows)
    threshold = shares.threshold_for(share, shares.percentiles(edge_traces))
    with layout.writing_to(server.folder):
        return _store(server, guarantee.OperatingPoint(threshold), edge_traces, None, 1.0)


def for_accuracy(
    server: Server, labelled: Sequence[LabelledRow], accuracy: float, budget: int | None
) -> Calibration:
    """Store the cheapest operating point that these rows certify at the target `accuracy`.

    If they certify none, raise a `LeapError` that says what would help. Either way the attempt is
    recorded in the folder, unless it is refused before any answer is compared with its label.
    """
    if not 0 < accuracy < 1:
        raise InputError(f"`accuracy` must be between 0 and 1, such as 0.95, not {accuracy!r}.")
    accuracy = float(accuracy)
    evaluation = Evaluation(server, labelled, None, for_promise=True)
    if left_out := len(labelled) - len(evaluation.rows):
        say(f"{left_out:,} of the rows are left out, because tuning learnt from them.")
    row_hashes = [row.hash for row in evaluation.rows]
    sequences = guarantee.fixed_sequences(
        accuracy, server.fullest, server.tuned_threshold, server.routing_score or [0, 1]
    )

    with layout.writing_to(server.folder):
        history = attempts.read_history(server.folder)
        model = shares.model_digest(server.manifest)
        attempt = attempts.next_attempt(history, model, accuracy, row_hashes)
        design = guarantee.Design(accuracy, attempt.risk, sequences, attempt.batch_ends)
        _refuse_too_few_rows(design, attempt, history)
        outcomes = _outcomes(evaluation, budget)
        if history[-1:] != [attempt]:
            attempts.write_history(server.folder, [*history, attempt])
        if attempt.series > 0:
            say(
                "Another target, file or tuning was tried before, so this test is stricter: it has "
                f"{100 * attempt.risk:.2g}% of risk, of {guarantee.RISK:.0%} for all attempts."
            )

        point = guarantee.cheapest_certified(outcomes, design)
        if point is None:
            raise LeapError(_explain_failure(outcomes, design))
        share_answered = outcomes.tally(point).answered / len(row_hashes)
        return _store(server, point, evaluation.kept, accuracy, share_answered)


def _refuse_too_few_rows(
    design: guarantee.Design, attempt: attempts.Attempt, history: Sequence[attempts.Attempt]
) -> None:
    """Stop an attempt that would waste calls and risk, before it is paid for or recorded."""
    fewest = guarantee.fewest_rows(design)
    if attempt.row_count < fewest:
        raise LeapError(
            f"{attempt.row_count:,} rows cannot guarantee an accuracy of {design.accuracy:g}. "
            f"Even flawless answers need {fewest - attempt.row_count:,} more. No call was made."
        )
    series = [
        past for past in history if (past.model, past.series) == (attempt.model, attempt.series)
    ]
    new_rows = attempt.row_count - series[-1].row_count if series else 0
    if 0 < new_rows < fewest:
        raise LeapError(
            f"Only {new_rows:,} rows were added since the last attempt, and a retry needs at least "
            f"{fewest:,}. No call was made."
        )


def _outcomes(evaluation: Evaluation, budget: int | None) -> guarantee.Outcomes:
    """Send every row that some operating point would send, and score both of its answers."""
    edge_traces = evaluation.kept
    cloud_traces = evaluation.sending(evaluation.sent(budget))
    correct = []
    confidence = []
    for traces in (edge_traces, cloud_traces):
        pairs = zip(evaluation.rows, traces, strict=True)
        correct.append([score(evaluation.task, row, trace.answer) == 1 for row, trace in pairs])
        # Rounded as `leap predict` rounds it before it applies the limit.
        confidence.append([round(trace.confidence, 4) for trace in traces])
    routing_score = [trace.opinion.routing_score for trace in edge_traces]
    return guarantee.Outcomes(np.array(routing_score), np.array(correct), np.array(confidence))


def _explain_failure(outcomes: guarantee.Outcomes, design: guarantee.Design) -> str:
    """Say whether more rows would help, and about how many."""
    opening = (
        f"{design.batch_ends[-1]:,} rows cannot guarantee an accuracy of {design.accuracy:g}, so "
        "no calibration was stored."
    )
    more_rows = guarantee.more_rows_needed(outcomes, design)
    if more_rows is None:
        tally = outcomes.tally(design.sequences[0].points[0])
        return (
            f"{opening} {tally.correct / tally.answered:.1%} of the answers are right, and the "
            "confident ones are not right often enough either. Choose a lower accuracy, or tune "
            "on more rows."
        )
    more_rows = max(more_rows, guarantee.fewest_rows(design))
    if design.batch_ends[-1] + more_rows > MOST_ROWS:
        return (
            f"{opening} It would take about {more_rows:,} more, and a file may have {MOST_ROWS:,}. "
            "Choose a lower accuracy, or tune on more rows."
        )
    return (
        f"{opening} About {more_rows:,} more would, if they scored like these. Add them at the end "
        "of this file, and run the same command again: the test allows for retries."
    )


def _store(
    server: Server,
    point: guarantee.OperatingPoint,
    edge_traces: Sequence[Trace],
    accuracy: float | None,
    share_answered: float,
) -> Calibration:
    """Write the calibration to the folder, whose lock is held, and serve with it from now on."""
    rows_sent = sum(trace.opinion.routing_score < point.threshold for trace in edge_traces)
    calibration = Calibration(
        threshold=point.threshold,
        min_confidence=point.min_confidence,
        accuracy=accuracy,
        rows=len(edge_traces),
        share_sent=rows_sent / len(edge_traces),
        share_answered=share_answered,
        sureness=shares.percentiles(edge_traces),
    )
    shares.store(server.folder, server.manifest, calibration)
    server.calibration = calibration
    return calibration
