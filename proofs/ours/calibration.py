"""The accuracy guarantee of `leap calibrate`, on populations where every guarantee is false.

Every operating point's true accuracy is just below the target, which is the worst case. Each
attempt runs the functions that the command runs once it has the answers to its rows.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.stats import binom

from leap_app.serving import attempts
from leap_core import guarantee
from leap_core.sandwich import ALWAYS
from leap_core.seeds import derive_seed
from proofs.comparison import numeric, rare, worst
from proofs.finding import Finding
from proofs.parameters import Parameters

# The claims, written out so that a changed constant in the code cannot move them too.
CLAIMED_RISK = 0.05
CLAIMED_RISK_OF_FIRST_SEQUENCE = 0.02  # half of the first series' 4%

_SHORTFALL = 1e-9  # of every point's true accuracy below the target
# Enough that the sampling error is well below the effect of each planted fault.
_SINGLE_USERS = 2000
_RETRYING_USERS = 300
_TARGET = 0.5  # where the edge's and the cloud's errors can be opposite, see `_draw_rows`
_FILE_ROWS = 400
_ADDED_ROWS = 25
_ATTEMPTS = 16
# For the exact check: a target, the rows of the first attempt, and the choices of rows to add.
_EXACT_CASES = ((0.5, 30, (14, 40)), (0.75, 46, (23, 60)), (0.9, 60, (41, 90)))

User = Callable[[np.random.Generator], bool]  # calibrates, and says if a guarantee was given


class _Folder:
    """Stands for a tuned folder: it remembers its attempts, as `leap calibrate` does."""

    def __init__(self, history: tuple[attempts.Attempt, ...] = ()) -> None:
        self.history = history

    def is_guaranteed(
        self, outcomes: guarantee.Outcomes, row_hashes: list[str], accuracy: float
    ) -> bool:
        attempt = attempts.next_attempt(self.history, "model", accuracy, row_hashes)
        self.history += (attempt,)
        design = guarantee.Design(accuracy, attempt.risk, _sequences(accuracy), attempt.batch_ends)
        return guarantee.cheapest_certified(outcomes, design) is not None


@cache
def _sequences(accuracy: float) -> list[guarantee.FixedSequence]:
    return guarantee.fixed_sequences(accuracy, ALWAYS, 0.5, [0, 1])


def _draw_rows(generator: np.random.Generator, count: int) -> guarantee.Outcomes:
    """Draw rows whose routing score and confidence say nothing about being correct.

    The cloud is right where the edge is wrong. Different thresholds then have results that differ
    as much as they can, which gives a faulty test the most chances.
    """
    draws = generator.random(count)
    true_accuracy = _TARGET - _SHORTFALL
    correct = np.stack([draws < true_accuracy, 1 - draws < true_accuracy])
    routing_score = generator.random(count)
    confidence = generator.random((2, count))
    return guarantee.Outcomes(routing_score, correct, confidence, np.zeros(count, dtype=bool))


def _first_rows(outcomes: guarantee.Outcomes, count: int) -> guarantee.Outcomes:
    return guarantee.Outcomes._make(array[..., :count] for array in outcomes)


def _tries_once(generator: np.random.Generator) -> bool:
    return _Folder().is_guaranteed(_draw_rows(generator, _FILE_ROWS), _hashes(_FILE_ROWS), _TARGET)


def _adds_rows(generator: np.random.Generator) -> bool:
    folder = _Folder()
    outcomes = _draw_rows(generator, _ATTEMPTS * _ADDED_ROWS)
    count = 0
    for _ in range(_ATTEMPTS):
        count += _ADDED_ROWS
        if folder.is_guaranteed(_first_rows(outcomes, count), _hashes(count), _TARGET):
            return True
    return False


def _tries_fresh_files(generator: np.random.Generator) -> bool:
    folder = _Folder()
    for file in range(_ATTEMPTS):
        outcomes = _draw_rows(generator, _FILE_ROWS)
        if folder.is_guaranteed(outcomes, _hashes(_FILE_ROWS, file), _TARGET):
            return True
    return False


def _lowers_the_target(generator: np.random.Generator) -> bool:
    folder = _Folder()
    outcomes = _draw_rows(generator, _FILE_ROWS)
    targets = (_TARGET + 0.02, _TARGET + 0.01, _TARGET)
    return any(folder.is_guaranteed(outcomes, _hashes(_FILE_ROWS), target) for target in targets)


def _hashes(count: int, file: int = 0) -> list[str]:
    """Stand-ins for the rows' hashes, which differ from one file to another."""
    return [str(file)] * count


def _simulate(run: Parameters, user: User, count: int) -> list[bool]:
    generator = np.random.default_rng(derive_seed(run.seed, "guarantee", user.__name__))
    return [user(generator) for _ in range(count)]


def single_attempts(run: Parameters) -> list[bool]:
    """For each simulated user who tries once, whether that user got a guarantee."""
    return _simulate(run, _tries_once, _SINGLE_USERS)


def repeated_attempts(run: Parameters) -> dict[str, list[bool]]:
    """For each way to retry and each simulated user, whether that user got a guarantee."""
    users = {
        f"adds rows, up to {_ATTEMPTS} attempts": _adds_rows,
        f"tries up to {_ATTEMPTS} fresh files": _tries_fresh_files,
        "lowers the target twice": _lowers_the_target,
    }
    return {name: _simulate(run, user, _RETRYING_USERS) for name, user in users.items()}


def coverage(run: Parameters) -> Finding:
    return Finding(
        None,
        "At most 5% of calibrations give a false accuracy guarantee",
        rare(run.once(single_attempts), CLAIMED_RISK),
        "the share that give one, when every operating point is just below the target",
    )


def coverage_with_retries(run: Parameters) -> Finding:
    results = run.once(repeated_attempts).values()
    return Finding(
        None,
        "At most 5% of users who retry until they pass get a false accuracy guarantee",
        worst(rare(got_one, CLAIMED_RISK) for got_one in results),
        "the largest share, of users who add rows, try fresh files or lower the target",
    )


def exact_risk() -> Finding:
    return Finding(
        None,
        "A sequence spends at most its own risk, even if a retry's size is chosen to break it",
        numeric([_worst_risk(*case) for case in _EXACT_CASES], "≤", CLAIMED_RISK_OF_FIRST_SEQUENCE),
        "the probability of a false guarantee in two attempts, summed over every outcome",
    )


def _worst_risk(accuracy: float, first_rows: int, retry_sizes: tuple[int, ...]) -> float:
    """The exact risk for a user who sees the first result, and then picks the riskiest retry."""
    true_accuracy = accuracy - _SHORTFALL
    risk = 0.0
    for first_correct in range(first_rows + 1):
        first_batch = np.arange(first_rows) < first_correct
        folder = _Folder()
        if _certifies(folder, first_batch, accuracy):
            risk_given_first = 1.0
        else:
            risk_given_first = max(
                _risk_of_retry(folder, first_batch, size, accuracy) for size in retry_sizes
            )
        risk += binom.pmf(first_correct, first_rows, true_accuracy) * risk_given_first
    return risk


def _risk_of_retry(folder: _Folder, first_batch: np.ndarray, size: int, accuracy: float) -> float:
    """The probability that `size` more rows lead to a guarantee."""
    fewest_correct = size + 1
    while fewest_correct > 0:
        second_batch = np.arange(size) < fewest_correct - 1
        both_batches = np.concatenate([first_batch, second_batch])
        if not _certifies(_Folder(folder.history), both_batches, accuracy):
            break
        fewest_correct -= 1
    return float(binom.sf(fewest_correct - 1, size, accuracy - _SHORTFALL))


def _certifies(folder: _Folder, is_correct: np.ndarray, accuracy: float) -> bool:
    """Attempt on rows with no confidence and one answer, so only the first sequence can pass."""
    count = len(is_correct)
    correct = np.stack([is_correct, is_correct])
    outcomes = guarantee.Outcomes(
        np.zeros(count), correct, np.zeros((2, count)), np.zeros(count, dtype=bool)
    )
    return folder.is_guaranteed(outcomes, _hashes(count), accuracy)


CHECKS = (coverage, coverage_with_retries, exact_risk)
