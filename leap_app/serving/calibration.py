"""`leap calibrate`: choose which rows are sent and which are answered, and store that choice."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress, islice

import numpy as np

from leap_app.endpoint.costs import Price
from leap_app.files import LabelledRow
from leap_app.progress import say
from leap_app.serving import attempts, shares
from leap_app.serving.evaluation import Evaluation
from leap_app.serving.forecast import MOST_ROWS, forecast_line
from leap_app.serving.output import printed
from leap_app.serving.routing import Routing, RoutingSignals, max_useful_threshold, tuned_threshold
from leap_app.serving.server import Server, routing_signals, rows_to_send
from leap_app.serving.shares import Calibration
from leap_app.storage.fingerprints import text_fingerprint
from leap_app.storage.folder import read_manifest, writing_to
from leap_core import guarantee
from leap_core.errors import InputError, LeapError
from leap_core.metrics import score
from leap_core.sandwich import ALWAYS, Trace
from leap_core.task import Row

_FEWEST_ROWS_FOR_A_SHARE = 20  # with fewer, one row moves the share by more than 5 points


class ServedOutcomes(guarantee.Outcomes):
    """Outcomes under the `Routing` that `leap predict` would serve at each operating point.

    That rule reads only the row, and is fixed before any label is read. So the answered rows are
    still independent draws, which is all that the binomial test needs.
    """

    signals: RoutingSignals
    asks_before_blank: bool

    def routing(self, point: guarantee.OperatingPoint) -> Routing:
        return Routing(point.threshold, point.min_confidence, self.asks_before_blank)

    def answers(self, point: guarantee.OperatingPoint) -> tuple[np.ndarray, np.ndarray]:
        stage = self.routing(point).sends(self.signals).astype(int)  # 0: edge, 1: after a call
        rows = np.arange(len(stage))
        return self.confidence[stage, rows] >= point.min_confidence, self.correct[stage, rows]


def for_share(server: Server, given_rows: Iterable[Row], share: float) -> Calibration:
    """Store the threshold that sends `share` of these rows. It needs no label and no call."""
    filled_rows = list(islice((row for row in given_rows if not row.is_blank), MOST_ROWS + 1))
    # The edge is too confident on the tuning's own rows, but texts that recur belong in the share.
    is_copy = server.tuning_texts.copied_from_tuning(list(map(text_fingerprint, filled_rows)))
    rows = list(compress(filled_rows, ~is_copy))
    if len(rows) < _FEWEST_ROWS_FOR_A_SHARE or len(filled_rows) > MOST_ROWS:
        raise InputError(
            f"A share takes {_FEWEST_ROWS_FOR_A_SHARE} to {MOST_ROWS:,} rows that tuning never saw."
        )
    edge_traces = server.edge_traces(rows)
    threshold = shares.threshold_for(share, shares.percentiles(edge_traces))
    with _locked_as_loaded(server):
        return _store(server, Routing(threshold), edge_traces, None, 1.0)


def for_accuracy(
    server: Server,
    labelled: Sequence[LabelledRow],
    accuracy: float,
    budget: int | None,
    edge_only: bool = False,
    price: Price | None = None,
) -> Calibration:
    """Store the cheapest operating point that these rows certify at the target `accuracy`.

    If they certify none, raise a `LeapError` that says what would help. Either way the attempt is
    recorded in the folder, unless it is refused before any answer is compared with its label.
    With `edge_only` no row is sent, now or later.
    """
    accuracy = float(accuracy)
    max_threshold = 0.0 if edge_only else max_useful_threshold(server.manifest)
    threshold = 0.0 if edge_only else tuned_threshold(server.manifest)
    evaluation = Evaluation(server, labelled, None, Routing(max_threshold))
    row_hashes = [row.hash for row in evaluation.rows]
    percentiles = server.tuning_percentiles or [0, 1]  # evenly spaced thresholds, if it has none
    sequences = guarantee.fixed_sequences(accuracy, max_threshold, threshold, percentiles)

    with _locked_as_loaded(server):
        history = attempts.read_history(server.folder)
        model = shares.model_digest(server.manifest)
        attempt = attempts.next_attempt(history, model, accuracy, row_hashes, edge_only)
        design = guarantee.Design(accuracy, attempt.risk, sequences, attempt.batch_ends)
        may_be_copy = _possible_copies(server, evaluation.rows, guarantee.fewest_rows(design))
        _refuse_too_few_rows(design, int((~may_be_copy).sum()))
        _refuse_too_small_a_retry(design, attempt, history)
        say(forecast_line(evaluation.forecast(price)))
        # Asking about a row that would be left blank can be tested only if every row has a reply.
        asks_before_blank = max_threshold >= ALWAYS
        outcomes = _outcomes(evaluation, may_be_copy, budget, asks_before_blank)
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
        is_answered, _ = outcomes.answers(point)
        routing = outcomes.routing(point)
        return _store(server, routing, evaluation.edge_traces, accuracy, float(is_answered.mean()))


@contextmanager
def _locked_as_loaded(server: Server) -> Iterator[None]:
    """Hold the folder's lock, unless it now holds another model than the one that is loaded."""
    with writing_to(server.folder):
        on_disk = read_manifest(server.folder)
        if shares.model_digest(on_disk) != shares.model_digest(server.manifest):
            raise InputError(f"{server.folder} was tuned again after it was loaded. Load it again.")
        yield


def _possible_copies(server: Server, rows: Sequence[Row], fewest_texts: int) -> np.ndarray:
    """Flag the rows that may not be new draws from the traffic, and tell the user about them."""
    texts = [text_fingerprint(row) for row in rows]
    from_tuning = server.tuning_texts.copied_from_tuning(texts)
    if from_tuning.all():
        raise InputError("Tuning learnt from all of these rows. Give some that it never saw.")
    if from_tuning.any():
        say(
            f"Warning: tuning learnt from the texts of {from_tuning.sum():,} rows, so those count "
            "only where the answer is wrong."
        )

    within_file = server.tuning_texts.copied_within_file(texts, fewest_texts)
    distinct = f"the {len(texts):,} rows have only {len(set(texts)):,} distinct texts"
    if within_file.any():
        say(
            f"Warning: {distinct}. {within_file.sum():,} rows look like copies, so those count "
            "only where the answer is wrong."
        )
    elif len(set(texts)) < len(texts):
        say(
            f"Warning: {distinct}. Each repeat counts as a row, which is right if your traffic "
            "repeats them so. If they are copies, remove them."
        )
    return from_tuning | within_file


def _refuse_too_few_rows(design: guarantee.Design, counted_rows: int) -> None:
    """Stop an attempt that cannot pass, before it is paid for or recorded."""
    missing_rows = guarantee.fewest_rows(design) - counted_rows
    if missing_rows > 0:
        raise LeapError(
            f"{counted_rows:,} rows cannot guarantee an accuracy of {design.accuracy:g}. Even "
            f"flawless answers need {missing_rows:,} more. No call was made."
        )


def _refuse_too_small_a_retry(
    design: guarantee.Design, attempt: attempts.Attempt, history: Sequence[attempts.Attempt]
) -> None:
    """Stop a retry that would use up most of the remaining risk on a handful of rows."""
    fewest = guarantee.fewest_rows(design)
    same_series = [
        past for past in history if (past.model, past.series) == (attempt.model, attempt.series)
    ]
    if not same_series:
        return
    new_rows = attempt.row_count - same_series[-1].row_count
    if 0 < new_rows < fewest:
        raise LeapError(
            f"Only {new_rows:,} rows were added since the last attempt, and a retry needs at least "
            f"{fewest:,}. No call was made."
        )


def _outcomes(
    evaluation: Evaluation, may_be_copy: np.ndarray, budget: int | None, asks_before_blank: bool
) -> ServedOutcomes:
    """Send every row that some operating point would send, and score both of its answers."""
    edge_traces = evaluation.edge_traces
    cloud_traces = evaluation.final_traces(evaluation.send(budget))
    correct = []
    confidence = []
    for traces in (edge_traces, cloud_traces):
        pairs = zip(evaluation.rows, traces, strict=True)
        correct.append([score(evaluation.task, row, trace.answer) == 1 for row, trace in pairs])
        confidence.append([printed(trace.confidence) for trace in traces])
    signals = routing_signals(evaluation.server.sandwich(), edge_traces)
    outcomes = ServedOutcomes(
        signals.routing_score, np.array(correct), np.array(confidence), may_be_copy
    )
    outcomes.signals = signals
    outcomes.asks_before_blank = asks_before_blank
    return outcomes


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
            f"{opening} {tally.correct / tally.answered:.1%} of the answers that count are right, "
            "and the confident ones are not right often enough either. Choose a lower accuracy, or "
            "tune on more rows."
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
    routing: Routing,
    edge_traces: Sequence[Trace],
    accuracy: float | None,
    share_answered: float,
) -> Calibration:
    """Write the calibration to the folder, whose lock is held, and serve with it from now on."""
    is_sent = rows_to_send(routing, server.sandwich(), edge_traces)
    calibration = Calibration(
        threshold=routing.threshold,
        min_confidence=routing.min_confidence,
        asks_before_blank=routing.asks_before_blank,
        accuracy=accuracy,
        rows=len(edge_traces),
        share_sent=float(is_sent.mean()),
        share_answered=share_answered,
        sureness=shares.percentiles(edge_traces),
    )
    shares.write_calibration(server.folder, server.manifest, calibration)
    server.calibration = calibration
    return calibration
